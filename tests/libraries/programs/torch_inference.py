"""Score batches with a small network, with PyTorch on the CPU."""

import sys

import numpy as np
import torch
from torch import nn


def score(model, batch):
    with torch.no_grad():
        logits = model(torch.from_numpy(batch))
    return torch.softmax(logits, dim=1).numpy()


torch.manual_seed(0)
layers = [nn.Linear(256, 1024), nn.BatchNorm1d(1024), nn.GELU(), nn.Linear(1024, 1024), nn.Tanh()]
network = nn.Sequential(*layers, nn.Linear(1024, 10)).eval()
rows = np.random.default_rng(0).normal(size=(int(sys.argv[1]), 256)).astype(np.float32)
print(f"{sum(score(network, rows)[:, 0].mean() for _ in range(10)):.4f}")
