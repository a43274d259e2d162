"""Source text for each target. A printer decides nothing about safety."""
