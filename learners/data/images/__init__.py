"""Reads images from arrays or image files, and converts them to one shape and pixel type."""

from chares.learners.data.images.given import as_pixels, paths_among
from chares.learners.data.images.reader import Images, Jitter, Pictures
from chares.learners.data.images.shapes import Shape3
from chares.learners.data.images.values import Scale

__all__ = ["Images", "Jitter", "Pictures", "Scale", "Shape3", "as_pixels", "paths_among"]
