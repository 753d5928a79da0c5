"""Features: the functions from an example to named values, and how they are run over data."""
