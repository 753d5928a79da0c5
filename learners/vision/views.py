"""The affine transforms through which a network sees an image: jitter, and patches.

A view is a [2, 3] matrix that maps a pixel's (y, x, 1) in the input to its place in the image.
"""

import math

import numpy as np

from chares.learners.data.images import Jitter
from chares.native.arrays import Floats, Longs
from chares.native.vision import Shape3


def jittered(
    jitter: Jitter, shape: Shape3, count: int, random: np.random.Generator, patch: int | None = None
) -> Floats:
    """Returns `count` random views, with each change uniform within its bounds.

    With a `patch`, each view is of a square at a random place.
    """
    size = np.array(shape[:2])
    shown = size if patch is None else np.array([patch, patch])
    angles = np.radians(random.uniform(-jitter.rotation, jitter.rotation, count))
    scales = random.uniform(1 - jitter.scale, 1 + jitter.scale, count)
    if (most := int(jitter.shift)) == jitter.shift:  # Shifts by whole pixels blur nothing.
        shifts = random.integers(-most, most + 1, (count, 2)).astype(float)
    else:
        shifts = random.uniform(-jitter.shift, jitter.shift, (count, 2))
    corners = random.integers(size - shown + 1, size=(count, 2)) + shifts
    cosines, sines = np.cos(angles) / scales, np.sin(angles) / scales
    centre = (shown - 1) / 2
    rotations = np.stack([cosines, -sines, sines, cosines], axis=1).reshape(count, 2, 2)
    offsets = corners + centre - (rotations * centre).sum(axis=2)
    return np.concatenate([rotations, offsets[..., None]], axis=2, dtype=np.float32)


def corners(shape: Shape3, patch: int) -> Longs:
    """Returns the corners of half-overlapping patches that cover an image: [rows, columns, 2]."""
    lines = []
    for size in shape[:2]:
        steps = math.ceil(2 * (size - patch) / patch)
        lines.append(np.linspace(0, size - patch, steps + 1).round().astype(np.int64))
    return np.stack(np.meshgrid(*lines, indexing="ij"), axis=-1)


def from_corners(corners: Longs) -> Floats:
    views = np.tile(np.eye(2, 3, dtype=np.float32), (len(corners), 1, 1))
    views[..., 2] = corners
    return views
