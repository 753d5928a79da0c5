"""Checkpoints: their folders and files, and the choice of the one that a job resumes from."""
