"""Small state machines with no I/O: events go in, and what to do comes out."""
