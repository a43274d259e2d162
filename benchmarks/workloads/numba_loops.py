"""The workloads as someone who knows Numba would write them: fused by hand, under `prange`.

Decorating the plain source is no rival: most of it does not compile, and Numba's threads get
`u[1:-1] += f(u)` wrong. Each function gives what the plain one returns, or else its state.
"""

# mypy: ignore-errors
# ruff: noqa: ANN001, ANN002, ANN201, ANN202

import numba
import numpy as np
from numba import prange

parallel = numba.njit(parallel=True, error_model="numpy")
inlined = numba.njit(inline="always", error_model="numpy")
CXS, CYS = (0, 0, 1, 1, 1, 0, -1, -1, -1), (0, 1, 1, 0, -1, -1, -1, 0, 1)
WEIGHTS, OPPOSITE = (4 / 9, *(1 / 9, 1 / 36) * 4), (0, 5, 6, 7, 8, 1, 2, 3, 4)


@parallel
def elementwise(steps, a, b):
    for i in prange(len(a)):
        for j in range(a.shape[1]):
            b[i, j] = 2 * a[i, j] + b[i, j]
    return b


@parallel
def row_sums(steps, a, b):
    sums = np.empty(len(a))
    for i in prange(len(a)):
        total = 0.0
        for j in range(a.shape[1]):
            total += a[i, j] - b[i, j]
        sums[i] = total
    return sums


@parallel
def column_sums(steps, a, b):
    parts = np.zeros((64, a.shape[1]))
    for part in prange(64):
        for i in range(len(a) * part // 64, len(a) * (part + 1) // 64):
            for j in range(a.shape[1]):
                parts[part, j] += a[i, j] - b[i, j]
    return parts.sum(axis=0)


@inlined
def _wrapped(at, length):
    return at + length if at < 0 else at - length if at >= length else at


@parallel
def d2q9(steps, f, solid, tau):
    (rows, columns), new = solid.shape, np.empty_like(f)
    for _ in range(steps):
        for y in prange(rows):
            own = np.empty(9)
            for x in range(columns):
                rho = ux = uy = 0.0
                for q in range(9):
                    own[q] = f[_wrapped(y - CYS[q], rows), _wrapped(x - CXS[q], columns), q]
                    rho, ux, uy = rho + own[q], ux + own[q] * CXS[q], uy + own[q] * CYS[q]
                ux, uy = ux / rho, uy / rho
                for q in range(9):
                    cu = CXS[q] * ux + CYS[q] * uy
                    feq = rho * WEIGHTS[q] * (1 + 3 * cu + 4.5 * cu**2 - 1.5 * (ux**2 + uy**2))
                    relaxed = own[q] - (1 / tau) * (own[q] - feq)
                    new[y, x, q] = own[OPPOSITE[q]] if solid[y, x] else relaxed
        f, new = new, f
    return f


@parallel
def d3q19(steps, f, solid, tau, c, w, opposite):
    """A row at a time, which is far quicker than a point at a time with the populations first."""
    (nx, ny, nz), new = solid.shape, np.empty_like(f)
    for _ in range(steps):
        for x in prange(nx):
            sums, out = np.empty((5, nz)), np.empty(nz)
            rho, ux, uy, uz, usq = sums[0], sums[1], sums[2], sums[3], sums[4]
            for y in range(ny):
                rho[:], ux[:], uy[:], uz[:] = 0.0, 0.0, 0.0, 0.0
                for q in range(19):
                    cx, cy, cz, own = c[q, 0], c[q, 1], c[q, 2], f[q, x, y]
                    for z in range(nz):
                        rho[z] += own[z]
                        ux[z] += own[z] * cx
                        uy[z] += own[z] * cy
                        uz[z] += own[z] * cz
                for z in range(nz):
                    ux[z], uy[z], uz[z] = ux[z] / rho[z], uy[z] / rho[z], uz[z] / rho[z]
                    usq[z] = ux[z] ** 2 + uy[z] ** 2 + uz[z] ** 2
                for q in range(19):
                    cx, cy, cz, weight = c[q, 0], c[q, 1], c[q, 2], w[q]
                    own, back = f[q, x, y], f[opposite[q], x, y]
                    for z in range(nz):
                        cu = cx * ux[z] + cy * uy[z] + cz * uz[z]
                        feq = weight * rho[z] * (1 + 3 * cu + 4.5 * cu**2 - 1.5 * usq[z])
                        out[z] = back[z] if solid[x, y, z] else own[z] - (own[z] - feq) / tau
                    row = new[q, _wrapped(x + cx, nx), _wrapped(y + cy, ny)]
                    for z in range(nz):
                        row[_wrapped(z + cz, nz)] = out[z]
        f, new = new, f
    return f


@inlined
def _laplacian_2d(u, i, j):
    """At `[i + 1, j + 1]`. Counting from zero lets Numba use the vector units."""
    return u[i + 2, j + 1] + u[i, j + 1] + u[i + 1, j + 2] + u[i + 1, j] - 4 * u[i + 1, j + 1]


@inlined
def _laplacian_3d(u, i, j, k):
    along = (
        u[i + 2, j + 1, k + 1] + u[i, j + 1, k + 1] + u[i + 1, j + 2, k + 1] + u[i + 1, j, k + 1]
    )
    return along + u[i + 1, j + 1, k + 2] + u[i + 1, j + 1, k] - 6 * u[i + 1, j + 1, k + 1]


@parallel
def heat_2d(steps, u, alpha):
    new = u.copy()
    for _ in range(steps):
        for i in prange(u.shape[0] - 2):
            for j in range(u.shape[1] - 2):
                new[i + 1, j + 1] = u[i + 1, j + 1] + alpha * _laplacian_2d(u, i, j)
        u, new = new, u
    return u


@parallel
def heat_3d(steps, u, alpha):
    new = u.copy()
    for _ in range(steps):
        for i in prange(u.shape[0] - 2):
            for j in range(u.shape[1] - 2):
                for k in range(u.shape[2] - 2):
                    change = alpha * _laplacian_3d(u, i, j, k)
                    new[i + 1, j + 1, k + 1] = u[i + 1, j + 1, k + 1] + change
        u, new = new, u
    return u


@parallel
def wave_2d(steps, u, old, courant):
    """Names change places, and nothing is copied."""
    for _ in range(steps):
        for i in prange(u.shape[0] - 2):
            for j in range(u.shape[1] - 2):
                inner = 2 * u[i + 1, j + 1] - old[i + 1, j + 1]
                old[i + 1, j + 1] = inner + courant * _laplacian_2d(u, i, j)
        for i in range(len(u)):
            old[i, 0] = old[i, -1] = 0.0
        for j in range(u.shape[1]):
            old[0, j] = old[-1, j] = 0.0
        u, old = old, u
    return u


@parallel
def wave_3d(steps, u, old, courant):
    for _ in range(steps):
        for i in prange(u.shape[0] - 2):
            for j in range(u.shape[1] - 2):
                for k in range(u.shape[2] - 2):
                    inner = 2 * u[i + 1, j + 1, k + 1] - old[i + 1, j + 1, k + 1]
                    old[i + 1, j + 1, k + 1] = inner + courant * _laplacian_3d(u, i, j, k)
        u, old = old, u
    return u


@parallel
def forces(steps, pos, mass, softening):
    acc = np.empty_like(pos)
    for i in prange(len(pos)):
        ax = ay = az = 0.0
        for j in range(len(pos)):
            dx, dy, dz = pos[j, 0] - pos[i, 0], pos[j, 1] - pos[i, 1], pos[j, 2] - pos[i, 2]
            r2 = dx * dx + dy * dy + dz * dz + softening**2
            pull = mass[j] / (r2 * np.sqrt(r2))
            ax, ay, az = ax + pull * dx, ay + pull * dy, az + pull * dz
        acc[i, 0], acc[i, 1], acc[i, 2] = ax, ay, az
    return acc


forces_broadcast = forces_power = forces_loops = forces


@inlined
def _face(state, one, two, axis):
    """Rusanov's four fluxes between two cells."""
    rho, mx, my, energy, vx, vy, p, sound = state
    a, b = (vx[one], vx[two]) if axis == 0 else (vy[one], vy[two])
    half = 0.5 * max(abs(a) + sound[one], abs(b) + sound[two])
    push = p[one] + p[two]
    carried = (energy[one] + p[one]) * a + (energy[two] + p[two]) * b
    return (
        0.5 * (rho[one] * a + rho[two] * b) - half * (rho[two] - rho[one]),
        0.5 * (mx[one] * a + mx[two] * b + (push if axis == 0 else 0)) - half * (mx[two] - mx[one]),
        0.5 * (my[one] * a + my[two] * b + (push if axis == 1 else 0)) - half * (my[two] - my[one]),
        0.5 * carried - half * (energy[two] - energy[one]),
    )


@numba.njit(error_model="numpy")
def _advance_row(state, new, i, ratio):
    rows, columns = state[0].shape
    above, below = _wrapped(i - 1, rows), _wrapped(i + 1, rows)
    for j in range(columns):
        up, down = _face(state, (above, j), (i, j), 0), _face(state, (i, j), (below, j), 0)
        left = _face(state, (i, _wrapped(j - 1, columns)), (i, j), 1)
        right = _face(state, (i, j), (i, _wrapped(j + 1, columns)), 1)
        for q in range(4):
            new[q, i, j] = state[q][i, j] - ratio * (down[q] - up[q] + right[q] - left[q])


@parallel
def _primitives(rho, mx, my, energy, vx, vy, p, sound):
    fastest = 0.0
    for i in prange(len(rho)):
        own = 0.0
        for j in range(rho.shape[1]):
            vx[i, j], vy[i, j] = mx[i, j] / rho[i, j], my[i, j] / rho[i, j]
            p[i, j] = 0.4 * (energy[i, j] - 0.5 * rho[i, j] * (vx[i, j] ** 2 + vy[i, j] ** 2))
            sound[i, j] = np.sqrt(1.4 * p[i, j] / rho[i, j])
        for j in range(rho.shape[1]):
            own = max(own, abs(vx[i, j]) + abs(vy[i, j]) + 2 * sound[i, j])
        fastest = max(fastest, own)
    return fastest


@parallel
def _advance(now, derived, new, ratio):
    for i in prange(now.shape[1]):
        state = now[0], now[1], now[2], now[3], derived[0], derived[1], derived[2], derived[3]
        _advance_row(state, new, np.int64(i), ratio)


def finite_volume(steps, *fields):
    now = np.stack(fields)
    new, derived = np.empty_like(now), np.empty_like(now)
    for _ in range(steps):
        _advance(now, derived, new, 0.4 / _primitives(*now, *derived))
        now, new = new, now
    return tuple(now)


@parallel
def _gradients(w_hat, kx, ky, out):
    for i in prange(len(w_hat)):
        for j in range(w_hat.shape[1]):
            x, y, w = kx[i, 0], ky[0, j], w_hat[i, j]
            psi = w / ((x * x + y * y) or 1.0)
            out[0, i, j], out[1, i, j] = 1j * y * psi, -1j * x * psi
            out[2, i, j], out[3, i, j] = 1j * x * w, 1j * y * w


@parallel
def _advection(u, v, wx, wy):
    return u * wx + v * wy


@parallel
def _damped(w_hat, advection, kx, ky, keep, nu, dt):
    for i in prange(len(w_hat)):
        for j in range(w_hat.shape[1]):
            moved = w_hat[i, j] - dt * advection[i, j] * keep[i, j]
            w_hat[i, j] = moved / (1 + dt * nu * (kx[i, 0] ** 2 + ky[0, j] ** 2))


def spectral(steps, w_hat, kx, ky, keep, nu, dt):
    """Numba has no FFT, so those stay NumPy's, on one thread."""
    w_hat, gradients = w_hat.copy(), np.empty((4, *w_hat.shape), complex)
    for _ in range(steps):
        _gradients(w_hat, kx, ky, gradients)
        advection = np.fft.rfft2(_advection(*map(np.fft.irfft2, gradients)))
        _damped(w_hat, advection, kx, ky, keep, nu, dt)
    return w_hat


@inlined
def _upwind(speed, behind, ahead):
    return speed * (behind if speed > 0 else ahead)


@parallel
def ocean_column(steps, temp, u, v, kappa, dt):
    depth, new = temp.shape[2], temp.copy()
    for _ in range(steps):
        for x in prange(temp.shape[0] - 2):
            i, b, mixing = x + 1, np.empty(depth), np.zeros(depth + 1)
            for j in range(1, temp.shape[1] - 1):
                d = new[i, j]
                for k in range(depth):
                    here = temp[i, j, k]
                    flow = _upwind(u[i, j, k], here, temp[i + 1, j, k])
                    flow -= _upwind(u[x, j, k], temp[x, j, k], here)
                    flow += _upwind(v[i, j, k], here, temp[i, j + 1, k])
                    flow -= _upwind(v[i, j - 1, k], temp[i, j - 1, k], here)
                    d[k] = here - dt * flow
                for k in range(depth - 1):
                    mixing[k + 1] = dt * 0.5 * (kappa[i, j, k + 1] + kappa[i, j, k])
                b[0] = 1 + mixing[1]
                for k in range(1, depth):
                    factor = mixing[k] / b[k - 1]
                    b[k] = 1 + mixing[k] + mixing[k + 1] - factor * mixing[k]
                    d[k] += factor * d[k - 1]
                d[-1] /= b[-1]
                for k in range(depth - 2, -1, -1):
                    d[k] = (d[k] + mixing[k + 1] * d[k + 1]) / b[k]
        temp, new = new, temp
    return temp
