"""Waves from two drips in a shallow tank: NumPy slices in a time loop."""

import sys

import numpy as np

COURANT_SQUARED = 0.25
DAMPING = 0.999


def ripple(height, velocity, steps):
    for _ in range(steps):
        around = height[2:, 1:-1] + height[:-2, 1:-1] + height[1:-1, 2:] + height[1:-1, :-2]
        velocity[1:-1, 1:-1] += COURANT_SQUARED * (around - 4 * height[1:-1, 1:-1])
        velocity *= DAMPING
        height += velocity


def main():
    side = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    y, x = np.mgrid[0 : 1 : side * 1j, 0 : 1 : side * 1j]
    height = sum(np.exp(-((x - at) ** 2 + (y - 0.5) ** 2) / 0.002) for at in (0.35, 0.65))
    velocity = np.zeros_like(height)
    for second in range(12):
        ripple(height, velocity, steps=100)
        print(f"t = {second + 1} s: highest crest {height.max():.6f}")


if __name__ == "__main__":
    main()
