"""A cell of a live IPython kernel, recorded as a run.

The cell runs once, in the kernel. The run's program is a script that restores the values that the
cell started from and runs it again, so capturing, checking and verifying go as for any program.
"""
