"""Loops that are matrix products: which go to the library, and that their answers stay the same.

Each port is made from large arrays that are never touched, and is then run on small ones.
"""

import itertools

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ports import ir
from ports.schedule.device import GPU
from tests.support.kernel_ports import Compiled
from tests.support.porting import load_module

LARGE = 600
TARGETS = ["cpu", *(pytest.param(name, marks=pytest.mark.gpu) for name in ("cuda", "numba-cuda"))]
_numbers = itertools.count()

# Each has square matrices `a`, `b` and `c` of side `n`, and stacks `s` and `t` of such.
PRODUCTS = {
    "running total": """
        for i in range(n):
            for j in range(n):
                total = 0.0
                for k in range(n):
                    total += a[i, k] * b[k, j]
                c[i, j] = total / 2""",
    "outer products": """
        for k in range(n):
            c -= np.outer(a[:, k], b[k]) / 3""",
    "matrix times vectors": """
        for i in range(n):
            c[:, i] = np.tanh(a @ (b[i] - 1))""",
    "half of a symmetric one": """
        for i in range(n - 1):
            c[i + 1 :, i] = c[i, i + 1 :] = a[:, i] @ a[:, i + 1 :]""",
    "two addends": """
        for i in range(n):
            c[i, : i + 1] *= 3
            for k in range(n):
                c[i, : i + 1] += a[: i + 1, k] * 2 * b[i, k] - b[: i + 1, k] * a[i, k]""",
    "triangular, in place": """
        for i in range(n):
            for j in range(n):
                c[i, j] += np.dot(a[i + 1 :, i], c[i + 1 :, j])""",
    "added to earlier rows": """
        for i in range(n):
            for j in range(n):
                c[:i, j] += b[i, j] * a[i, :i]
            c[i] += b[i]""",
    "under a test": """
        for i in range(n):
            for j in range(n):
                if j < i:
                    c[i, j] = (a[i] * b[j]).sum()""",
    "stacked": """
        for m in range(len(s)):
            for i in range(n):
                t[m, i] = t[m, i] + s[m] @ s[m, i]""",
    "convolution": """
        for i in range(n - 2):
            c[i] = (a[i : i + 3, :, None] * s).sum(axis=(0, 1))""",
    "in each step": """
        for step in range(2):
            for i in range(n):
                c[i] = a[i] @ b
            a[:] = c / n""",
    "einsum": "\n        c[:] = np.einsum('ki,jk', a, b)",
}
NOT_PRODUCTS = {
    "reads what it wrote": """
        for i in range(n):
            for j in range(n):
                c[i, j] -= a[i, :i] @ c[:i, j]""",
    "sees its running total": """
        for i in range(n):
            for j in range(n):
                for k in range(n):
                    c[i, j] += a[i, k] * b[k, j]
                    t[0, i, j] += c[i, j]""",
    "skips terms": """
        for i in range(n):
            for j in range(n):
                for k in range(n):
                    if k == j:
                        continue
                    c[i, j] += a[i, k] * b[k, j]""",
    "distances": "\n        c[:] = ((a[:, None] - b[None]) ** 2).sum(axis=2)",
    "only the diagonal": """
        for i in range(n):
            c[i, i] = a[i] @ b[:, i]""",
    "would leave its array": """
        for i in range(n):
            for k in range(i + 1):
                c[i] += a[i - k, 0] * b[k]""",
}


def arguments(n, dtype="float64", make=None):
    rng = np.random.default_rng(n)
    shapes = [(n, n)] * 3 + [(3, n, n)] * 2
    if make:
        return tuple(make(shape, dtype) for shape in shapes)
    imaginary = 1j * (np.dtype(dtype).kind == "c") or 0
    return tuple(
        (3 * rng.normal(size=shape) + imaginary * rng.normal(size=shape)).astype(dtype)
        for shape in shapes
    )


def ported(folder, body, target="cpu", dtype="float64", size=LARGE):
    source = f"\n    import numpy as np\n    def work(a, b, c, s, t):\n        n = len(a){body}\n"
    function = load_module(folder / f"user_{next(_numbers)}.py", source).work
    port = Compiled(folder, function, target, arguments(size, dtype, np.empty))
    return port.interpret() if target == "cpu" else port.load()


def uses_library(compiled):
    return bool(compiled.ir.expressions(ir.MatMul))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", PRODUCTS)
def test_products_go_to_the_library(tmp_path, name, target):
    port = ported(tmp_path, PRODUCTS[name], target)
    assert uses_library(port)
    for size in (3, 5):
        assert port.agrees_on(*arguments(size)), port.reason
    for size in (0, 1):  # where it may fall back, but may not be wrong
        port.agrees_on(*arguments(size))


@pytest.mark.parametrize("name", NOT_PRODUCTS)
def test_other_loops_keep_their_answer(tmp_path, name):
    port = ported(tmp_path, NOT_PRODUCTS[name])
    assert port.agrees_on(*arguments(5)), port.reason
    assert not uses_library(port)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("dtype", ["float32", "complex128", "int32"])
def test_all_but_integers_go_to_the_library(tmp_path, dtype, target):
    port = ported(tmp_path, PRODUCTS["triangular, in place"], target, dtype)
    assert uses_library(port) == (dtype != "int32")
    assert port.agrees_on(*arguments(5, dtype)), port.reason


@pytest.mark.parametrize("target", TARGETS)
def test_a_scaled_operand_is_not_copied(tmp_path, target):
    port = ported(tmp_path, "\n        c[:] = 1.5 * a @ b @ (c * n) + 2 * c", target)
    assert not [s for s in port.ir.allocations if s.buffer.home == "device"]
    assert port.agrees_on(*arguments(5)), port.reason


def test_a_scaled_operand_keeps_the_values_that_it_was_made_from(tmp_path):
    body = "\n        d, e = 2 * a, 3 * b; a += 1; c[:] = d @ b + e @ e; return e @ a, e"
    port = ported(tmp_path, body)
    assert port.agrees_on(*arguments(5)), port.reason


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    "line", ["c[0, i] = (b @ a[i]).max()", "top = max(top, np.tanh(a[i + 1 :] @ a[i]).sum())"]
)
def test_sums_that_were_never_stored_are_made_in_strips(tmp_path, line, target):
    body = f"\n        top = 0.0\n        for i in range(1, n): {line}\n        c[1, 1] = top"
    port = ported(tmp_path, body, target, size=2000)
    assert uses_library(port)
    assert ir.Const(GPU.strip_elements) in port.ir.expressions(ir.Const)
    # With smaller strips, the small arrays below need several.
    whole = port.path.read_text()
    assert port.path.write_text(whole.replace(f"{GPU.strip_elements} //", "16 //")) < len(whole)
    port.interpret() if target == "cpu" else port.load()
    for size in (2, 8):
        assert port.agrees_on(*arguments(size)), port.reason


def test_a_strip_is_not_widened_to_a_symmetric_product(tmp_path):
    body = "\n        for i in range(n): c[0, i] = np.tanh(a[i + 1 :] @ a[i]).sum()"
    assert "gram_matrix" not in ported(tmp_path, body, "cuda", size=2000).ir.calls
    half = "\n        for i in range(n - 1): c[i, i + 1 : n] = a[:, i] @ a[:, i + 1 : n]"
    assert "gram_matrix" in ported(tmp_path, half, "cuda", size=2000).ir.calls


def test_a_small_product_stays_in_the_kernel(tmp_path):
    assert not uses_library(ported(tmp_path, PRODUCTS["running total"], "cuda", size=100))


def test_the_note_names_the_library(tmp_path):
    notes = ported(tmp_path, PRODUCTS["running total"], "cuda").port.notes
    assert [note.line for note in notes if note.kind == "library"] == [9]


def test_nans_that_the_loops_never_read_do_no_harm(tmp_path):
    a, b, c, s, t = arguments(5)
    a[np.triu_indices(5)] = np.nan
    port = ported(tmp_path, PRODUCTS["triangular, in place"])
    assert port.agrees_on(a, b, c, s, t), port.reason


def test_an_infinity_that_meets_the_padding_goes_to_the_original(tmp_path):
    a, b, c, s, t = arguments(5)
    c[2, 2] = np.inf
    port = ported(tmp_path, PRODUCTS["triangular, in place"])
    assert not port.agrees_on(a, b, c, s, t)


def test_arrays_may_be_larger_than_the_loops(tmp_path):
    port = ported(tmp_path, PRODUCTS["running total"])
    assert port.agrees_on(arguments(4)[0], *arguments(6)[1:]), port.reason


@st.composite
def nests(draw):
    """Three loops in any order, with any triangle, around an update that may read its target."""
    lines, outer = [], []
    for counter in draw(st.permutations("ijk")):
        starts = ["0", "0", "1", *outer, *(f"{name} + 1" for name in outer)]
        stops = ["n", "n", "n - 1", *outer, *(f"{name} + 1" for name in outer)]
        ends = draw(st.sampled_from(starts)), draw(st.sampled_from(stops))
        if ends[0][0] in outer and ends[1][0] in outer:
            ends = ends[0], "n"
        lines.append(f"{'    ' * len(outer)}for {counter} in range({', '.join(ends)}):")
        outer.append(counter)
    left, right = (
        f"{draw(st.sampled_from(names))}[{', '.join(draw(st.permutations(index)))}]"
        for names, index in (("aaac", "ik"), ("bbac", "kj"))
    )
    term = draw(st.sampled_from(["{} * {}", "0.5 * {} * {}", "{} * ({} - a[k, 0]) / 4"]))
    lines.append(f"            c[i, j] {draw(st.sampled_from('+-'))}= {term.format(left, right)}")
    after = draw(st.sampled_from(["", "c[{0}] *= 0.5", "c[:, {0}] += 1", "a[{0}, 0] = 2"]))
    lines.append("    " + after.format(outer[0]))
    return "".join(f"\n        {line}" for line in lines)


@settings(
    max_examples=25,
    deadline=None,
    derandomize=True,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(nests())
def test_any_nest_keeps_its_answer(tmp_path, body):
    port = ported(tmp_path, body)
    assert port.agrees_on(*(array / 6 for array in arguments(5))), port.reason
    port.agrees_on(*arguments(1))
