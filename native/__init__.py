"""C kernels and their cffi face. Private; no Python objects, MPI or global state in the C."""
