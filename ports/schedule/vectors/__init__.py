"""Loop orders for a CPU's caches and vector units."""
