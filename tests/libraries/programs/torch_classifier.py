"""Train a float32 classifier from a shuffled loader, with PyTorch on the CPU."""

import sys

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def epoch(model, loader, optimiser, history):
    model.train()
    for x, y in loader:
        optimiser.zero_grad()
        loss = nn.functional.cross_entropy(model(x), y)
        loss.backward()
        optimiser.step()
        history.append(loss.item())


torch.manual_seed(0)
inputs = torch.randn(int(sys.argv[1]), 128)
batches = DataLoader(TensorDataset(inputs, inputs[:, :4].argmax(dim=1)), 512, shuffle=True)
network = nn.Sequential(nn.Linear(128, 1024), nn.Tanh(), nn.Dropout(0.1), nn.Linear(1024, 4))
adam, losses = torch.optim.Adam(network.parameters()), []
for _ in range(3):
    epoch(network, batches, adam, losses)
    print(f"{losses[-1]:.3f}")
