"""Host expressions and paths: what is printed means what the nodes say, and walks see all of it."""

from types import SimpleNamespace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ports import ir
from ports.emit.cpu import CpuTarget
from ports.emit.host import HostPrinter
from ports.emit.python import Imports
from ports.emit.target import Options
from ports.ir import paths, walk
from ports.ir.dump import dump
from ports.runtime.outer_values import default_value, outer_value

ARRAY = np.arange(24.0).reshape(2, 3, 4)
BUFFER = ir.Buffer("a", ir.FLOAT, tuple(map(ir.Const, ARRAY.shape)))
START = ir.Var("start")
SETTINGS = {"step's": [0.5, SimpleNamespace(depth=3)]}


def evaluated(expr, **scope):
    return eval(HostPrinter(CpuTarget(Imports(), Options())).expr(expr).text, {"np": np, **scope})


@st.composite
def views(draw):
    """A chain of views and products, with the array that NumPy makes of it."""
    expr, value = ir.Whole(BUFFER), ARRAY
    for kind in draw(st.lists(st.sampled_from(["slice", "axis", "turn", "flat", "@"]), max_size=5)):
        if kind == "slice":
            stop = draw(st.integers(1, len(value)))
            expr, value = ir.Subscript(expr, (ir.Span(START, ir.Const(stop)),)), value[:stop]
        elif kind == "axis":
            expr, value = ir.Subscript(expr, (ir.Span(), ir.NONE)), value[:, None]
        elif kind == "turn":
            axes = tuple(draw(st.permutations(range(value.ndim))))
            expr, value = ir.Transpose(expr, axes), value.transpose(axes)
        elif kind == "flat":
            expr, value = ir.Reshape(expr, (ir.Const(-1),)), value.ravel()
        else:
            ones = ir.Call("xp", "ones", (ir.Pack((ir.Const(value.shape[-1]), ir.Const(2))),))
            expr, value = ir.MatMul(expr, ones), value @ np.ones((value.shape[-1], 2))
    return expr, value


@given(views())
def test_views_are_printed_as_numpy_means_them(view):
    expr, expected = view
    np.testing.assert_array_equal(evaluated(expr, a=ARRAY, start=0), expected, strict=True)


@given(views())
def test_a_rewrite_reaches_every_operand(view):
    expr, expected = view
    other = ir.Buffer("b", BUFFER.dtype, BUFFER.shape)
    moved = walk.replaced(walk.replaced(expr, START, ir.ZERO), ir.Whole(BUFFER), ir.Whole(other))
    assert walk.host_buffers([moved]) == {other} and not walk.variables(moved)
    assert "start" not in dump(moved)
    np.testing.assert_array_equal(evaluated(moved, b=ARRAY), expected, strict=True)


@given(st.text())
def test_a_users_text_stays_text(text):
    words = ir.Object(text)
    packed = ir.Pack((words, ir.Pack((ir.Box(START, python=False),)), ir.NONE, words), "dict")
    found = evaluated(packed, start=2)
    assert found == {text: (2,), None: text} and type(found[text][0]) is np.int64


def helper(scale=2.5):
    return SETTINGS, scale


def test_a_path_fetches_its_value_and_reads_as_the_user_wrote_it():
    function = paths.Name("helper")
    listed = paths.Item(paths.OuterVariable(function, "SETTINGS"), "step's")
    depth = paths.Attribute(paths.Item(listed, 1), "depth")
    scope = {"helper": helper, "outer_value": outer_value, "default_value": default_value}
    expected = {depth: 3, paths.Default(function, "scale"): 2.5, paths.HasKey(listed, 7): None}
    assert {path: eval(paths.spelled(path, as_code=True), scope) for path in expected} == expected
    assert str(depth) == """SETTINGS["step's"][1].depth"""
