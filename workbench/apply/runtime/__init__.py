"""What stands between a patched program and its ports.

These modules are copied into every patch, with those of gpubench that they import. So they run on
Python 3.10 and any system, with the standard library alone.
"""
