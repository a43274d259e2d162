"""The ways in which a program wastes its GPU. Each function yields the findings of one kind."""
