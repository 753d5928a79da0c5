"""LIBLINEAR 2.50's flags and files."""
