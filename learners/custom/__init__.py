"""Learners that users write: the public `Sweep`, and what runs and stores one."""
