"""The families of word and node vectors, and of the word classes that k-means finds among them."""

from chares.learners.embedding.k_means import Clusters, KMeans
from chares.learners.embedding.recipe import Embedding

__all__ = ["Clusters", "Embedding", "KMeans"]
