"""Draws a model's filters and reconstructions as PNG pictures."""

import math
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

import numpy as np
from numpy.typing import NDArray

from chares import InputError
from chares.learners.data.images.shapes import Pixels
from chares.learners.data.store import writing
from chares.learners.vision.architecture import Architecture
from chares.learners.vision.image_set import white_level
from chares.learners.vision.layers.base import Weights
from chares.learners.vision.layers.weighted import Weighted
from chares.native.arrays import Floats

_PAIRS_A_ROW = 10
_LEAST_SIDE = 48  # A smaller tile is enlarged.


def filters(architecture: Architecture, weights: Sequence[Weights]) -> Floats:
    at = next(at for at, each in enumerate(weights) if each)
    layer, shape = architecture.layers[at], architecture.shapes[at]
    assert isinstance(layer, Weighted)
    if "inverse" in weights[at]:
        patterns = weights[at + 1]["basis"][0].T @ weights[at]["inverse"][0, :-1]
    else:
        rows, columns, _ = architecture.shapes[at + 1]
        middle = 0 if layer.is_tied else rows // 2 * columns + columns // 2
        patterns = weights[at]["weights"][middle, :-1].T
    found: Floats = patterns.reshape(-1, *layer.window(shape)[:2], shape[2]).copy()
    return found


def save_filters(path: Path, patterns: Floats) -> None:
    largest = np.abs(patterns).max(axis=(1, 2, 3), keepdims=True)
    _save(path, 0.5 + patterns / np.maximum(2 * largest, 1e-30), math.isqrt(len(patterns) - 1) + 1)


def save_pairs(path: Path, pixels: Pixels, made: Floats) -> None:
    if not len(pixels):
        raise InputError("there are no images to draw")
    given, columns = pixels / white_level(pixels), min(len(made), _PAIRS_A_ROW)
    low, high = min(given.min(), 0), max(given.max(), 1)
    rows = [_filled((each - low) / (high - low), columns) for each in (given, made)]
    _save(path, np.stack(rows, axis=1).reshape(-1, *made.shape[1:]), columns)


def pillow() -> ModuleType:
    try:
        from PIL import Image
    except ImportError:
        raise InputError("a picture needs Pillow; run pip install 'chares[images]'") from None
    return Image


def _filled(tiles: NDArray[np.floating], columns: int) -> NDArray[np.floating]:
    """Arranges the tiles in rows of `columns`, and fills the last row with white ones."""
    spare = np.ones((-len(tiles) % columns, *tiles.shape[1:]))
    return np.concatenate([tiles, spare]).reshape(-1, columns, *tiles.shape[1:])


def _save(path: Path, tiles: NDArray[np.floating], columns: int) -> None:
    if tiles.shape[3] not in (1, 3):  # The channels are drawn side by side, in grey.
        tiles = np.concatenate(np.split(tiles, tiles.shape[3], axis=3), axis=2)
    times = max(_LEAST_SIDE // max(tiles.shape[1:3]), 1)
    tiles = tiles.repeat(times, axis=1).repeat(times, axis=2)
    grid = _filled(np.pad(tiles, [(0, 0), (1, 1), (1, 1), (0, 0)], constant_values=1), columns)
    sheet = np.concatenate(np.concatenate(grid, axis=1), axis=1)
    picture = (sheet.clip(0, 1) * 255).round().astype(np.uint8)
    image = pillow().fromarray(picture[..., 0] if picture.shape[2] == 1 else picture)
    with writing(path, as_named=False) as file:
        image.save(file, "PNG")
