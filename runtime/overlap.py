"""Finds arrays that share memory, and so would come apart if each were copied."""

import itertools
from collections import defaultdict
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

Array = NDArray[Any]


def owner_of(value: Any) -> object:
    """The object whose memory an array uses."""
    while True:
        base = value.obj if type(value) is memoryview else getattr(value, "base", None)
        if base is None:
            return value
        value = base


def find_overlap(arrays: list[Array]) -> tuple[Array, Array] | None:
    """Two of the writable arrays that share a byte, in their order in the list."""
    by_owner: defaultdict[int, list[Array]] = defaultdict(list)
    for array in arrays:
        if array.flags.writeable and array.nbytes:
            by_owner[id(owner_of(array))].append(array)
    for views in by_owner.values():
        if len(views) > 1 and (pair := _among_views(views)):
            return pair
    return None


def _among_views(views: list[Array]) -> tuple[Array, Array] | None:
    bounds = sorted(map(byte_bounds, views))
    if all(end <= start for (_, end), (start, _) in itertools.pairwise(bounds)):
        return None
    # Columns interleave without touching. Marking their bytes avoids a test of every pair.
    low = bounds[0][0]
    taken = np.zeros(max(end for _, end in bounds) - low, bool)
    for view in views:
        shape, strides = (*view.shape, view.itemsize), (*view.strides, 1)
        marks: Array = np.ndarray(shape, bool, taken, view.ctypes.data - low, strides)
        if marks.any():
            return next(other for other in views if np.shares_memory(other, view)), view
        marks[...] = True
    return None
