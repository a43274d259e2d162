"""What the ports are timed beside. Each function here turns arguments into a call to time."""

# mypy: ignore-errors
# ruff: noqa: ANN001, ANN002, ANN003, ANN201, ANN202

import inspect
import types

import numpy as np

from benchmarks.workloads import plain

# A tile of bodies in shared memory, and two bodies for each thread.
_ALL_PAIRS = r"""
extern "C" __global__ void __launch_bounds__(128)
forces(const double* pos, const double* mass, double* acc, double soft, int n) {
    __shared__ double tile[128][4];
    double p[2][3], a[2][3] = {};
    int first = blockIdx.x * 256 + threadIdx.x;
    for (int b = 0; b < 2; ++b)
        for (int c = 0; c < 3; ++c) p[b][c] = pos[3 * min(first + 128 * b, n - 1) + c];
    for (int start = 0; start < n; start += 128) {
        int j = start + threadIdx.x;
        for (int c = 0; c < 3; ++c) tile[threadIdx.x][c] = pos[3 * min(j, n - 1) + c];
        tile[threadIdx.x][3] = j < n ? mass[j] : 0;
        __syncthreads();
        #pragma unroll 8
        for (int k = 0; k < 128; ++k)
            for (int b = 0; b < 2; ++b) {
                double x = tile[k][0] - p[b][0], y = tile[k][1] - p[b][1], z = tile[k][2] - p[b][2];
                double r2 = x * x + (y * y + (z * z + soft));
                #if FAST
                double inverse = rsqrt(r2), pull = tile[k][3] * inverse * inverse * inverse;
                #else
                double pull = tile[k][3] / (r2 * sqrt(r2));
                #endif
                a[b][0] += pull * x, a[b][1] += pull * y, a[b][2] += pull * z;
            }
        __syncthreads();
    }
    for (int b = 0; b < 2; ++b)
        if (first + 128 * b < n)
            for (int c = 0; c < 3; ++c) acc[3 * (first + 128 * b) + c] = a[b][c];
}
"""


def tiled_forces(fast, steps, pos, mass, softening):
    """If `fast`, with rsqrt and fused multiply-adds; otherwise with the source's own operations."""
    import cupy as cp

    options = (f"-DFAST={int(fast)}", f"--fmad={str(fast).lower()}")
    kernel, acc = cp.RawKernel(_ALL_PAIRS, "forces", options), cp.empty_like(pos)

    def run():
        kernel((-(-len(pos) // 256),), (128,), (pos, mass, acc, softening**2, np.int32(len(pos))))
        return acc

    return run


def _source_with(**names):
    """The workloads' own text, with these names bound otherwise."""
    module = types.ModuleType("plain")
    exec(compile(inspect.getsource(plain), plain.__file__, "exec"), vars(module))
    vars(module).update(names)
    return module


def _ocean_step(jax, temp, u, v, kappa, dt):
    """JAX cannot assign to slices, and has its own loop for the solve."""
    jnp = jax.numpy
    east = jnp.where(u[:-1] > 0, u[:-1] * temp[:-1], u[:-1] * temp[1:])
    north = jnp.where(v[:, :-1] > 0, v[:, :-1] * temp[:, :-1], v[:, :-1] * temp[:, 1:])
    flow = east[1:, 1:-1] - east[:-1, 1:-1] + north[1:-1, 1:] - north[1:-1, :-1]
    mixing = dt * 0.5 * (kappa[1:-1, 1:-1, 1:] + kappa[1:-1, 1:-1, :-1])
    a, c = (jnp.pad(-mixing, ((0, 0), (0, 0), ends)) for ends in ((1, 0), (0, 1)))
    a, b, c, d = (jnp.moveaxis(x, 2, 0) for x in (a, 1 - a - c, c, temp[1:-1, 1:-1] - dt * flow))

    def down(above, row):
        factor = row[0] / above[0]
        b, d = row[1] - factor * above[1], row[3] - factor * above[2]
        return (b, row[2], d), (b, d)

    def up(below, row):
        x = (row[2] - row[1] * below) / row[0]
        return x, x

    zero = jnp.zeros_like(d[0])
    _, (b, d) = jax.lax.scan(down, (zero + 1, zero, zero), (a, b, c, d), unroll=5)
    _, x = jax.lax.scan(up, zero, (b, c, d), reverse=True, unroll=5)
    return temp.at[1:-1, 1:-1].set(jnp.moveaxis(x, 0, 2))


def under_jax(name, steps, *args):
    import jax

    jax.config.update("jax_enable_x64", True)
    source = _source_with(np=jax.numpy)
    step, changed = {
        "finite_volume": (source.euler_step, 4),
        "spectral": (lambda *given: (source.vorticity_step(*given),), 1),
        "ocean_column": (lambda *given: (_ocean_step(jax, *given),), 1),
    }[name]

    @jax.jit
    def loop(state, fixed):
        return jax.lax.fori_loop(0, steps, lambda _, state: step(*state, *fixed), state)

    given = tuple(jax.numpy.asarray(a.get() if hasattr(a, "get") else a) for a in args)
    return lambda: jax.block_until_ready(loop(given[:changed], given[changed:]))
