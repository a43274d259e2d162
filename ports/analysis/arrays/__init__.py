"""What each expression of a region holds when NumPy runs it, and which inputs the region changes.

`interpreter.analyse` walks the region, and the user's functions that it calls, with the values of
`values` in place of data. It knows nothing about GPUs.
"""
