"""A row-wise pandas `apply`, rewritten as a loop over columns for the kernel compiler."""
