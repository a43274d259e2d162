"""SciPy's solvers of functions that the user writes. A solve is inlined whole, with its callback.

Each takes the same steps as SciPy's, so its answer differs by rounding alone, and a loop of solves
is a loop like any other. Where SciPy would warn or raise, an assertion fails.
"""

from ports.ops.reduce import trapezoid
from ports.ops.row import LIBRARY, Access, Inline, Kind, Lowering, Row, When
from ports.ops.solvers import hybrid, lsoda, quadrature, runge_kutta, scalar


def _solver(name: str, signatures: str, *lowerings: Lowering) -> Row:
    return Row(f"scipy.{name}", Kind.PYTHON, signatures, lowerings, access=Access.CALLS_BACK)


_DECAY = "lambda t, y: -y, (0, 1), vector"
ROWS = (
    _solver("integrate.solve_ivp",
        f"""{_DECAY}, max_step=0.03).y[:, -1].copy(
        | {_DECAY}, 'RK23', [0, 0.5], max_step=0.003).y.copy(""",
        Inline(runge_kutta.solve_ivp, When.LAST_POINT, given=(False,)),
        Inline(runge_kutta.solve_ivp, given=(True,))),
    _solver("integrate.odeint", "lambda y, t: -y, vector, [0, 0.5, 1]", Inline(lsoda.odeint)),
    _solver("integrate.quad", "np.cos, 0, number)[0].conjugate(", Inline(quadrature.quad)),
    _solver("integrate.dblquad", "np.hypot, 1, 2, 1, lambda x: x * count)[0].conjugate(",
        Inline(quadrature.dblquad)),
    _solver("integrate.tplquad", "lambda z, y, x: x + y * z, 0, 1, 0, 1, 0, count)[0].conjugate(",
        Inline(quadrature.tplquad)),
    _solver("integrate.nquad", "np.hypot, [[1, 2], [1, count]])[0].conjugate(",
        Inline(quadrature.nquad)),
    _solver("optimize.brentq", "lambda x, k: x**3 - k, -2, 4, number", Inline(scalar.brentq)),
    _solver("optimize.bisect", "lambda x, k: x**3 - k, -2, 4, number", Inline(scalar.bisect)),
    _solver("optimize.root_scalar", "lambda x: x**3 - 2, bracket=(0, count + 1)).root.conjugate(",
        Inline(scalar.root_scalar)),
    _solver("optimize.newton",
        "lambda x: x * x - 2, count | lambda x: x * x - 2, count, lambda x: 2 * x",
        Inline(scalar.newton)),
    _solver("optimize.fsolve", "lambda x, k: x**3 - k, 1.0, count", Inline(hybrid.fsolve)),
    _solver("optimize.fminbound", "lambda x, k: abs(x - k), 0, 4, (number,)",
        Inline(scalar.fminbound)),
    _solver("optimize.minimize_scalar", "np.cos, bounds=(0, count + 1)).fun.conjugate(",
        Inline(scalar.minimize_scalar)),
    # These stay host code, which calls the compiled copy of a callback that has one.
    _solver("integrate.quad_vec solve_bvp", ""),
    _solver("""optimize.minimize curve_fit least_squares leastsq root fmin
        differential_evolution basinhopping dual_annealing""", ""),

    Row("scipy.integrate.trapezoid", Kind.ARRAY, "vector, rising | matrix, axis=0",
        (Inline(trapezoid), LIBRARY)),
    Row("scipy.integrate.simpson cumulative_trapezoid", Kind.ARRAY, "vector", (LIBRARY,)),
)  # fmt: skip
