"""From files to shards: open, split, extract, number and deal."""
