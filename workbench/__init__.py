"""The gpubench engine: profile, check, apply and report."""
