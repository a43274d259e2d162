"""The one door to NVML."""
