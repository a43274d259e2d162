"""The kernel compiler: one loop IR, its schedules, and one printer per target."""
