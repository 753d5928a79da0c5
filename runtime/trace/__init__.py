"""Records the events of `--trace`, reads them back, and exports them."""
