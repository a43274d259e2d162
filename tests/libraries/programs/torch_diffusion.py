"""Diffuse a field in place, with PyTorch on the CPU."""

import sys

import torch


def diffuse(field, rate, steps):
    for _ in range(steps):
        around = field.roll(1, 0) + field.roll(-1, 0) + field.roll(1, 1) + field.roll(-1, 1)
        field += rate * (around - 4 * field)
    return field.mean(dim=0)


torch.manual_seed(0)
side = int(sys.argv[1])
plate = torch.rand(side, side, dtype=torch.float64)
for _ in range(3):
    print(f"{diffuse(plate, 0.2, 150).max().item():.6f}")
