"""A job as a whole: how it starts, where it keeps its files, and how it ends."""
