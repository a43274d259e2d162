"""Whether a port gives the original's answer.

`run` replays one case on one side, and saves all that it did as an `outcome.Outcome`. `judge`
then compares outcomes in a process that has run neither side. `workbench.check.comparison`
decides which cases to run.
"""
