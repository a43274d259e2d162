"""Fit a small network, with PyTorch on the CPU."""

import sys

import torch
from torch import nn


def train(model, optimiser, x, y, steps):
    model.train()
    for _ in range(steps):
        optimiser.zero_grad()
        loss = nn.functional.mse_loss(model(x), y)
        loss.backward()
        optimiser.step()
    return loss.item()


torch.manual_seed(0)
inputs = torch.randn(int(sys.argv[1]), 64, dtype=torch.float64)
targets = inputs[:, :1].sin()
network = nn.Sequential(nn.Linear(64, 512), nn.Tanh(), nn.Linear(512, 1)).double()
descent = torch.optim.SGD(network.parameters(), lr=0.01, momentum=0.9)
for _ in range(3):
    print(f"{train(network, descent, inputs, targets, 20):.6f}")
