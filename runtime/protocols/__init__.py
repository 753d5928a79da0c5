"""The runtime's protocols, as small state machines with no I/O."""
