"""Chare graphs that run a learner's passes over shards, each written once for every learner."""
