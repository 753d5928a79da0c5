"""Leabra networks and the vision model LVis, trained whole, in replicas or split into columns."""
