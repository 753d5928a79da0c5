"""What a network's units look for, in pixels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chares.learners.leabra import front
from chares.learners.leabra.anatomy import Anatomy
from chares.learners.leabra.parts import Area, Gabor
from chares.native import leabra
from chares.native.arrays import Floats, aligned_zeros
from chares.native.nets import whole_vectors


def edges(gabor: Gabor, anatomy: Anatomy, weights: Sequence[Floats]) -> Floats:
    """Each V1 filter, times how much a unit favours one of its polarities over the other."""
    number, tract = next((at, x) for at, x in enumerate(anatomy.tracts) if x.sender == 0)
    own = np.flatnonzero(tract.blocks[:, 1] == _middle(anatomy.areas[tract.receiver]))
    linear = weights[number][own]
    used = aligned_zeros((whole_vectors(linear.size),))
    used[: linear.size] = linear.ravel()
    leabra.enhance(used, used)
    kinds = used[: linear.size].reshape(len(own), front.KINDS, front.ANGLES, -1)
    patches = np.einsum("bau,ayx->buyx", kinds[:, 3] - kinds[:, 4], front.filters(gabor.size))
    places = np.stack(np.divmod(tract.blocks[own, 0], anatomy.areas[0].grid[1]), axis=1)
    corners = 2 * gabor.stride * (places - places.min(axis=0))
    found = np.zeros((linear.shape[2], *(corners.max(axis=0) + gabor.size), 1), np.float32)
    for (y, x), patch in zip(corners, patches, strict=True):
        found[:, y : y + gabor.size, x : x + gabor.size, 0] += patch
    return found


def triggered(area: Area, pixels: NDArray[Any], activities: Floats) -> Floats:
    """The mean of the images, weighted by each unit's activity, less their plain mean."""
    own = activities.reshape(len(pixels), area.pool_count, -1)[:, _middle(area)]
    totals = own.sum(axis=0)
    shares = (own / np.maximum(totals, 1e-30) - 1 / len(pixels)) * (totals > 0.1)
    found: Floats = np.einsum("iu,iyxc->uyxc", shares, pixels)
    return found / np.float32(255 if pixels.dtype == np.uint8 else 1)


def _middle(area: Area) -> int:
    rows, columns = area.grid
    return rows // 2 * columns + columns // 2
