"""Leabra networks, and the vision model LVis: whole, in replicas, or cut into columns."""
