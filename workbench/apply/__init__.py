"""Turn kept ports into a patch, check it on the whole program, and write or undo it."""
