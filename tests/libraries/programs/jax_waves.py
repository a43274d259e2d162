"""Step a wave equation, with JAX and no jit."""

import sys

import jax.numpy as jnp
import numpy as np


def simulate(height, speed, steps):
    for _ in range(steps):
        around = jnp.roll(height, 1, 0) + jnp.roll(height, -1, 0) + jnp.roll(height, 1, 1)
        speed = 0.99 * speed + 0.1 * (around + jnp.roll(height, -1, 1) - 4 * height)
        height = height + 0.1 * jnp.tanh(speed)
    return height, speed


side = int(sys.argv[1])
surface = jnp.asarray(np.random.default_rng(0).random((side, side), dtype=np.float32))
velocity = jnp.zeros_like(surface)
for _ in range(int(sys.argv[2])):
    surface, velocity = simulate(surface, velocity, 200)
    print(f"{float(surface.std()):.3f}")
