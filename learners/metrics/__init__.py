"""Metrics, which score predictions against the true answers."""
