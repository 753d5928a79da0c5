"""Image networks: their layers, their learners with and without labels, and their models."""
