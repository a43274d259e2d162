"""The kernel compiler: `front` lowers Python to one IR, `schedule` maps it, `printers` print it."""
