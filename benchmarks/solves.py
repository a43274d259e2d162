"""Many small RK45 solves: the port beside SciPy, and beside JAX's solvers under `vmap`.

python -m benchmarks.solves --target cuda --count 100000 --jax odeint diffrax

SciPy is timed on a sample of the solves. JAX's are the same pair with other step controls.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from scipy.integrate import solve_ivp

from benchmarks.porting import ported

SAMPLE, END, RTOL, ATOL = 100, 80.0, 1e-6, 1e-9


def spring(t: Any, state: Any, frequency: Any) -> Any:
    x, v = state
    return [v, 0.4 * np.cos(frequency * t) - 0.2 * v - x - 0.3 * x**3]


def sweep(frequencies: Any) -> Any:
    ends = np.empty(len(frequencies))
    for at, frequency in enumerate(frequencies):
        path = solve_ivp(spring, (0, END), [0.0, 0.0], args=(frequency,), rtol=RTOL, atol=ATOL)
        ends[at] = path.y[0, -1]
    return ends


def in_jax(library: str) -> Callable[[Any], Any]:
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)

    def slope(t: Any, state: Any, frequency: Any) -> Any:
        x, v = state
        return jnp.array([v, 0.4 * jnp.cos(frequency * t) - 0.2 * v - x - 0.3 * x**3])

    def by_odeint(frequency: Any) -> Any:
        from jax.experimental.ode import odeint

        given = jnp.zeros(2), jnp.array([0, END])
        return odeint(lambda y, t: slope(t, y, frequency), *given, rtol=RTOL, atol=ATOL)[-1, 0]

    def by_diffrax(frequency: Any) -> Any:
        import diffrax

        given = diffrax.ODETerm(slope), diffrax.Dopri5(), 0.0, END, None, jnp.zeros(2), frequency
        control = diffrax.PIDController(rtol=RTOL, atol=ATOL)
        return diffrax.diffeqsolve(*given, stepsize_controller=control).ys[-1, 0]

    print(f"JAX runs on {jax.default_backend()}")
    compiled = jax.jit(jax.vmap(by_diffrax if library == "diffrax" else by_odeint))
    return lambda frequencies: np.asarray(compiled(frequencies))


def timed(function: Callable[[Any], Any], frequencies: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    ends = function(frequencies)
    return time.perf_counter() - start, ends


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="cpu")
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--jax", nargs="*", choices=["odeint", "diffrax"], default=["odeint"])
    options = parser.parse_args()
    frequencies = np.random.default_rng(0).uniform(0.5, 2.0, options.count)
    sample_s, expected = timed(sweep, frequencies[:SAMPLE])
    scipy_s = sample_s * options.count / len(expected)
    print(f"SciPy: {scipy_s:.1f} s, from {len(expected)} solves")
    with tempfile.TemporaryDirectory() as folder:
        rival: Any
        for name in "port", *options.jax:
            if name == "port":
                rival = ported(sweep, options.target, (frequencies,), Path(folder, "solved.py"))
            else:
                rival = in_jax(name)
            first_s, ends = timed(rival, frequencies)
            later_s = statistics.median(timed(rival, frequencies)[0] for _ in range(3))
            print(
                f"{name}: {later_s:.4f} s ({scipy_s / later_s:.0f}x), first call {first_s:.2f} s, "
                f"differs by {np.abs(ends[:SAMPLE] - expected).max():.1e}",
                flush=True,
            )


if __name__ == "__main__":
    main()
