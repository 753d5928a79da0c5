"""Digests of the user's code and of what it reads, which say when a cache or a model is stale."""
