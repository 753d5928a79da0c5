"""Taggers: features over sentences, decoding, and the trained model."""
