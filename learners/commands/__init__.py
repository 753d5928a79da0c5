"""The subcommands of `chares` that work on specs. Each is imported only when used."""
