"""Images are brought to a model's shape, from whatever form they come in."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from chares import InputError
from chares.learners import read
from chares.learners.data.images import as_pixels
from chares.learners.data.row import Row

from .samples import (
    RED,
    WHITE,
    assert_same,
    encoded,
    load,
    noise,
    pixels,
)


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("white", [np.uint8(255), np.float32(1)])
def test_shrinking_averages_each_channel(channels, white):
    stripes = np.zeros((1, 20, 40, channels), white.dtype)
    stripes[:, :, ::2, -1] = white
    found = pixels(stripes, size=(5, 8))
    assert (found.shape, found.dtype) == ((1, 5, 8, channels), white.dtype)
    np.testing.assert_allclose(found[..., -1] / white, 0.5, atol=0.07)
    assert not found[..., :-1].any()


def test_channels_convert_where_they_have_a_meaning():
    assert pixels(np.uint8([[[RED]]]), colour=False).ravel().tolist() == [76]
    assert pixels(np.uint8([[[(*RED, 0)]]]), colour=True).ravel().tolist() == list(WHITE)
    assert as_pixels([np.uint8([[9]])], (1, 1, 4)).ravel().tolist() == [9, 9, 9, 255]
    with pytest.raises(InputError, match="cannot turn 2-channel images into 1-channel"):
        read.images(noise(1, 6, 5, 2)).shaped((6, 5, 1)).split(Path("spool"))


@pytest.mark.parametrize(
    ("shape", "count"),
    [((4, 90), 4), ((90,), 1), ((6, 5), 1), ((6, 5, 3), 1), ((9, 9, 3), 1), ((4, 9, 9), 4)],
)
def test_a_models_shape_explains_flat_rows_and_lone_images(shape, count):
    found = load(read.images(noise(*shape), size=9, colour=False).shaped((6, 5, 3))).pixels
    assert found.shape == (count, 6, 5, 3)
    assert_same(as_pixels(noise(*shape), (6, 5, 3)), found)


def test_a_model_takes_an_image_in_any_form(write):
    image, shape = noise(12, 10, 3), (6, 5, 1)
    path, expected = write(encoded(image)), pixels(image[None], size=(6, 5), colour=False)
    forms = [image, image.tolist(), image.transpose(2, 0, 1), Image.fromarray(image), path]
    forms += [str(path), {"image": path}, Row({"image": image})]
    assert_same(as_pixels(iter(forms), shape), expected.repeat(len(forms), 0))
    assert_same(load(read.images(path).shaped(shape)).pixels, expected)
    mixed = as_pixels([path, np.full((6, 5), 0.5), image], shape)
    assert mixed.dtype == np.float32
    assert_same(mixed[::2], expected.repeat(2, 0) / np.float32(255))
    assert as_pixels([], shape).shape == as_pixels(np.array([]), shape).shape == (0, *shape)


@pytest.mark.parametrize(
    ("item", "message"),
    [
        (None, "image 1: expected an array"),
        ({"picture": 1}, "image 1: the dict has no key"),
        ([[1, 2], [3]], "image 1: its rows differ"),
        (np.full((6, 5), np.nan), "image 1: a pixel is nan"),
        (noise(31), "image 1 has rows of 31 values"),
        (noise(2, 6, 5, 1), "image 1 has the shape"),
        ("gone.png", "gone.png: No such file"),
    ],
)
def test_a_bad_item_is_named(item, message):
    with pytest.raises(InputError, match=message):
        as_pixels([np.zeros((6, 5)), item], (6, 5, 1))
