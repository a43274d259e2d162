"""Support code for generated ports.

A port imports from here with `from ports.runtime.MODULE import NAME`, and `ports.bundle` pastes in
the definitions that it uses, so the result runs without gpubench. Hence these modules run on
Python 3.10, keep their top-level names unique across the package, and are not imported by the
rest of `ports`.
"""
