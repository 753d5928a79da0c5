"""The private implementation of the programming model. Programs import `chares` instead."""
