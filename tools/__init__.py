"""Scripts that regenerate the tables which ship with gpubench. They are not installed."""
