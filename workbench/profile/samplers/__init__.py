"""The ways to sample a running program: from outside with py-spy, or from inside it."""
