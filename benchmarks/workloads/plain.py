"""The workloads, in plain NumPy and Python. Nothing here is written with a compiler in mind."""

# mypy: ignore-errors
# ruff: noqa: ANN001, ANN201, B905

import numpy as np


def elementwise(steps, a, b):
    b[:] = 2 * a + b


def row_sums(steps, a, b):
    return (a - b).sum(axis=1)


def column_sums(steps, a, b):
    return (a - b).sum(axis=0)


def d2q9(steps, f, solid, tau):
    """Populations last, streamed in place, and bounced back by a mask of rows."""
    cxs = np.array([0, 0, 1, 1, 1, 0, -1, -1, -1])
    cys = np.array([0, 1, 1, 0, -1, -1, -1, 0, 1])
    weights = np.array([4 / 9, 1 / 9, 1 / 36, 1 / 9, 1 / 36, 1 / 9, 1 / 36, 1 / 9, 1 / 36])
    for _ in range(steps):
        for i, cx, cy in zip(range(9), cxs, cys):
            f[:, :, i] = np.roll(f[:, :, i], cx, axis=1)
            f[:, :, i] = np.roll(f[:, :, i], cy, axis=0)
        bounced = f[solid, :]
        bounced = bounced[:, [0, 5, 6, 7, 8, 1, 2, 3, 4]]
        rho = np.sum(f, 2)
        ux = np.sum(f * cxs, 2) / rho
        uy = np.sum(f * cys, 2) / rho
        feq = np.zeros(f.shape)
        for i, cx, cy, w in zip(range(9), cxs, cys, weights):
            cu = cx * ux + cy * uy
            feq[:, :, i] = rho * w * (1 + 3 * cu + 4.5 * cu**2 - 1.5 * (ux**2 + uy**2))
        f += -(1.0 / tau) * (f - feq)
        f[solid, :] = bounced


def equilibrium(rho, ux, uy, uz, c, w):
    feq = np.empty((19, *rho.shape))
    usq = ux**2 + uy**2 + uz**2
    for q in range(19):
        cu = c[q, 0] * ux + c[q, 1] * uy + c[q, 2] * uz
        feq[q] = w[q] * rho * (1 + 3 * cu + 4.5 * cu**2 - 1.5 * usq)
    return feq


def d3q19(steps, f, solid, tau, c, w, opposite):
    """Populations first, with a helper, and the lattice as arguments."""
    for _ in range(steps):
        rho = f.sum(axis=0)
        ux = (f * c[:, 0, None, None, None]).sum(axis=0) / rho
        uy = (f * c[:, 1, None, None, None]).sum(axis=0) / rho
        uz = (f * c[:, 2, None, None, None]).sum(axis=0) / rho
        out = f - (f - equilibrium(rho, ux, uy, uz, c, w)) / tau
        for q in range(19):
            out[q, solid] = f[opposite[q], solid]
        for q in range(19):
            f[q] = np.roll(out[q], (c[q, 0], c[q, 1], c[q, 2]), axis=(0, 1, 2))


def heat_2d(steps, u, alpha):
    for _ in range(steps):
        u[1:-1, 1:-1] += alpha * (
            u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
        )


def laplacian_3d(u):
    along = u[2:, 1:-1, 1:-1] + u[:-2, 1:-1, 1:-1] + u[1:-1, 2:, 1:-1] + u[1:-1, :-2, 1:-1]
    return along + u[1:-1, 1:-1, 2:] + u[1:-1, 1:-1, :-2] - 6 * u[1:-1, 1:-1, 1:-1]


def heat_3d(steps, u, alpha):
    for _ in range(steps):
        u[1:-1, 1:-1, 1:-1] += alpha * laplacian_3d(u)


def wave_2d(steps, u, old, courant):
    """With copies from one time level to the next."""
    new = np.zeros_like(u)
    for _ in range(steps):
        curve = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
        new[1:-1, 1:-1] = 2 * u[1:-1, 1:-1] - old[1:-1, 1:-1] + courant * curve
        old[:] = u
        u[:] = new


def wave_3d(steps, u, old, courant):
    """With names that change places."""
    for _ in range(steps):
        inner = 2 * u[1:-1, 1:-1, 1:-1] - old[1:-1, 1:-1, 1:-1]
        old[1:-1, 1:-1, 1:-1] = inner + courant * laplacian_3d(u)
        u, old = old, u
    return u


def forces_broadcast(steps, pos, mass, softening):
    gaps = pos[None, :, :] - pos[:, None, :]
    r2 = (gaps**2).sum(axis=2) + softening**2
    return (gaps * (mass / (r2 * np.sqrt(r2)))[:, :, None]).sum(axis=1)


def forces_power(steps, pos, mass, softening):
    x, y, z = pos[:, 0:1], pos[:, 1:2], pos[:, 2:3]
    dx, dy, dz = x.T - x, y.T - y, z.T - z
    inv_r3 = (dx**2 + dy**2 + dz**2 + softening**2) ** -1.5
    return np.stack(((dx * inv_r3) @ mass, (dy * inv_r3) @ mass, (dz * inv_r3) @ mass), axis=1)


def forces_loops(steps, pos, mass, softening):
    acc = np.zeros_like(pos)
    for i in range(len(pos)):
        for j in range(len(pos)):
            dx = pos[j, 0] - pos[i, 0]
            dy = pos[j, 1] - pos[i, 1]
            dz = pos[j, 2] - pos[i, 2]
            r2 = dx * dx + dy * dy + dz * dz + softening**2
            pull = mass[j] / (r2 * np.sqrt(r2))
            acc[i, 0] += pull * dx
            acc[i, 1] += pull * dy
            acc[i, 2] += pull * dz
    return acc


def face_flux(q, flux, speed, axis):
    """Rusanov's, between each cell and the next."""
    fastest = np.maximum(speed, np.roll(speed, -1, axis))
    return 0.5 * (flux + np.roll(flux, -1, axis)) - 0.5 * fastest * (np.roll(q, -1, axis) - q)


def advanced(q, flux_x, flux_y, speed_x, speed_y, ratio):
    fx, fy = face_flux(q, flux_x, speed_x, 0), face_flux(q, flux_y, speed_y, 1)
    return q - ratio * (fx - np.roll(fx, 1, 0) + fy - np.roll(fy, 1, 1))


def euler_step(rho, mx, my, energy):
    vx, vy = mx / rho, my / rho
    p = 0.4 * (energy - 0.5 * rho * (vx**2 + vy**2))
    sound = np.sqrt(1.4 * p / rho)
    sx, sy = np.abs(vx) + sound, np.abs(vy) + sound
    ratio = 0.4 / np.max(sx + sy)
    return (
        advanced(rho, mx, my, sx, sy, ratio),
        advanced(mx, mx * vx + p, mx * vy, sx, sy, ratio),
        advanced(my, my * vx, my * vy + p, sx, sy, ratio),
        advanced(energy, (energy + p) * vx, (energy + p) * vy, sx, sy, ratio),
    )


def finite_volume(steps, rho, mx, my, energy):
    for _ in range(steps):
        rho, mx, my, energy = euler_step(rho, mx, my, energy)
    return rho, mx, my, energy


def vorticity_step(w_hat, kx, ky, keep, nu, dt):
    k2 = kx**2 + ky**2
    psi_hat = w_hat / np.where(k2 == 0, 1.0, k2)
    u, v = np.fft.irfft2(1j * ky * psi_hat), np.fft.irfft2(-1j * kx * psi_hat)
    wx, wy = np.fft.irfft2(1j * kx * w_hat), np.fft.irfft2(1j * ky * w_hat)
    advection = np.fft.rfft2(u * wx + v * wy) * keep
    return (w_hat - dt * advection) / (1 + dt * nu * k2)


def spectral(steps, w_hat, kx, ky, keep, nu, dt):
    for _ in range(steps):
        w_hat = vorticity_step(w_hat, kx, ky, keep, nu, dt)
    return w_hat


def ocean_column(steps, temp, u, v, kappa, dt):
    """Upwind advection in the horizontal, then implicit mixing down each column."""
    depth = temp.shape[2]
    for _ in range(steps):
        east = np.where(u[:-1] > 0, u[:-1] * temp[:-1], u[:-1] * temp[1:])
        north = np.where(v[:, :-1] > 0, v[:, :-1] * temp[:, :-1], v[:, :-1] * temp[:, 1:])
        d = temp[1:-1, 1:-1] - dt * (
            east[1:, 1:-1] - east[:-1, 1:-1] + north[1:-1, 1:] - north[1:-1, :-1]
        )
        mixing = dt * 0.5 * (kappa[1:-1, 1:-1, 1:] + kappa[1:-1, 1:-1, :-1])
        a, c = np.zeros_like(d), np.zeros_like(d)
        a[:, :, 1:] = -mixing
        c[:, :, :-1] = -mixing
        b = 1 - a - c
        for k in range(1, depth):
            factor = a[:, :, k] / b[:, :, k - 1]
            b[:, :, k] -= factor * c[:, :, k - 1]
            d[:, :, k] -= factor * d[:, :, k - 1]
        d[:, :, -1] /= b[:, :, -1]
        for k in range(depth - 2, -1, -1):
            d[:, :, k] = (d[:, :, k] - c[:, :, k] * d[:, :, k + 1]) / b[:, :, k]
        temp[1:-1, 1:-1] = d
