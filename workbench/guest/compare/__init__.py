"""Whether a port gives the original's answer.

`workbench.check.comparison` decides which cases to run, and drives three kinds of worker here.

- `original` and `port` each replay a case, and `sampling` does so many times. `cases` gives the
  inputs (varied by `perturb`, `edge_cases`, `guards` or `probes`), and `recording` takes down all
  that the run did, through `snapshot`, as an `outcome`.
- `judge` compares outcomes in a process that has run neither side: it applies the named `rules`,
  and then compares `elements` under a `tolerance`. `distribution` compares random results, and
  `proof` shows that a comparison could have failed.

`formats` reads written files by content: for a replay's `output`, and for `files` and `lines`,
which compare what whole runs of a program left.
"""
