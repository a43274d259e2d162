"""Translates plain Python to C that works on the program's own objects: `cpu-objects`."""
