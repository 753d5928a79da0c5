"""Reads images from arrays or image files, and converts them to one shape and pixel type."""

from chares.learners.data.images.conversion import Scale
from chares.learners.data.images.model_input import as_pixels, paths_among
from chares.learners.data.images.reader import DecodedImages, Images, Jitter
from chares.learners.data.images.shapes import Shape3

__all__ = ["DecodedImages", "Images", "Jitter", "Scale", "Shape3", "as_pixels", "paths_among"]
