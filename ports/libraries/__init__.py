"""One file per library: how to recognise it, why it fits, how to port to it."""
