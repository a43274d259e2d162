"""Whole solves, inlined with their callbacks, take SciPy's steps and give its answers."""

import textwrap

import numpy as np
import pytest

from ports.front.solutions import only_last_is_read
from ports.port import Declined
from ports.source.project import SourceFile
from tests.support.cuda_on_cpu import emulate
from tests.support.kernel_ports import Compiled, scope_of
from tests.support.porting import load_module

PROGRAM = """\
import math
import numpy as np
from scipy import optimize
from scipy.integrate import dblquad, nquad, odeint, quad, solve_ivp, tplquad

BUFFER = np.zeros(2)

def spring(t, state, k):
    x, v = state
    return [v, np.cos(k * t) - 0.2 * v - x - 0.3 * x**3]

def reaction(y, t, k):
    slow, fast = 0.04 * k * y[0] - 1e4 * y[1] * y[2], 3e7 * y[1] * y[1]
    return np.array([-slow, slow - fast, fast])

def clamped(y, t):
    y[0] = max(y[0], 0.5)
    return -y

def into_buffer(t, y):
    BUFFER[:] = -y
    return BUFFER

def sweep(values):
    out = np.zeros((len(values), 2))
    for i in range(len(values)):
        k = values[i]
{body}
    return out
"""
VALUES = np.array([0.7, 1.9])
slow = pytest.mark.slow
# Each leaves an answer, and if SciPy tells it, the number of calls.
SWEEPS = {
    "the end of a path": """
        sol = solve_ivp(spring, (0, 6), [0, 0], args=(k,), rtol=1e-6, atol=1e-9)
        out[i] = sol.y[0, -1], sol.nfev""",
    "a whole path, backwards": """
        sol = solve_ivp(spring, (3, 0), [1.0, 0.0], args=(k,), max_step=0.05)
        out[i] = np.abs(sol.y[0, sol.t < 1.01]).max(), len(sol.t)""",
    "given times": """
        sol = solve_ivp(spring, [0, 6], (1, 0), "RK23", np.linspace(0, 5, 9), args=(k,))
        out[i] = sol.y[1].sum(), sol.nfev""",
    "complex states": """
        sol = solve_ivp(lambda t, y: 1j * k * y[::-1], (0, 4), np.array([1, 0j]), t_eval=[4])
        out[i] = abs(sol.y[0, 0]), sol.nfev""",
    "the eighth order": """
        sol = solve_ivp(spring, (0, 9), [0, 1], "DOP853", args=(k,), rtol=1e-9, atol=1e-11)
        out[i] = sol.y[0, -1], sol.nfev""",
    "the eighth order at given times": """
        times = np.linspace(5, 0, 9)
        sol = solve_ivp(spring, (6, 0), [0, 1], "DOP853", times, args=(k,), max_step=0.25)
        out[i] = sol.y[1].sum(), sol.nfev""",
    "a root from far away": """
        out[i, 0] = optimize.fsolve(lambda x, k: np.arctan(x) - k / 3, 9 * k, k)[0]""",
    "two equations": """
        out[i] = optimize.fsolve(lambda p: [10 * (p[1] - p[0] ** 2), k - p[0]], [-1.2, 1])""",
    "a stiff system": "out[i] = odeint(reaction, [1, 0, 0], [0, 0.5, 9], (k,))[-1, :2]",
    "a system that is not stiff": """
        path = odeint(spring, (1.0, 0.0), np.arange(4), (k,), tfirst=True, hmax=0.1)
        out[i] = path[2]""",
    "a function that changes its state": "out[i] = odeint(clamped, [-k, k], [0, 0.3, 1])[-1]",
    "a singular integrand": "out[i, 0] = quad(lambda x, a: x ** (a - 1.5), 0, 1, k)[0]",
    "an infinite range": "out[i, 0] = quad(lambda x: 1 / (k + x * x), math.inf, -math.inf)[0]",
    "a peak": "out[i, 0] = quad(lambda x: 1 / (1e-3 + (x - k) ** 2), 0, 3)[0]",
    "a region": "out[i, 0] = dblquad(lambda y, x: np.exp(-k * x * y), 0, k, np.sin, 3)[0]",
    "a solid": """
        out[i, 0] = tplquad(lambda z, y, x, c: c * z + y / (1 + x), 0, 1, 0, np.cos, 0,
            lambda x, y: x + 2 * y, (k,))[0]""",
    "any number of ranges": """
        ranges = [lambda y, c: (0, c * y), [0, 2]]
        out[i, 0] = nquad(lambda x, y, c: np.exp(c * x - y), ranges, (k,), {"epsrel": 1e-6})[0]""",
    "roots": """
        out[i, 0] = optimize.brentq(lambda x: math.tanh(x - k) ** 3 + 0.01 * (x - k), -1, 4)
        out[i, 1] = optimize.newton(lambda x: x**3 - k, 1)""",
    "a root in a bracket": """
        found = optimize.root_scalar(lambda x, c: x**3 - c, (k,), bracket=[0, 4], xtol=1e-5)
        out[i] = found.root, found.converged""",
    "two functions on a line": "out[i, 0] = (lambda c: quad(lambda x: x**c, 1, 2)[0])(k)",
    "a minimum": """
        found = optimize.minimize_scalar(lambda x: abs(x - k) + x * x / 9, bounds=(0, 4))
        out[i] = found.x, found.nfev""",
}
QUICK = ("the end of a path", "the eighth order", "a stiff system", "a singular integrand", "roots")
each_sweep = pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name in QUICK else slow) for name in SWEEPS]
)


def compiled(folder, body, target="cpu"):
    source = PROGRAM.format(body=textwrap.indent(textwrap.dedent(body), " " * 8))
    return Compiled(folder, load_module(folder / "sweeps.py", source).sweep, target, (VALUES,))


def is_parallel(port):
    loop = PROGRAM.splitlines().index("    for i in range(len(values)):") + 1
    return any(note.line == loop and note.kind == "parallel" for note in port.port.notes)


@each_sweep
def test_a_sweep_is_parallel_and_agrees(name, tmp_path):
    port = compiled(tmp_path, SWEEPS[name])
    assert is_parallel(port)
    if name == "a stiff system":
        # SciPy's own last digits hang on which LAPACK kernels the processor gets. Its steps are
        # taken to 1.5e-8, so one step that differed would show here.
        got = getattr(port.interpret().module, port.port.entry)
        scope = scope_of(port.function, VALUES)
        ours = got(*(scope[argument] for argument in port.port.arguments))
        np.testing.assert_allclose(ours, port.function(VALUES), rtol=1e-10)
    else:
        assert port.interpret().agrees_on(VALUES), port.reason


def test_a_solution_is_handed_back_as_scipys_own_class(tmp_path):
    source = PROGRAM.format(body="        pass").replace(
        "return out", "return solve_ivp(spring, (0, 1), values, args=(1,), t_eval=[0, 0.5])"
    )
    port = Compiled(tmp_path, load_module(tmp_path / "one.py", source).sweep, "cpu", (VALUES,))
    assert port.interpret().agrees_on(VALUES), port.reason


@slow
@pytest.mark.parametrize("name", QUICK)
def test_numba_compiles_it(name, tmp_path):
    assert compiled(tmp_path, SWEEPS[name]).load().agrees_on(VALUES)


@slow
@pytest.mark.parametrize("name", SWEEPS)
def test_its_cuda_kernel_agrees_as_threads_of_the_cpu(name, tmp_path):
    port = emulate(compiled(tmp_path, SWEEPS[name], "cuda"))
    assert is_parallel(port)
    assert port.agrees_on(VALUES), port.reason


@pytest.mark.gpu
@pytest.mark.parametrize("name", SWEEPS)
def test_a_gpu_thread_takes_a_whole_solve(name, tmp_path):
    """Its rounding differs, and with that `odeint` takes other steps within its own tolerance."""
    port, values = compiled(tmp_path, SWEEPS[name], "cuda").load(), np.linspace(0.7, 1.9, 40)
    assert is_parallel(port)
    entry, scope = getattr(port.module, port.port.entry), port.function.__globals__
    got = entry(values, *(scope[name] for name in port.port.arguments[1:]))
    tolerance = 1e-6 if "odeint" in SWEEPS[name] else 1e-10
    np.testing.assert_allclose(got, port.function(values), rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(
    "body",
    [
        "out[i, 0] = optimize.brentq(lambda x: x * x + k, 0, 1)",
        pytest.param("out[i] = solve_ivp(lambda t, y: y * y, (0, 3), [k, 1]).y[:, -1]", marks=slow),
        pytest.param("out[i] = odeint(lambda y, t: y * y, [k, 1], [0, 3])[1]", marks=slow),
        pytest.param("out[i, 0] = quad(lambda x: k / x, 0, 1)[0]", marks=slow),
    ],
)
def test_where_scipy_would_warn_or_fail_the_port_falls_back(body, tmp_path):
    assert not compiled(tmp_path, body).interpret().agrees_on(VALUES)


@pytest.mark.parametrize(
    "call",
    [
        "solve_ivp(spring, (0, 1), [1, 0], 'Radau', args=(k,))",
        "solve_ivp(spring, (0, 1), [1, 0], args=(k,), events=spring)",
        "solve_ivp(into_buffer, (0, 1), [1, 0])",
    ],
)
def test_other_solves_are_declined(call, tmp_path):
    with pytest.raises(Declined):
        compiled(tmp_path, f"out[i] = {call}.y[:, -1]")


@pytest.mark.parametrize(
    ("use", "is_last"),
    [
        ("s.y[:, -1], s.y[0][-1], s.t[-1], s.success", True),
        ("s.y[:, -1], s.y[:, -2]", False),
        ("s.y[-1]", False),
        ("s.y[:][-1]", False),
        ("s.y[None, -1]", False),
        ("s.y[:, -1], len(s.t)", False),
        ("s.y[:, -1], f(s)", False),
    ],
)
def test_a_path_is_kept_unless_only_its_end_is_read(use, is_last):
    source = SourceFile("app.py", f"s = solve_ivp(f, span, y0)\n{use}\n")
    assert only_last_is_read(source, source.tree.body[0].value) == is_last
