"""What may leave a run. A run itself is private, and keeps all that a rerun needs."""
