"""Programs already on the GPU: from the records of `--gpu-trace` to lanes and findings."""
