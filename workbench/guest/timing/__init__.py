"""The worker's side of `workbench.check.timing`."""
