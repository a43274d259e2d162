"""The screened electric potential of a cloud of ions, on a grid: plain Python loops."""

import math
import sys

import numpy as np

SCREENING_LENGTH = 0.35


def potential(ions, charges, side):
    field = np.zeros((side, side))
    for row in range(side):
        for col in range(side):
            total = 0.0
            for k in range(len(charges)):
                dx = ions[k, 0] - col / side
                dy = ions[k, 1] - row / side
                distance = math.sqrt(dx * dx + dy * dy + 1e-4)
                total += charges[k] * math.exp(-distance / SCREENING_LENGTH) / distance
            field[row, col] = total
    return field


def main():
    frames = int(sys.argv[1]) if len(sys.argv) > 1 else 12
    rng = np.random.default_rng(7)
    ions = rng.random((100, 2))
    charges = rng.choice([-1.0, 1.0], len(ions))
    for frame in range(frames):
        ions += rng.normal(scale=0.01, size=ions.shape)
        field = potential(ions, charges, side=96)
        print(f"frame {frame}: {field.min():.4f} to {field.max():.4f}")


if __name__ == "__main__":
    main()
