"""Facts about source code that more than one generator needs."""
