"""Types settle loop by loop: the port is right, and the work grows with the code's length."""

import contextlib
import copy
from unittest import mock

import numpy as np
import pytest

from benchmarks.compile_time import captured
from ports.front import control, lower
from ports.ir.dump import dump
from ports.outline import generate
from ports.port import Declined
from tests.support import kernel_types
from tests.support.kernel_aliases import aliasing_function
from tests.support.kernel_ports import Compiled
from tests.support.porting import facts_for, load_module


class Lowered(Exception):
    pass


def lowered(project, facts):
    with mock.patch.object(generate, "schedule", side_effect=Lowered), pytest.raises(Lowered):
        generate.generate(project, facts, "cpu")


def statements_lowered(folder, name, size):
    with mock.patch.object(control, "_statement", wraps=control._statement) as statement:
        lowered(*captured(name, size, folder))
    return statement.call_count


@pytest.mark.parametrize(
    "name",
    [
        "loops", "loops-in-a-loop", "sums", "branches", "early-returns", "attributes", "lists",
        "choices",
    ],
)  # fmt: skip
def test_each_further_piece_of_code_costs_the_same(tmp_path, name):
    few, more, most = (statements_lowered(tmp_path, name, size) for size in (3, 6, 9))
    assert most - more == more - few > 0


@pytest.mark.parametrize("seeds", [range(8), pytest.param(range(8, 300), marks=pytest.mark.slow)])
def test_variables_that_change_their_types_agree_or_are_declined(tmp_path, seeds):
    agreed = 0
    for seed in seeds:
        work, args = kernel_types.retyping_function(tmp_path, seed), kernel_types.arguments(seed)
        with contextlib.suppress(Declined):
            agreed += Compiled(tmp_path, work, "cpu", args).interpret().agrees_on(*args)
    assert agreed > len(seeds) / 2


@pytest.mark.parametrize("seeds", [range(8), pytest.param(range(8, 200), marks=pytest.mark.slow)])
def test_an_attempt_that_is_undone_leaves_no_trace(tmp_path, monkeypatch, seeds):
    """So a checkpoint holds all that lowering changes: starting afresh gives the same program."""
    attempt, compared = lower._attempt, []

    def twice(variables, *rest):
        given = variables.assumptions, variables.inputs.catalogue
        blank = type(variables)(copy.deepcopy(variables.b), *given)
        known = variables.assumptions.known_of_lists()
        first = attempt(variables, *rest)
        if known == variables.assumptions.known_of_lists():  # or else it is made again in any case
            compared.append(dump(attempt(blank, *rest)) == dump(first))
        return first

    monkeypatch.setattr(lower, "_attempt", twice)
    for seed in seeds:
        for work, args in (
            (kernel_types.retyping_function(tmp_path, seed), kernel_types.arguments(seed)),
            (aliasing_function(tmp_path, seed), (np.ones((4, 3)),)),
        ):
            with contextlib.suppress(Declined):
                lowered(*facts_for(work, args))
    assert len(compared) > len(seeds) and all(compared)


def test_a_tuple_that_a_nested_branch_assigns_reaches_the_result(tmp_path):
    source = """
        def work(x):
            pair = None
            for i in range(len(x)):
                for j in range(i):
                    if x[i] < x[j]:
                        pair = i, j
            return pair
    """
    work, x = load_module(tmp_path / "user.py", source).work, np.array([3.0, 1.0, 2.0])
    assert Compiled(tmp_path, work, "cpu", (x,)).interpret().agrees_on(x)
