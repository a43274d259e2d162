"""Compare the ports that two versions of `ports/` generate from the same facts."""
