"""Finds arrays that share memory, and so would come apart if each were copied."""

import itertools
from collections import defaultdict
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from chares.runtime.buffers import Buffer

Array = NDArray[Any]
# An array's address, item size, shape and strides say which bytes it views.
ArrayLayout = tuple[int, int, tuple[int, ...], tuple[int, ...]]


def layout_of(array: Array) -> ArrayLayout:
    return array.ctypes.data, array.itemsize, array.shape, array.strides


def owner_of(value: Any) -> object:
    """Returns the object whose memory an array uses."""
    while True:
        base = value.obj if type(value) is memoryview else getattr(value, "base", None)
        if base is None:
            return value
        value = base


def common_spans(arrays: list[Array]) -> dict[ArrayLayout, Buffer]:
    """Maps the layout of each array that overlaps another to the bytes that hold them both.

    Arrays that nothing in the list can change are left out.
    """
    by_owner: defaultdict[int, list[Array]] = defaultdict(list)
    for array in arrays:
        if array.nbytes:
            by_owner[id(owner_of(array))].append(array)
    spans: dict[ArrayLayout, Buffer] = {}
    for views in by_owner.values():
        if len(views) > 1 and any(x.flags.writeable for x in views) and _any_overlap(views):
            starts, ends = zip(*map(byte_bounds, views), strict=True)
            extent = {"data": (min(starts), False), "shape": (max(ends) - min(starts),)}
            interface = {**extent, "typestr": "|u1", "version": 3}
            span = np.asarray(SimpleNamespace(__array_interface__=interface, kept_alive=views))
            spans |= dict.fromkeys(map(layout_of, views), span)
    return spans


def _any_overlap(views: list[Array]) -> bool:
    bounds = sorted(map(byte_bounds, views))
    if all(end <= start for (_, end), (start, _) in itertools.pairwise(bounds)):
        return False
    if len(set(bounds)) < len(bounds) or max(view.nbytes for view in views) == _width(bounds):
        return True  # These are the usual cases: one array twice, or an array and a view of it.
    # Columns interleave without touching. Marking their bytes avoids a test of every pair.
    low = bounds[0][0]
    taken = np.zeros(_width(bounds), bool)
    for view in views:
        shape = (*view.shape, view.itemsize)
        strides = (*view.strides, 1)
        marks: Array = np.ndarray(shape, bool, taken, view.ctypes.data - low, strides)
        if marks.any():
            return True
        marks[...] = True
    return False


def _width(bounds: list[tuple[int, int]]) -> int:
    return max(end for _, end in bounds) - bounds[0][0]
