"""Lets a model find the numbers or the file from which an example's image was decoded.

An example's image has been scaled for its own classifier. An image model that a feature passes it
to may have another scale, and must start from the original.
"""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray


class _Owner:
    """Owns the memory of a decoded image, so that the image can be a plain array."""

    def __init__(self, pixels: NDArray[Any], original: NDArray[Any] | Path) -> None:
        self.pixels, self.original = pixels, original
        self.__array_interface__ = pixels.__array_interface__


def with_original(pixels: NDArray[Any], original: NDArray[Any] | Path) -> NDArray[Any]:
    return np.asarray(_Owner(pixels, original))


def original_of(image: Any) -> Any:
    """Returns the image itself if it has none. A copy or a view of an image has none."""
    if isinstance(image, np.ndarray) and isinstance(image.base, _Owner):
        return image.base.original
    return image
