"""Images in arrays, and in the files that hold one."""

import bz2
import gzip
import lzma
import os
import struct
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra import numpy as arrays

from chares import InputError
from chares.learners import read
from chares.learners.data.images import as_pixels

from .samples import (
    IDX_CODES,
    NORB_CODES,
    assert_same,
    encoded,
    idx,
    load,
    noise,
    norb,
    npy,
    pixels,
    plain,
)

FORMS = [
    *((idx, kind) for kind in IDX_CODES),
    *((norb, kind) for kind in NORB_CODES),
    *((npy, kind) for kind in ("u1", ">u2", "<i8", "f2", ">f8")),
    (lambda array: npy(np.asfortranarray(array)), "u1"),
]


@given(
    images=arrays.arrays(
        np.uint8,
        st.tuples(st.integers(1, 5), st.integers(1, 7), st.integers(5, 7), st.integers(1, 4)),
        elements=st.integers(2, 127),
    ),
    form=st.sampled_from(FORMS),
    pack=st.sampled_from(
        [bytes, gzip.compress, bz2.compress, lambda x: lzma.compress(x, preset=0)]
    ),
    channels_first=st.booleans(),
)
def test_every_format_gives_back_what_was_saved(images, form, pack, channels_first):
    (save, kind), labels = form, images[:, 0, 0, 0]
    laid_out = images.transpose(0, 3, 1, 2) if channels_first else images
    Path("x").write_bytes(pack(save(laid_out.astype(kind))))
    Path("y").write_bytes(pack(save(labels.astype(kind))))
    sources = [read.images("x", "y"), read.images(laid_out.astype(kind), labels.astype(kind))]
    if images.shape[3] in (1, 3):
        folder = Path(tempfile.mkdtemp(dir="."))
        for at, image in enumerate(images):
            (folder / f"{at}.png").write_bytes(
                encoded(image if image.shape[2] > 1 else image[..., 0])
            )
        sources.append(read.images(folder, "y"))
    for found in map(load, sources):
        assert_same(found.pixels, images)
        assert repr(found.labels) == repr(labels.tolist())
    assert_same(as_pixels(list(laid_out.astype(kind)), images.shape[1:]), images)


@pytest.mark.parametrize(
    ("shape", "size", "expected"),
    [
        ((2, 6, 5), None, (6, 5, 1)),
        ((2, 3, 6, 4), None, (3, 6, 4)),
        ((2, 36), None, (6, 6, 1)),
        ((2, 30), None, (1, 30, 1)),
        ((2, 30), (6, 5), (6, 5, 1)),
    ],
)
def test_the_axes_of_an_array(shape, size, expected):
    assert_same(pixels(noise(*shape), size=size), noise(*shape).reshape(2, *expected))


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        ([0, 1], "u1", np.uint8([0, 1])),
        ([0, 1], "?", np.uint8([0, 255])),
        ([0, 255], "i8", np.uint8([0, 255])),
        ([0, 2], "f4", np.uint8([0, 2])),
        ([0, 255], "u2", np.uint8([0, 255])),
        ([0, 65535], "u2", np.float32([0, 1])),
        ([0, 1], "u2", np.float32([0, 1])),
        ([0, 1], "i8", np.float32([0, 1])),
        ([-1, 9], "i1", np.float32([-1, 9])),
        ([0, 256], "i4", np.float32([0, 256])),
        ([0.5, 9], "f8", np.float32([0.5, 9])),
    ],
)
def test_what_the_numbers_mean(values, kind, expected):
    array = np.array([[values]], kind)
    assert_same(pixels(array).ravel(), expected)
    assert_same(as_pixels(list(array), (1, 2, 1)).ravel(), expected)


def test_the_last_image_counts_for_the_first_piece():
    images = noise(300, 32, 32).astype(np.float32)
    images[-1, -1, -1] = 0.5
    assert len(read.images(images).split(Path("spool"))) > 1
    assert_same(pixels(images), images[..., None])
    for bad in (np.nan, -np.inf, 1e300):
        (doubles := images.astype(float))[290, 3, 4] = bad
        with pytest.raises(InputError, match=r"^the array, image 290: a pixel is"):
            pixels(doubles)


def test_a_glob_of_arrays_is_one_input(write):
    write(npy(np.ones((1, 2, 2), int)), "x1")
    write(idx(np.full((2, 2, 2), 255, "u1")), "x2")
    write(npy(np.full((1, 2, 2), 255)), "x3")
    write("a\nb\n", "y1"), write("c\nd", "y2")
    found = load(read.images("x?", "y?"))
    assert_same(found.pixels[:, 0, 0, 0], np.uint8([1, 255, 255, 255]))
    assert found.labels == list("abcd")
    write(npy(np.full((1, 3, 3), 0.5)), "x4")
    with pytest.raises(InputError, match="x4 has images of 3 × 3 × 1, and x1 of 2 × 2 × 1"):
        pixels("x?")
    assert_same(pixels("x?", size=2)[:, 0, 0, 0], np.float32([1 / 255, 1, 1, 1, 0.5]))


def test_formats_go_by_their_bytes_and_not_their_names(write):
    for name in ("x.gz", "x.png", "x.zip"):
        assert_same(pixels(write(idx(noise(2, 3, 3)), name)), noise(2, 3, 3, 1))
    assert_same(pixels(write(encoded(noise(3, 3)), "x.npy")), noise(1, 3, 3, 1))


def test_pipes(pipe):
    source = read.images(pipe(gzip.compress(idx(noise(2, 3, 3)))), pipe(b"a\nb\n"))
    assert (source.size(), source.can_be_reread(), source.has_labels()) == (0, False, True)
    assert load(source).labels == ["a", "b"]
    assert not (source := read.images(pipe(plain()))).has_labels()
    assert load(source).pixels.shape == (1, 6, 5, 1)


BAD_DATA = {
    "is empty": b"",
    "header is cut off": idx(noise(2, 3, 3))[:9],
    "header is cut off or damaged": npy(noise(2, 3, 3))[:40],
    "is cut off: .* takes 18 bytes, and 17 follow": idx(noise(2, 3, 3))[:-1],
    "is cut off: the shape .4294967295,": b"\0\0\x08\3" + b"\xff" * 99,
    "the file is cut off": gzip.compress(idx(noise(20, 9, 9)))[:-30],
    "more than one array": npy(noise(2, 3, 3)) * 2,
    "no examples": npy(noise(0, 3, 3)),
    "never unpickled": npy(np.array([None])),
    "complex128 values": npy(np.ones((2, 3, 3), complex)),
    "pixels are real numbers": npy(np.full((2, 3, 3), "a")),
    "as labels do": idx(noise(9)),
    "up to 4 channels": npy(noise(2, 5, 5, 5)),
    r"\.npz": npy(noise(2, 3, 3), np.savez),
    "MATLAB": b"MATLAB 5.0 MAT-file".ljust(128),
    "a pickle": b"\x80\2}q\0.",
    "CSV": b"label,pixel0\r\n5,0\r\n",
    "not an IDX": b"\1\2\3\4",
}


@pytest.mark.parametrize("message", BAD_DATA)
def test_bad_data_is_named_without_a_line(write, message):
    write(BAD_DATA[message], "x")
    with pytest.raises(InputError, match=f"^x.*{message}") as raised:
        pixels("x")
    assert "line" not in str(raised.value)


@pytest.mark.parametrize(
    ("shape", "message"), [((1, 4097, 4096), "16,777,216"), ((2**31, 1, 1), "limit")]
)
def test_the_limits_hold_before_anything_is_read(write, shape, message):
    path = write(b"\0\0\x08\3" + struct.pack(">3I", *shape))
    os.truncate(path, 16 + int(np.prod(shape)))
    with pytest.raises(InputError, match=message):
        read.images(path).split(Path("spool"))
