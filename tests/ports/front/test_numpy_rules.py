"""A port means what the program's own version of NumPy means, or falls back."""

import itertools
import os
import pickle
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from ports import ops
from ports.outline import notes
from ports.port import Declined
from tests.ops.calls import calls_of
from tests.support import cupy_stand_in, kernel_ports
from tests.support.cupy_ports import Ported, program
from tests.support.kernel_ports import Compiled
from tests.support.porting import CASES

OLD = "1.26.4"
SECONDS = np.array([5_183_999, 7], np.int32)
MILLISECONDS = """
import numpy as np
def work(seconds):
    out = np.zeros(len(seconds), np.int64)
    for i in range(len(seconds)):
        out[i] = seconds[i] * 1000 + 500
    return out
"""
# `a` is an array of a narrow dtype, `k` and `x` are Python's numbers, and `n` and `d` NumPy's.
EXPRESSIONS = [
    "a[0] * 1000 + 500", "a[0] * 0.1", "a[0] + k", "k - a[1]", "a[0] / x", "a[0] ** 2", "a[0] // 3",
    "a[0] == 0.1", "a[0] < x", "a[0] * a[1]", "a[0] * n", "a[0] * 1j", "np.multiply(a[0], k)",
    "np.maximum(a[0], 0)", "np.where(k > 0, a[0], 1) + a[1]", "np.clip(a[0], 0, x)",
    "a * 2", "a * 300", "a + -1", "a * 100_000", "a * 1e300", "a * 0.1", "a * k", "a / k", "a * x",
    "a * n", "a * d", "a + a[0]", "a * 1j", "a > d", "a == 0.1", "a - a.mean()", "a / a.sum()",
    "np.where(a > 2, a, d)", "np.where(a > 2, a, n)", "np.where(a > 2, a[0], 0.5)",
    "np.select([a > 2], [a], n)", "np.clip(a, n, 9)", "np.minimum(a, d)", "(a > 2) * a[0]",
    "a.mean() * 2", "a.std()", "a.max() + 1", "a @ a / k", "np.dot(a, d)", "sum(a)",
    "sum(v * 2 for v in a)", "np.floor(a)", "np.ceil(k)", "a / np.count_nonzero(a)",
    "np.power(-np.inf * a, 0.5)", "(-np.inf * a) ** 0.5", "np.fft.fft(a)", "np.percentile(a, 30)",
]  # fmt: skip
CHECK_ALL = """
import pickle, sys
import numpy as np
from tests.support import cupy_stand_in
from tests.support.cupy_ports import Ported, load_port
from tests.support.kernel_ports import Compiled
from tests.support.porting import load_module
assert np.__version__ == sys.argv[2]
cupy_stand_in.install_for_good()
for label, source, port, path, calls in pickle.load(open(sys.argv[1], "rb")):
    ported = object.__new__(Compiled if path else Ported)
    ported.function, ported.port, ported.path = load_module(source).work, port, path
    ported.module = ported.interpret().module if path else load_port(port)
    for args in calls:
        try:
            options = {} if path else {"on_gpu": False}
            outcome = "fell back" if ported.agrees_on(*args, **options) is False else "same"
        except ported.module.Fallback:
            outcome = "fell back"
        except Exception as error:
            outcome = "wrong " + " ".join(repr(error).split())[:200]
        print(label, outcome, sep="\\t")
"""


def for_numpy(version, generator):
    def generate(project, facts, *target):
        return generator(project, replace(facts, versions={"numpy": version}), *target)

    return generate


@pytest.fixture
def compiled(tmp_path, monkeypatch):
    """A `cpu` port of `work`, made for that version, however little there is to compile."""
    monkeypatch.setattr(notes, "refuse_pointless", lambda *_: None)

    def make(source, args, version=np.__version__):
        generate = for_numpy(version, kernel_ports.generate)
        return Compiled(tmp_path, program(tmp_path, source).work, "cpu", args, generate=generate)

    return make


def returning(expression, parameters):
    return f"import math\nimport numpy as np\ndef work({parameters}):\n    return {expression}\n"


def test_numpy_1_computes_with_a_python_int_in_64_bits(compiled):
    port = compiled(MILLISECONDS, (SECONDS,), OLD).interpret()
    assert not port.agrees_on(SECONDS) and "NumPy <2.0" in port.reason
    port.module.require_numpy = lambda wanted: None
    assert list(port.module.work_cpu(SECONDS)) == [5_183_999_500, 7500]


def test_a_port_that_no_rule_touches_is_the_same_for_every_version(compiled):
    old, new = (compiled(MILLISECONDS, (SECONDS.astype(int),), v).port for v in (OLD, "2.4.6"))
    assert old.body == new.body and "require_numpy" not in old.body


def test_small_integers_need_a_cupy_that_promotes_as_numpy_does(tmp_path, monkeypatch):
    with cupy_stand_in.installed():
        ported = Ported(program(tmp_path, returning("a * a.sum()", "a")).work, (SECONDS,))
        monkeypatch.setattr(sys.modules["cupy"], "__version__", "13.6.0")
        ported.agrees_on(SECONDS, on_gpu=False)
        assert not ported.switch.has_run and "install CuPy 14" in ported.switch.reasons[0]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    "expression",
    ["a[0] ** 0.5", "a[0] ** p", "a ** 0.5", "a ** p", "a ** (a * 0 + p)", "np.power(a, 0.5)",
     "np.power(a[0], p)", "pow(a[0], 0.5)", "a.min() ** 0.5", "math.pow(a[0], p)"],
)  # fmt: skip
def test_a_half_power_is_a_root_only_where_numpy_takes_one(compiled, expression, dtype):
    source = returning(f"{expression}, 1 / ({expression})", "a, p")
    port = compiled(source, (np.ones(3, dtype), 0.5)).interpret()
    for value, exponent in itertools.product([-np.inf, -0.0, -1, 4, np.inf], [0.5, 1.5]):
        with np.errstate(all="ignore"):
            answered = port.agrees_on(np.full(3, value, dtype), exponent)
        assert answered or "math" in expression


def test_numba_keeps_the_power_of_minus_infinity(compiled):
    source = MILLISECONDS.replace(", np.int64", "").replace("* 1000 + 500", "** 0.5")
    values = np.array([-np.inf, -1.0, 4.0])
    assert compiled(source, (values,)).load().agrees_on(values)


@pytest.fixture(scope="session")
def old_numpy(tmp_path_factory):
    """A folder that has only that."""
    folder = tmp_path_factory.mktemp("numpy")
    pip = ["uv", "pip"] if shutil.which("uv") else [sys.executable, "-m", "pip"]
    options = ["--only-binary", ":all:", "--target", folder, f"numpy=={OLD}"]
    if subprocess.run([*pip, "install", *options], capture_output=True).returncode:
        pytest.skip(f"NumPy {OLD} cannot be installed")
    return folder


def outcomes_under(old_numpy, folder, cases):
    """Each case is (label, a `Compiled` or a `Ported`, calls). A wrong answer fails."""
    jobs = [
        (label, folder / f"{p.function.__module__}.py", p.port, getattr(p, "path", None), calls)
        for label, p, calls in cases
    ]
    (folder / "jobs").write_bytes(pickle.dumps(jobs))
    path = os.pathsep.join(map(str, [old_numpy, CASES.parent.parent]))
    command = [sys.executable, "-W", "ignore", "-c", CHECK_ALL, folder / "jobs", OLD]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": path}, text=True)
    outcomes = [tuple(line.split("\t")) for line in printed.splitlines()]
    assert not (wrong := [f"{k}: {v}" for k, v in outcomes if "wrong" in v]), "\n".join(wrong)
    return outcomes


def mixed_calls(dtype):
    array = np.array([0.1 if dtype == np.float32 else 100, 2, 3, 120], dtype)
    numbers = [(3, 0.1), (70_000, 1e39), (-2, 2.0)]
    return [(array, k, x, np.int64(k), np.float64(x)) for k, x in numbers]


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.uint8])
def test_operators_agree_under_numpy_1(old_numpy, compiled, tmp_path, dtype):
    cases, calls, declined = [], mixed_calls(dtype), []
    for expression in EXPRESSIONS:
        try:
            port = compiled(returning(expression, "a, k, x, n, d"), calls[0], OLD)
        except Declined:
            declined.append(expression)
        else:
            cases.append((expression, port, calls))
    outcomes = outcomes_under(old_numpy, tmp_path, cases)
    assert len(declined) <= 3, declined
    assert [label for label, outcome in outcomes[:: len(calls)] if outcome != "same"] == []


@pytest.mark.slow
def test_a_port_for_numpy_2_falls_back_under_numpy_1(old_numpy, compiled, tmp_path):
    port = compiled(MILLISECONDS, (SECONDS,))
    assert outcomes_under(old_numpy, tmp_path, [("", port, [(SECONDS,)])]) == [("", "fell back")]


@pytest.mark.slow
@pytest.mark.parametrize("kind", [int, np.float32, np.uint8])
def test_the_op_table_agrees_under_numpy_1(old_numpy, compiled, tmp_path, kind):
    names = subprocess.check_output(
        [sys.executable, "-c", "import numpy; print(*dir(numpy), 'fft linalg ndarray')"],
        env=os.environ | {"PYTHONPATH": str(old_numpy)},
        text=True,
    ).split()
    rows = [r for r in ops.ROWS if not r.name.startswith("numpy.") or r.name.split(".")[1] in names]
    cases = []
    for call in (call for row in rows if row.lowerings for call in calls_of(row)):
        args = call.arguments(kind)
        if "empty" in call.text or call.text.startswith(("numpy.ndarray(", "map(")):
            continue  # what they give cannot be compared
        if call.takes(call.arguments(kind)) and not call.gives_array_of_no_dimensions(args):
            source = f"import {call.module}\n" + returning(call.text, ", ".join(call.parameters))
            try:
                cases.append((call.text, compiled(source, args, OLD), [args]))
            except Declined:
                continue
    outcomes = outcomes_under(old_numpy, tmp_path, cases)
    assert sum(outcome == "same" for _, outcome in outcomes) > 0.8 * len(outcomes)
