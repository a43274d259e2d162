"""Turn kept ports into a patch, prove it on the whole program, and write or undo it."""
