"""What the keys set in motion: each asks what it must, then gives the engine's part to a worker."""
