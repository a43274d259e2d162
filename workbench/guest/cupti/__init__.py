"""CUPTI through its C library, for CUDA 12 and 13."""
