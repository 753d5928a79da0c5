"""These are the subcommands of `chares` that use learners. Each is imported only when used."""
