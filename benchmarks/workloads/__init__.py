"""Whole time loops as scientists write them, beside the hardware and other compilers."""
