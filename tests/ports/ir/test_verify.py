"""Each rule of `verify`, on the smallest program that breaks it."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from ports import ir
from ports.facts import Value
from ports.ir import paths
from ports.ir.names import Names
from ports.ir.program import Input, Program
from ports.ir.verify import InvalidIR, Stage, verify
from ports.outline.generate import generate
from ports.schedule import passes
from ports.schedule.device import CPU
from tests.support.porting import facts_for

N, K, X = ir.Var("n"), ir.Var("k"), ir.Var("x", ir.FLOAT)
A, HALF = ir.Buffer("a", ir.FLOAT, (N,)), ir.Const(0.5, ir.FLOAT)
HERE = ir.Origin("app.py", 1)
let, assign, store, alloc, for_, if_, host, break_, evaluate = (
    partial(kind, origin=HERE)
    for kind in (
        ir.Let, ir.Assign, ir.Store, ir.Alloc, ir.For, ir.If, ir.Host, ir.Break, ir.Evaluate
    )
)  # fmt: skip
FILL = store(A, (K,), HALF)
ADD = assign(X, ir.Op("add", (X, HALF), ir.FLOAT))
SUM = ir.Reduce("add", (K,), (N,), ir.Load(A, (K,)), ir.FLOAT)


def loop(*body, **options):
    return for_(K, ir.ZERO, N, body, **options)


def kernel(*body, outputs=()):
    return ir.Kernel("fill", body, outputs, N, N, origin=HERE)


def program_of(*body):
    inputs = [Input(paths.Name(item.name), Value("scalar", ""), item) for item in (N, A)]
    return Program(Names(), inputs, body=body)


@pytest.mark.parametrize(
    ("stage", "body"),
    [
        (Stage.LOWERED, [let(X, SUM), loop(FILL), loop(FILL, break_())]),
        (Stage.LOWERED, [host((A,), ir.Call("xp", "sort", (ir.Whole(A),)))]),
        (Stage.LOOPS, [let(X, HALF), loop(ADD, parallel=True, carried=(ir.Carried(X, "add"),))]),
        (Stage.KERNELS, [let(X, HALF), kernel(loop(ADD), outputs=(X,))]),
        (Stage.THREADS, [let(K, N), kernel(loop(FILL, step=N, parallel=True))]),
    ],
)
def test_legal_programs_pass(stage, body):
    verify(program_of(*body), stage)


@pytest.mark.parametrize(
    ("stage", "body", "problem"),
    [
        (Stage.LOWERED, [FILL], "k: int64 is not declared"),
        (Stage.LOWERED, [if_(ir.TRUE, (let(K, N),)), FILL], "k: int64 is not declared"),
        (Stage.LOWERED, [let(X, HALF), let(K, ir.Var("x"))], "x: int64 is not declared"),
        (Stage.LOWERED, [loop(replace(FILL, buffer=replace(A)))], "a: float64 is not declared"),
        (Stage.LOWERED, [loop(loop(FILL))], "k is declared twice"),
        (Stage.LOWERED, [alloc(A)], "a is declared twice"),
        (Stage.LOWERED, [let(X, N)], "n is int64, not float64"),
        (Stage.LOWERED, [loop(store(A, (K,), K))], "k is int64, not float64"),
        (Stage.LOWERED, [store(A, (HALF,), HALF)], "0.5 is float64, not int64"),
        (Stage.LOWERED, [if_(N, ())], "n is int64, not bool"),
        (Stage.LOWERED, [let(X, ir.Op("add", (HALF, N), ir.FLOAT))], "n is int64, not float64"),
        (Stage.LOWERED, [loop(store(A, (K, K), HALF))], "a has another rank"),
        (Stage.LOWERED, [break_()], "outside any loop"),
        (Stage.LOWERED, [loop(break_(), parallel=True)], "has a break"),
        (Stage.LOWERED, [loop(assign(K, N))], "counter is assigned"),
        (Stage.LOWERED, [let(X, HALF), loop(ADD, parallel=True)], "does not carry"),
        (Stage.LOOPS, [let(X, SUM)], "a Reduce is left"),
        (Stage.LOOPS, [kernel(loop(FILL))], "before the partition"),
        (Stage.KERNELS, [loop(FILL, parallel=True)], "outside the kernels"),
        (Stage.KERNELS, [kernel(kernel(loop(FILL)))], "inside another"),
        (Stage.KERNELS, [kernel(let(K, ir.Size(ir.Call("np", "eye"), 0)))], "holds host code"),
        (Stage.KERNELS, [let(X, HALF), kernel(loop(ADD))], "not among its outputs"),
        (Stage.KERNELS, [kernel(loop(FILL, step=N))], "has a step"),
        (Stage.KERNELS, [kernel(evaluate(ir.Op("team_sync", (N,), ir.BOOL)))], "a barrier"),
        (Stage.KERNELS, [alloc(ir.Buffer("tile", ir.FLOAT, (N,), home="block"))], "local memory"),
    ],
)
def test_broken_programs_are_caught(stage, body, problem):
    with pytest.raises(InvalidIR, match=problem):
        verify(program_of(*body), stage)


def test_what_is_handed_back_has_to_be_in_scope():
    with pytest.raises(InvalidIR, match="k: int64 is not declared"):
        verify(replace(program_of(loop(FILL)), result=ir.Box(K, python=True)))


def test_the_suite_verifies_after_each_pass_and_names_the_one_at_fault():
    careless = passes.Pass("drop-loop", lambda program, block: block[0].body)
    with pytest.raises(InvalidIR, match=r"after drop-loop: k: .* in `a\[k\] = 0.5`"):
        passes.schedule(program_of(loop(FILL)), CPU, "fill", [careless, *passes.PASSES])


def scaled_rows(a, factor):
    return (a * factor).sum(axis=1)


def test_the_ir_is_printed_after_the_passes_that_are_asked_for(monkeypatch, capsys):
    monkeypatch.setenv("GPUBENCH_DUMP_IR", "inline-temporaries")
    generate(*facts_for(scaled_rows, (np.ones((3, 4)), 2.0)), "cpu")
    line = scaled_rows.__code__.co_firstlineno + 1
    assert capsys.readouterr().err.strip().splitlines() == [
        "== scaled_rows after inline-temporaries:",
        "input a: float64[a_rows, a_cols] from a",
        "input factor: float64 from factor",
        "let a_rows: int64 = Size(a, 0)",
        "let a_cols: int64 = Size(a, 1)",
        "alloc sum: float64[a_rows]",
        f"parallel implicit for i in range(0, a_rows):  # line {line}",
        "    sum[i] = reduce_add([a[i, i_2] * factor for i_2 in range(a_cols)])",
        "return sum",
    ]


def test_all_passes_can_be_printed_and_the_text_is_always_the_same(monkeypatch, capsys):
    monkeypatch.setenv("GPUBENCH_DUMP_IR", "all")
    texts = []
    for _ in range(2):
        generate(*facts_for(scaled_rows, (np.ones((3, 4)), 2.0)), "cuda")
        texts.append(capsys.readouterr().err)
    assert texts[0] == texts[1]
    for step in (*passes.PASSES, *passes.CUDA_TEAMS):
        assert (f"after {step.name}:" in texts[0]) == (step.only != "cpu")
