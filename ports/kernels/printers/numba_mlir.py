"""The `numba-cuda-mlir` target: the `numba-cuda` kernels, for that package's successor."""
