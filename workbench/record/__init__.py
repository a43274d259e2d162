"""The saved run: its typed model and its folder."""
