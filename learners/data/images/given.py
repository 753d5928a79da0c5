"""The images that a program hands to a model."""

import os
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chares import InputError
from chares.learners.data.images import files, values
from chares.learners.data.images.fitting import fitted
from chares.learners.data.images.shapes import Shape3, arranged_for, each_arranged

_Part = tuple[list[int], NDArray[Any]]  # some of the images, after their positions among all


def as_pixels(given: Any, shape: Shape3) -> NDArray[Any]:
    """[n, h, w, c] of uint8 or float32, from an array of images or from a sequence. Each of its
    items is an array, a PIL image, a path, or an object or dict with one of those as `image`."""
    if hasattr(given, "__array__") and (array := np.asarray(given)).dtype != object:
        if array.shape[:1] == (0,):
            return np.empty((0, *shape), np.uint8)
        values.check_numeric("the array", array)
        array = arranged_for("the array", array, shape)
        (coding,) = values.codings([(array, "the array, image {}".format)])
        return fitted("the array", values.decoded(array, coding), shape)
    is_lone = isinstance(given, str | Mapping) or hasattr(given, "image")
    items = [given] if is_lone or not isinstance(given, Iterable) else list(given)
    parts = _parts([_image_in(at, item) for at, item in enumerate(items)], shape)
    if len(parts) == 1:
        return parts[0][1]
    is_float = any(pixels.dtype != np.uint8 for _, pixels in parts)
    joined = np.empty((len(items), *shape), np.float32 if is_float else np.uint8)
    for positions, pixels in parts:
        joined[positions] = values.as_floats(pixels) if is_float else pixels
    return joined


def paths_among(given: Any) -> list[Path]:
    """Lists the files that `as_pixels` would read."""
    items = given if isinstance(given, list | tuple) else [given]
    images = (_image_in(at, item) for at, item in enumerate(items))
    return [Path(each).expanduser() for each in images if isinstance(each, str | os.PathLike)]


def _image_in(at: int, item: Any) -> Any:
    if not isinstance(item, Mapping):
        return getattr(item, "image", item)
    if "image" not in item:
        raise InputError(f"image {at}: the dict has no key 'image', only {list(item)[:20]}")
    return item["image"]


def _parts(images: list[Any], shape: Shape3) -> list[_Part]:
    parts: list[_Part] = []
    alike: dict[object, dict[int, NDArray[Any]]] = defaultdict(dict)
    pillow = sys.modules.get("PIL.Image")
    for at, image in enumerate(images):
        if not isinstance(image, np.ndarray):
            if isinstance(image, str | os.PathLike):
                path = Path(image).expanduser()
                parts.append(([at], files.read_image(str(image), path, shape)))
                continue
            if pillow and isinstance(image, pillow.Image):
                parts.append(([at], files.pixels_of(f"image {at}", image, shape)))
                continue
            image = _as_array(at, image)
        alike[image.shape, image.dtype][at] = image
    return parts + _stacked(list(alike.values()), shape)


def _as_array(at: int, image: Any) -> NDArray[Any]:
    if not isinstance(image, list | tuple) and not hasattr(image, "__array__"):
        raise InputError(
            f"image {at}: expected an array, a PIL image, a path, or something with one as its "
            f"`image`, found {image!r:.40}"
        )
    try:
        return np.asarray(image)
    except ValueError:
        raise InputError(f"image {at}: its rows differ in length") from None


def _stacked(groups: list[dict[int, NDArray[Any]]], shape: Shape3) -> list[_Part]:
    stacks: list[values.Placed] = []
    for group in groups:
        names, stack = [f"image {at}" for at in group], np.array(list(group.values()))
        values.check_numeric(names[0], stack)
        stacks.append((each_arranged(names[0], stack, shape), names.__getitem__))
    return [
        (list(group), fitted(name(0), values.decoded(stack, coding), shape))
        for group, (stack, name), coding in zip(groups, stacks, values.codings(stacks), strict=True)
    ]
