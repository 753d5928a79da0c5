"""The family of image models: networks, RBMs, autoencoders, sparse coding and ICA."""

from chares.learners.vision.recipe import Vision

__all__ = ["Vision"]
