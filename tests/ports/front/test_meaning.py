"""Where Python would raise or outgrow the machine, a port falls back with nothing changed."""

import contextlib

import numpy as np
import pytest

from ports.port import Declined
from tests.support.kernel_ports import Compiled
from tests.support.porting import CASES, load_module

LINE = np.arange(1.0, 7.0)
INTS = np.arange(1, 7)


def function_of(folder, parameters, body):
    lines = "\n".join(f"    {line}" for line in body.split("\n"))
    source = f"import math\nimport numpy as np\ndef work({parameters}):\n{lines}\n"
    return load_module(folder / "user.py", source).work


def each(statement):
    return f"for i in range(len(x)):\n    {statement}"


@pytest.mark.parametrize(
    ("body", "fine", "troubled"),
    [
        (each("x[i] = x[i + k]"), (LINE, 0), (LINE, 1)),
        (each("x[i] = x[k[i]]"), (LINE, -INTS), (LINE, INTS)),
        ("x += 1\nreturn x[k].sum()", (LINE, INTS - 1), (LINE, INTS)),
        ("x += 1\nreturn x[k][:2] * 2", (LINE, INTS - 1), (LINE, INTS)),
        ("return np.where(k < 6, x[k], 0)", (LINE, INTS - 1), (LINE, INTS)),
        (each("x[i] = math.sqrt(x[i] - k)"), (LINE, 1), (LINE, 3)),
        (each("x[i] = math.exp(x[i] * k)"), (LINE, 1), (LINE, 200)),
        (each("x[i] = i / (i - k)"), (LINE, 9), (LINE, 3)),
        (each("x[i] = float(x[i]) ** k"), (-LINE, 3.0), (-LINE, 0.5)),
        (each("x[i] = int(x[i]) ** k // 7 ** 20"), (INTS, 20), (INTS, 25)),
        (each("x[i] = int(x[i]) * k"), (INTS.astype(np.int8), 20), (INTS.astype(np.int8), 30)),
        (each("x[i] = int(k[i])"), (INTS, LINE), (INTS, LINE * np.nan)),
        (each("x[i] += 1\n    assert x[i] < k"), (LINE, 9), (LINE, 5)),
        (each("if x[i] > k:\n        found = i") + "\nreturn found", (LINE, 2), (LINE, 9)),
        ("x *= 2\nreturn x[x > k].max()", (LINE, 2), (LINE, 99)),
        (each("x[k[i]:][0] = 1"), (LINE, INTS - 1), (LINE, INTS)),
        (
            "t = 1.0\n" + each("t = x[i]") + "\nfor j in range(k):\n    t = x[j]\nx += t",
            (LINE, 2),
            (LINE, 0),
        ),
        ("x[1:] += k", (LINE, LINE[1:].copy()), (LINE, LINE[2:].copy())),
        (
            "t = 0.0\n" + each("if x[i] > k:\n        t += x[i]") + "\nreturn 1 / t",
            (LINE, 2),
            (LINE, 9),
        ),
        (each("x[i] *= k"), (LINE, 0.5), (LINE, np.float64(0.5))),
        (each("x[i] *= k"), (LINE, 2), (LINE.astype(np.float32), 2)),
        (each("x[i] *= k"), (LINE, 2), (np.ma.masked_less(LINE, 2), 2)),
    ],
)
def test_falls_back(tmp_path, body, fine, troubled):
    port = Compiled(tmp_path, function_of(tmp_path, "x, k", body), "cpu", fine).interpret()
    assert port.agrees_on(*fine), port.reason
    assert not port.agrees_on(*troubled)


@pytest.mark.parametrize(
    "body",
    [
        "x[1:] = x[:-1] + k",
        "x[:] = x[::-1]",
        "x /= x[1]",
        "t = 1.0\n" + each("x[i] = t * (t := t + x[i])"),
        "x[0], x[-1] = x[-1], x[0]\nx += 1",
        "y = x * 2\nx += 1\nreturn y + x",
        "y = x[1:]\ny *= 2\nreturn x",
        "y = x + 1\nz = y\nz += 1\nreturn y",
        "y = x[x > 2]\nz = y\nz *= 2\ny[0] = 0\nreturn y, z",
        "x[np.array([1, 1, 2])] += np.array([1.0, 2.0, 3.0])",
        each("x[i] = x[i - 1] + k"),
        each("x[i] = x[i:i + 4].sum()"),
        each("x[i] = (i - 3) // k + (i - 3) % -k + -x[i] % k"),
        "t = 0\n" + each("if x[i] > 99:\n        t += x[i]") + "\nreturn t",
        "for i in range(k, 0):\n    x[i + 100] = 1\nelse:\n    x += 1",
        "for at in range(0, 6, 4):\n    x[at:at + 4] -= x[at:at + 4].mean()",
        each("x[i] = min(abs(v - i) for v in x[:i + 1]) + max(i, float('-inf'))"),
        "for i, j in np.ndindex(k, 3):\n    x[3 * i + j] = math.dist((i, j), (1, 1))",
        "for i in range(k):\n    x[3:] += np.cross(x[:3], x[3:])",
        "for i in range(5, -1, -2):\n    x[i] = i",
    ],
)
def test_keeps_pythons_meaning(tmp_path, body):
    port = Compiled(tmp_path, function_of(tmp_path, "x, k", body), "cpu", (LINE, 2)).interpret()
    assert port.agrees_on(LINE, 2), port.reason


def test_overlapping_arguments_go_to_the_original(tmp_path):
    work = load_module(CASES / "traps" / "trail_blend.py").work
    compiled = Compiled(tmp_path, work, "cpu", (LINE.copy(), LINE, 0.7)).interpret()
    entry, data = getattr(compiled.module, compiled.port.entry), np.arange(20.0)
    for out, source in ((data, data), (data[3:], data[:-3])):
        with pytest.raises(compiled.module.Fallback, match="shares memory"):
            entry(out, source, 0.7)
    entry(data[::2], data[1::2], 0.5)
    assert data[2] == 2.0


def test_each_captured_type_gets_its_own_version(tmp_path):
    work = load_module(CASES / "traps" / "dose_threshold.py").work
    calls = [(np.float32([0.05, 0.1, 0.2]), limit) for limit in (0.1, np.float64(0.1))]
    port = Compiled(tmp_path, work, "cpu", *calls).interpret()
    assert work(*calls[0]).sum() != work(*calls[1]).sum()
    assert all(port.agrees_on(*call) for call in calls)


@pytest.mark.parametrize("modulus", [97, 2**31 - 1, 2**61 - 1, 2**62])
def test_modular_products_are_exact(tmp_path, modulus):
    work = load_module(CASES / "traps" / "modular_squares.py").work
    args = np.random.default_rng(1).integers(-(2**62), 2**62, 50), modulus, 8
    assert Compiled(tmp_path, work, "cpu", args).interpret().agrees_on(*args)


@pytest.mark.parametrize(
    ("trap", "args", "line", "reason"),
    [
        ("audit_log", (LINE, 0.1, "log.csv"), 10, "with open"),
        ("queue_order", (INTS, INTS), 9, "equal keys"),
        ("first_crossing", (LINE, 0.5), 7, "`return`"),
        ("reservoir_level", (LINE, 0.5), 8, r"reads level\[i - 1\]"),
        ("rainfall_volume", ({"depth": np.ma.array(LINE), "area": LINE},), 9, "MaskedArray"),
    ],
)
def test_declines_with_line_and_reason(tmp_path, trap, args, line, reason):
    with pytest.raises(Declined, match=reason) as refusal:
        Compiled(tmp_path, load_module(CASES / "traps" / f"{trap}.py").work, "cuda", args)
    assert refusal.value.refusal.line == line


def test_names_that_cuda_or_the_port_uses_are_no_trouble(tmp_path):
    body = "for int_ in range(len(double)):\n    fault = θ * 2\n    double[int_] += fault"
    work = function_of(tmp_path, "double, θ", body)
    assert Compiled(tmp_path, work, "cpu", (LINE, 2.0)).interpret().agrees_on(LINE, 2.0)
    kernel = Compiled(tmp_path, work, "cuda", (LINE, 2.0)).port.body.split("__global__")[1]
    assert kernel.isascii() and "double* __restrict__ double_2" in kernel


def test_random_state_changes_only_if_the_call_succeeds(tmp_path):
    body = (
        "for step in range(2):\n"
        "    x += rng.normal(size=len(x)) + np.random.rand(len(x))\n"
        "    x[0] = x[k]\n"
        "    if mode == 'double':\n"
        "        x *= 2\n"
        "return x[x > -99][k]"
    )
    work = function_of(tmp_path, "x, k, rng, mode", body)
    port = Compiled(tmp_path, work, "cpu", (LINE, 0, np.random.default_rng(), "")).interpret()

    def outcome(function, k):
        np.random.seed(1)
        x, rng = LINE.copy(), np.random.default_rng(2)
        with contextlib.suppress(port.module.Fallback):
            function(x, k, rng, "double")
        return x.tolist(), rng.random(), np.random.rand()

    entry = getattr(port.module, port.port.entry)
    assert outcome(entry, 1) == outcome(work, 1)
    assert (
        outcome(lambda x, *rest: entry(x.__isub__(999), *rest), 1)[1:]
        == outcome(lambda *_: None, 1)[1:]
    )
