"""Lists, closures, None, random draws and their like, through the kernel compiler."""

import contextlib
import copy
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ports.ir.names import Names
from ports.port import Declined
from ports.runtime.kernel_draws import drawn_by
from tests.support import cupy_ports
from tests.support.everyday_programs import DECLINED, IN_ORDER, PARALLEL
from tests.support.kernel_aliases import aliasing_function
from tests.support.kernel_ports import Compiled
from tests.support.porting import load_module, scope_of

EXAMPLES = PARALLEL | IN_ORDER | DECLINED


def compiled(folder, name, target):
    function, arguments, _ = EXAMPLES[name]
    args = arguments(np.random.default_rng(2))
    return Compiled(folder, function, target, args), args


def run_port(port, *args):
    scope = scope_of(port.function, *args)
    return getattr(port.module, port.port.entry)(*(scope[name] for name in port.port.arguments))


def assert_same_outcome(port, args):
    def outcome(run):
        random.seed(1)
        return cupy_ports.outcome_of(run, copy.deepcopy(args)), random.random()

    ours = outcome(lambda *given: run_port(port, *given))
    cupy_ports.assert_same(ours, outcome(port.function), 1e-12)


@pytest.mark.parametrize("name", PARALLEL | IN_ORDER)
def test_agrees(tmp_path, name):
    port, args = compiled(tmp_path, name, "cpu")
    assert_same_outcome(port.interpret(), args)


@pytest.mark.gpu
@pytest.mark.parametrize("name", PARALLEL)
def test_agrees_on_a_gpu(tmp_path, name):
    port, args = compiled(tmp_path, name, "cuda")
    assert_same_outcome(port.load(), args)


@pytest.mark.parametrize(
    "name",
    ["ragged_strings", "swapped_rows_of_ragged_arrays", "rebound_vectors", "objects_in_a_list"],
)
def test_the_whole_nest_is_one_kernel(tmp_path, name):
    port, _ = compiled(tmp_path, name, "cuda")
    assert len(port.ir.kernels) == 1
    assert not any(note.kind == "library" for note in port.port.notes)


@pytest.mark.parametrize("name", DECLINED)
def test_declines(tmp_path, name):
    with pytest.raises(Declined, match=DECLINED[name][2]):
        compiled(tmp_path, name, "cpu")


@pytest.mark.parametrize(
    "name", ["closest_pair", "counts_in_the_callers_lists", "pairs_in_order", "draws_from_python"]
)
def test_the_outer_loop_is_parallel(tmp_path, name):
    notes = compiled(tmp_path, name, "cuda")[0].port.notes
    assert next(note.kind for note in notes if note.kind != "host") == "parallel"


def test_counts_that_are_near_overflow_fall_back(tmp_path):
    port, (values, counts, sums) = compiled(tmp_path, "counts_in_the_callers_lists", "cpu")
    with pytest.raises(port.interpret().module.Fallback, match="too large"):
        run_port(port, values, [2**63 - 1, *counts], sums)


@pytest.mark.parametrize(
    "seeds", [(*range(10), 132), pytest.param(range(400), marks=pytest.mark.slow)]
)
def test_programs_that_share_arrays_agree_or_are_declined(tmp_path, seeds):
    agreed = 0
    for seed in seeds:
        rows = np.random.default_rng(seed).random((4, 3))
        with contextlib.suppress(Declined):
            port = Compiled(tmp_path, aliasing_function(tmp_path, seed), "cpu", (rows,))
            agreed += port.interpret().agrees_on(rows)
    assert agreed > len(seeds) / 3


def test_lists_unlike_the_captured_ones_fall_back(tmp_path):
    port, (bodies,) = compiled(tmp_path, "objects_in_a_list", "cpu")
    port.interpret()
    odd = copy.deepcopy(bodies)
    odd[3].x = 1
    for given_bodies in ([*bodies, bodies[0]], odd, []):
        with pytest.raises(port.module.Fallback):
            run_port(port, given_bodies)
    assert not any(body.pull for body in (*bodies, *odd))


def test_an_array_in_a_list_may_not_be_one_that_changes(tmp_path):
    source = "def work(rows, total):\n    for row in rows:\n        total += row"
    rows = list(np.ones((13, 2)))
    work = load_module(tmp_path / "user.py", source).work
    port = Compiled(tmp_path, work, "cpu", (rows, np.zeros(2))).interpret()
    with pytest.raises(port.module.Fallback, match="shares memory"):
        run_port(port, rows, rows[5])


def test_notes_use_the_users_names(tmp_path):
    notes = compiled(tmp_path, "best_pair_of_a_sweep", "cpu")[0].port.notes
    assert any(note.text.endswith("combining best") for note in notes)
    names = Names()
    assert names.spoken(names.fresh("rock_type")) == "rock_type"


@settings(max_examples=30, derandomize=True, deadline=None)
@given(
    st.sampled_from([("random",), ("gauss", 0.0, 1.0), ("randrange", 5), ("expovariate", 1.0)]),
    st.lists(st.integers(0, 700), max_size=3),
)
def test_pythons_numbers_in_bulk_are_those_drawn_one_by_one(draw, counts):
    (method, *args), ours, theirs = draw, random.Random(5), random.Random(5)
    for count in counts:
        expected = [getattr(theirs, method)(*args) for _ in range(count)]
        np.testing.assert_allclose(drawn_by(ours, method, (count,), *args), expected, 1e-12)
    assert ours.random() == theirs.random()


@pytest.mark.parametrize("source", [np.random.default_rng, np.random.RandomState])
@pytest.mark.parametrize(
    ("method", "args"),
    [("integers", (0, 7)), ("randint", (0, 7)), ("poisson", (30,)), ("binomial", (99, 0.4)),
     ("gamma", (0.5,)), ("lognormal", ()), ("beta", (1, 2)), ("standard_normal", ())],
)  # fmt: skip
def test_numpys_numbers_in_bulk_are_those_drawn_one_by_one(source, method, args):
    ours, theirs = source(5), source(5)
    method = method if hasattr(ours, method) else {"integers": "randint"}.get(method, "integers")
    expected = [getattr(theirs, method)(*args) for _ in range(51)]
    assert drawn_by(ours, method, (51,), *args).tolist() == expected
    assert ours.random() == theirs.random()


def filtered(u):
    smooth = np.fft.irfft(np.fft.rfft(u), len(u))
    smooth[0] = 0
    return smooth


def frames_from_a_library(u):
    frames = []
    for _ in range(3):
        u = filtered(u + 1)
        frames.append(u)
    return np.array(frames), u


def test_a_librarys_result_may_be_changed_and_then_kept(tmp_path):
    port = Compiled(tmp_path, frames_from_a_library, "cpu", (np.ones(8),)).interpret()
    assert port.agrees_on(np.arange(1.0, 7.0) ** 2), port.reason
