"""V1, which turns an image into the network's input: Gabor filters, and complex cells over them.

Directions are (x, y), with y upward. Arrays are [rows, columns, angles, images].
"""

import numpy as np

from chares.learners.data.images.shapes import Pixels
from chares.learners.leabra.parts import Gabor
from chares.learners.vision.model import Preprocessing
from chares.native import leabra
from chares.native.arrays import Floats, Longs, aligned_zeros
from chares.native.vision import Geometry

BATCH = 16
ANGLES, KINDS = 4, 5  # A pool has a length sum, two end stops and two polarities at each angle.

_COMPASS = (1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1)
_ALONG = 0, 1, 2, 7  # For each angle, this is the point of the compass that lies along its edge.
_LUMA = 0.299, 0.587, 0.114
_LEAST_END_STOP = 0.2


class FrontEnd:
    def __init__(self, gabor: Gabor, pixels: Pixels, preprocessing: Preprocessing) -> None:
        _, height, width, channels = pixels.shape
        self._gallery = preprocessing.gallery(pixels)
        self._shown = aligned_zeros((height, width, channels, BATCH))
        self._luma = np.array(_LUMA if channels == 3 else [1 / channels] * channels, np.float32)
        places = [2 * each for each in gabor.pools(height, width)]
        lines = [np.arange((x - 1) * gabor.stride + gabor.size) - gabor.size // 2 for x in places]
        self._wrapped = np.ix_(lines[0] % height, lines[1] % width)
        window, made = (gabor.size, gabor.size, gabor.stride), (places[0], places[1], ANGLES)
        self._geometry = Geometry((len(lines[0]), len(lines[1]), 1), window, made, BATCH)
        self._responses = aligned_zeros((*made, BATCH))
        self._weights = aligned_zeros((gabor.size**2 + 1, 16))
        self._weights[:-1, :ANGLES] = gabor.contrast * filters(gabor.size).reshape(ANGLES, -1).T

    def patterns(self, chosen: Longs, views: Floats | None = None) -> Floats:
        """Returns the input of at most `BATCH` images, with the shape [images, pools, units]."""
        self._gallery.load_batch(self._shown, chosen, views)
        grey = (self._shown * self._luma[:, None]).sum(axis=2)
        self._geometry.affine(self._responses, self._weights, grey[self._wrapped], "linear")
        cells = _complex_cells(_simple_cells(self._responses))
        by_image = cells.reshape(-1, BATCH).T[: len(chosen)]
        return np.ascontiguousarray(by_image).reshape(len(chosen), -1, KINDS * ANGLES)


def filters(size: int) -> Floats:
    """Returns a Gabor filter for each angle. Its positive taps sum to 1, and its negative to -1."""
    angles = -np.pi / 4 * np.arange(ANGLES)[:, None, None]
    x = np.arange(size) - (size - 1) / 2
    y = -x[:, None]
    along = x * np.cos(angles) - y * np.sin(angles)
    across = x * np.sin(angles) + y * np.cos(angles)
    taps = np.exp(-((along / 0.3) ** 2 + (across / 0.2) ** 2) / (2 * size**2))
    taps *= np.sin(2 * np.pi * across / size) * (np.hypot(x, y) <= size / 2)
    found: Floats = (2 * taps / np.abs(taps).sum(axis=(1, 2), keepdims=True)).astype(np.float32)
    return found


def _simple_cells(responses: Floats) -> Floats:
    """Returns the simple cells' activity, signed by the polarity that is active."""
    signs, rivals, around = np.sign(responses), np.empty_like(responses), _Neighbours(responses)
    for angle, along in enumerate(_ALONG):
        left, right = (signs[:, :, angle] * around(along + turn, angle) for turn in (2, -2))
        rivals[:, :, angle] = np.maximum(left, right)
    found: Floats = signs * leabra.compete(np.abs(responses), np.maximum(1.2 * rivals - 0.2, 0))
    return found


def _complex_cells(simple: Floats) -> Floats:
    """Returns an array of [rows, columns, kinds, angles, images], on a grid half as fine."""
    rows, columns = (each // 2 for each in simple.shape[:2])
    squares = simple.reshape(rows, 2, columns, 2, ANGLES, BATCH)
    cells = np.empty((rows, columns, KINDS, ANGLES, BATCH), np.float32)
    cells[:, :, 3] = squares.max((1, 3), initial=0)
    cells[:, :, 4] = -squares.min((1, 3), initial=0)
    either = np.maximum(cells[:, :, 3], cells[:, :, 4])
    edges = _Neighbours(either)
    for angle, along in enumerate(_ALONG):
        length = edges(along, angle) + either[:, :, angle] + edges(along + 4, angle)
        cells[:, :, 0, angle] = length / 3
    lengths = _Neighbours(cells[:, :, 0])
    for angle, along in enumerate(_ALONG):
        for kind, ahead in ((1, along), (2, along + 4)):
            beyond = np.maximum.reduce([edges(ahead + turn, angle) for turn in (-1, 0, 1)])
            stop = lengths(ahead + 4, angle) - beyond
            cells[:, :, kind, angle] = stop * (stop >= _LEAST_END_STOP)
    return cells


class _Neighbours:
    """Looks up each position's neighbour towards a point of the compass. Off the grid, it is 0."""

    def __init__(self, values: Floats) -> None:
        self._rows, self._columns = values.shape[:2]
        self._padded = np.zeros((self._rows + 2, self._columns + 2, *values.shape[2:]), np.float32)
        self._padded[1:-1, 1:-1] = values

    def __call__(self, point: int, angle: int) -> Floats:
        x, y = _COMPASS[point % 8]
        return self._padded[1 - y :, 1 + x :][: self._rows, : self._columns, angle]
