"""Run NPBench's unedited NumPy kernels through gpubench, and race the ports against its peers."""
