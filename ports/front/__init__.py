"""From the user's source and captured types to the loop IR, keeping Python's meaning."""
