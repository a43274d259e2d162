"""All that runs inside the user's interpreter.

It is loaded by path as `_gpubench_guest` (see `boot.py`), because the user may have modules named
`workbench` or `ports`. So it uses relative imports, runs on Python 3.10, and starts on the
standard library alone.
"""
