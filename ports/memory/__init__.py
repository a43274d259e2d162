"""Predicts a GPU port's peak device memory, as a formula in the sizes of its inputs."""
