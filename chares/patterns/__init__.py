"""Ways for chares to work together, built on the public API alone."""
