"""Makes images in each format, and reads them back."""

import io
import struct
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from chares.learners import read
from chares.learners.data.images import DecodedImages

IDX_CODES = {"u1": 8, "i1": 9, "i2": 11, "i4": 12, "f4": 13, "f8": 14}
NORB_CODES = {"f4": 0x51, "f8": 0x53, "i4": 0x54, "u1": 0x55, "i2": 0x56}
RED, WHITE = (255, 0, 0), (255, 255, 255)


def idx(array):
    kind = array.dtype.str[1:]
    header = struct.pack(f">HBB{array.ndim}I", 0, IDX_CODES[kind], array.ndim, *array.shape)
    return header + array.astype(f">{kind}").tobytes()


def norb(array):
    sizes, magic = [*array.shape, 1, 1][: max(3, array.ndim)], NORB_CODES[array.dtype.str[1:]]
    return np.array([0x1E3D4C00 + magic, array.ndim, *sizes], "<i4").tobytes() + array.tobytes()


def npy(array, save=np.save):
    save(file := io.BytesIO(), array)
    return file.getvalue()


def encoded(image, kind="PNG", **options):
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def plain(colour=7, size=(6, 5), mode="L", kind="PNG", **options):
    return encoded(Image.new(mode, size[::-1], colour), kind, **options)


def noise(*shape):
    return np.random.default_rng(0).integers(2, 256, shape, np.uint8)


def load(source):
    with tempfile.TemporaryDirectory(dir=".") as spool:
        source.fingerprint(Path(spool))
        parts = [source.load(piece) for piece in source.split(Path(spool))]
    assert len({(part.pixels.dtype, part.pixels.shape[1:]) for part in parts}) == 1
    assert all(part.pixels.flags.c_contiguous and part.pixels.flags.writeable for part in parts)
    return DecodedImages(
        np.concatenate([part.pixels for part in parts]),
        parts[0].labels and [label for part in parts for label in part.labels],
        parts[0].names and [name for part in parts for name in part.names],
    )


def pixels(*args, **options):
    return load(read.images(*args, **options)).pixels


def assert_same(found, expected):
    np.testing.assert_array_equal(found, expected, strict=True)
