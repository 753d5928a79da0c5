"""Converts the images that a program passes to a model."""

import os
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from chares import InputError
from chares.learners.data.images import files, values
from chares.learners.data.images.shapes import (
    Pixels,
    Shape3,
    Size,
    as_nhwc,
    as_nhwc_for_model,
    stack_as_nhwc,
)
from chares.learners.data.images.values import Scale, original_of
from chares.learners.data.row import Example, Value
from chares.learners.data.store import Array

_Part = tuple[list[int], Pixels]  # It holds some images' positions in a call, and their pixels.


def as_pixels(given: Example, shape: Shape3, scale: Scale | None = None) -> Pixels:
    """Converts an array of images or a sequence to pixels of the shape [n, h, w, c]. An item of a
    sequence is an array, a PIL image, a path, or an object or dict with one of those as `image`."""
    if scale and original_of(given) is not given:
        given = [given]
    if hasattr(given, "__array__") and (array := np.asarray(given)).dtype != object:
        if array.shape[:1] == (0,):
            return np.empty((0, *shape), np.uint8)
        values.check_numeric("the array", array)
        array = as_nhwc_for_model("the array", array, shape)
        found = values.ValueRange.of(array, "the array, image {}".format)
        return values.decoded("the array", array, values.scales_for([found], scale)[0], shape)
    is_lone = isinstance(given, str | Mapping) or hasattr(given, "image")
    items = [given] if is_lone or not isinstance(given, Iterable) else list(given)
    images = [_image_in(at, item) for at, item in enumerate(items)]
    parts = _parts(list(map(original_of, images)) if scale else images, shape, scale)
    if len(parts) == 1:
        return parts[0][1]
    is_float = any(pixels.dtype != np.uint8 for _, pixels in parts)
    joined = np.empty((len(items), *shape), np.float32 if is_float else np.uint8)
    for positions, pixels in parts:
        joined[positions] = values.as_floats(pixels) if is_float else pixels
    return joined


def own_shape(image: Value, size: Size | None) -> tuple[Size, int]:
    """Returns the size and the channels of one array, PIL image or image file.

    A flat row of values is taken to have the given `size`, if it fits.
    """
    if isinstance(image, str | os.PathLike):
        survey = files.summarise_headers([(str(image), Path(image).expanduser())])
        return next(iter(survey.sizes)), 3 if survey.has_colour else 1
    pillow = sys.modules.get("PIL.Image")
    if pillow and isinstance(image, pillow.Image):
        return (image.height, image.width), 3 if files.has_colour(image) else 1
    _, height, width, channels = as_nhwc("the image", _as_array(0, image)[None], size).shape
    return (height, width), channels


def paths_among(given: Example) -> list[Path]:
    """Lists the files that `as_pixels` would read."""
    items = given if isinstance(given, list | tuple) else [given]
    images = (_image_in(at, item) for at, item in enumerate(items))
    return [Path(each).expanduser() for each in images if isinstance(each, str | os.PathLike)]


def _image_in(at: int, item: Example) -> Value:
    if not isinstance(item, Mapping):
        return getattr(item, "image", item)
    if "image" not in item:
        raise InputError(f"image {at}: the dict has no key 'image', only {list(item)[:20]}")
    return item["image"]


def _parts(images: list[Value], shape: Shape3, scale: Scale | None) -> list[_Part]:
    parts: list[_Part] = []
    alike: dict[object, dict[int, Array]] = defaultdict(dict)
    pillow = sys.modules.get("PIL.Image")
    for at, image in enumerate(images):
        if not isinstance(image, np.ndarray):
            if isinstance(image, str | os.PathLike):
                path = Path(image).expanduser()
                parts.append(([at], files.read_image(str(image), path, shape, scale)))
                continue
            if pillow and isinstance(image, pillow.Image):
                parts.append(([at], files.pixels_of(f"image {at}", image, shape, scale)))
                continue
            image = _as_array(at, image)
        alike[image.shape, image.dtype][at] = image
    return parts + _stacked(list(alike.values()), shape, scale)


def _as_array(at: int, image: object) -> Array:
    if not isinstance(image, list | tuple) and not hasattr(image, "__array__"):
        raise InputError(
            f"image {at}: expected an array, a PIL image, a path, or something with one as its "
            f"`image`, found {image!r:.40}"
        )
    try:
        return np.asarray(image)
    except ValueError:
        raise InputError(f"image {at}: its rows differ in length") from None


def _stacked(groups: list[dict[int, Array]], shape: Shape3, scale: Scale | None) -> list[_Part]:
    stacks: list[values.Placed] = []
    for group in groups:
        names, stack = [f"image {at}" for at in group], np.array(list(group.values()))
        values.check_numeric(names[0], stack)
        stacks.append((stack_as_nhwc(names[0], stack, shape), names.__getitem__))
    scales = values.scales_for([values.ValueRange.of(*each) for each in stacks], scale)
    return [
        (list(group), values.decoded(name(0), stack, own, shape))
        for group, (stack, name), own in zip(groups, stacks, scales, strict=True)
    ]
