"""A run's directory: its lock, its control files, its event log, and who owns each file in it."""
