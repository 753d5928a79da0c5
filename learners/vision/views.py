"""How an image is shown to a network: jittered, or a patch at a time.

A view is a matrix of [2, 3] that takes a shown pixel's (y, x, 1) to its place in the image.
"""

import numpy as np

from chares.learners.data.images import Jitter
from chares.native.arrays import Floats, Longs
from chares.native.nets import Shape3


def jittered(
    jitter: Jitter, shape: Shape3, count: int, random: np.random.Generator, patch: int | None = None
) -> Floats:
    """Each change is uniform within its bounds. With a `patch`, of a square at a random place."""
    size = np.array(shape[:2])
    shown = size if patch is None else np.array([patch, patch])
    angles = np.radians(random.uniform(-jitter.rotation, jitter.rotation, count))
    scales = random.uniform(1 - jitter.scale, 1 + jitter.scale, count)
    if (most := int(jitter.shift)) == jitter.shift:  # whole pixels blur nothing
        shifts = random.integers(-most, most + 1, (count, 2)).astype(float)
    else:
        shifts = random.uniform(-jitter.shift, jitter.shift, (count, 2))
    corners = random.integers(size - shown + 1, size=(count, 2)) + shifts
    cosines, sines, centre = np.cos(angles) / scales, np.sin(angles) / scales, (shown - 1) / 2
    turns = np.stack([cosines, -sines, sines, cosines], axis=1).reshape(count, 2, 2)
    offsets = corners + centre - (turns * centre).sum(axis=2)
    return np.concatenate([turns, offsets[..., None]], axis=2, dtype=np.float32)


def corners(shape: Shape3, patch: int) -> Longs:
    """Of patches that cover an image, each about half over the last: [rows, columns, 2]."""
    lines = (
        np.linspace(0, size - patch, -(-2 * (size - patch) // patch) + 1).round().astype(np.int64)
        for size in shape[:2]
    )
    return np.stack(np.meshgrid(*lines, indexing="ij"), axis=-1)


def from_corners(corners: Longs) -> Floats:
    views = np.tile(np.eye(2, 3, dtype=np.float32), (len(corners), 1, 1))
    views[..., 2] = corners
    return views
