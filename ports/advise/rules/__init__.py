"""Each rule reads the survey of a hotspot and yields the recommendations that fit it."""
