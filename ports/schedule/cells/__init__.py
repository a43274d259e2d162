"""Radius searches over all pairs of points, as searches of the neighbouring cells of a grid."""
