"""What `--trace` records, and how it is read back."""
