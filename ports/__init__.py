"""Facts in, source out. Nothing here runs user code or touches a GPU."""
