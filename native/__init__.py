"""The C kernels and their cffi wrappers. The C uses no Python objects, MPI or global state."""
