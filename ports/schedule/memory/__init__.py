"""Predicts a port's peak device memory from its IR, as a formula in the sizes of its inputs.

Too high a figure turns away a call that fits, while one too low only wastes an upload. So what the
inputs' sizes do not tell counts as nothing.
"""
