"""The user's source: its files, regions and liveness."""
