"""A job as a whole: how its ranks start, how it is controlled, and how it ends."""
