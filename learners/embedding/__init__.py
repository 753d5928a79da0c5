"""Word and node embeddings."""
