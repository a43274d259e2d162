"""The `gpubench` command. There is no public Python API."""
