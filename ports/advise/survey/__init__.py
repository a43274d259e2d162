"""What kind of work a hotspot does, judged from its samples and source.

This is evidence for advice, so it guesses where it must. Generators prove what they rely on.
"""
