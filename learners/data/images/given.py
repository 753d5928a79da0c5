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
from chares.learners.data.images.originals import original_of
from chares.learners.data.images.shapes import Shape3, Size, arranged, arranged_for, each_arranged
from chares.learners.data.images.values import Scale

_Part = tuple[list[int], NDArray[Any]]  # some of the images, after their positions among all


def as_pixels(given: Any, shape: Shape3, scale: Scale | None = None) -> NDArray[Any]:
    """[n, h, w, c] of uint8 or float32, from an array of images or from a sequence. Each of its
    items is an array, a PIL image, a path, or an object or dict with one of those as `image`."""
    if scale and original_of(given) is not given:
        given = [given]
    if hasattr(given, "__array__") and (array := np.asarray(given)).dtype != object:
        if array.shape[:1] == (0,):
            return np.empty((0, *shape), np.uint8)
        values.check_numeric("the array", array)
        array = arranged_for("the array", array, shape)
        found = values.Range.of(array, "the array, image {}".format)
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


def own_shape(image: Any, size: Size | None) -> tuple[Size, int]:
    """Returns the size and the channels of one array, PIL image or image file.

    The `size` that it is bound for explains a flat row.
    """
    if isinstance(image, str | os.PathLike):
        survey = files.survey([(str(image), Path(image).expanduser())])
        return next(iter(survey.sizes)), 3 if survey.has_colour else 1
    pillow = sys.modules.get("PIL.Image")
    if pillow and isinstance(image, pillow.Image):
        return (image.height, image.width), 3 if files.has_colour(image) else 1
    _, height, width, channels = arranged("the image", _as_array(0, image)[None], size).shape
    return (height, width), channels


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


def _parts(images: list[Any], shape: Shape3, scale: Scale | None) -> list[_Part]:
    parts: list[_Part] = []
    alike: dict[object, dict[int, NDArray[Any]]] = defaultdict(dict)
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


def _stacked(
    groups: list[dict[int, NDArray[Any]]], shape: Shape3, scale: Scale | None
) -> list[_Part]:
    stacks: list[values.Placed] = []
    for group in groups:
        names, stack = [f"image {at}" for at in group], np.array(list(group.values()))
        values.check_numeric(names[0], stack)
        stacks.append((each_arranged(names[0], stack, shape), names.__getitem__))
    scales = values.scales_for([values.Range.of(*each) for each in stacks], scale)
    return [
        (list(group), values.decoded(name(0), stack, own, shape))
        for group, (stack, name), own in zip(groups, stacks, scales, strict=True)
    ]
