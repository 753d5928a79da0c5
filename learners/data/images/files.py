"""Decodes image files with Pillow."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import TYPE_CHECKING

import numpy as np

from chares import InputError
from chares.learners.data.images import conversion
from chares.learners.data.images.arrays import first_bytes
from chares.learners.data.images.conversion import Scale, require_pillow
from chares.learners.data.images.shapes import Pixels, Shape3, Size

if TYPE_CHECKING:
    from PIL.Image import Image

# Pillow knows many more formats, but it reads some of them by running other programs.
_FORMATS = "PNG", "JPEG", "BMP", "GIF", "PPM", "TIFF", "WEBP"
FORMAT_NAMES = "PNG, JPEG, BMP, GIF, PNM, TIFF or WebP"
_SUFFIX = re.compile(r"\.(png|jpe?g|jpe|jfif|bmp|gif|p[bgpn]m|tiff?|webp)", re.IGNORECASE)
_OTHER_SUFFIX = re.compile(r"\.(avif|dcm|heic|heif|j2k|jp2|jxl|tga)", re.IGNORECASE)
_MAGIC = re.compile(
    rb"\x89PNG|\xff\xd8\xff|BM....\0{4}|GIF8[79]a|P[1-6]\s+(#|\d+\s+\d)|II\*\0|MM\0\*|RIFF....WEBP",
    re.DOTALL,
)
_ORIENTATION, _SIDEWAYS = 0x0112, (5, 6, 7, 8)


@dataclass(frozen=True)
class HeaderSummary:
    sizes: Counter[Size]
    has_colour: bool
    scale: Scale | None  # It is None if no file has more than 8 bits for a value.
    several_frames: list[str]  # These files are animations, or have several pages.


def has_image_suffix(name: str) -> bool:
    return bool(_SUFFIX.fullmatch(PurePath(name).suffix))


def is_image(head: bytes) -> bool:
    return bool(_MAGIC.match(head))


def is_unread_image(name: str, path: Path) -> bool:
    """Returns whether a file that lacks a supported suffix is nevertheless an image."""
    return bool(_OTHER_SUFFIX.fullmatch(PurePath(name).suffix)) or is_image(first_bytes(path))


def summarise_headers(files: Iterable[tuple[str, Path]]) -> HeaderSummary:
    """Summarises image files from their headers. Each comes after its name for messages."""
    sizes, is_coloured, modes, several = Counter[Size](), False, set(), []
    for name, path in files:
        with _open_image(name, path) as image:
            sizes[_upright_size(image)] += 1
            is_coloured = is_coloured or has_colour(image)
            modes.add(image.mode[0])
            # A camera's JPEG may hold a preview as a second frame.
            if image.format != "MPO" and getattr(image, "is_animated", False):
                several.append(name)
    scale: Scale | None = None
    if modes & {"I", "F"}:
        scale = "16-bit" if "I" in modes else "small"
    return HeaderSummary(sizes, is_coloured, scale, several)


def read_image(name: str, path: Path, shape: Shape3, scale: Scale | None) -> Pixels:
    """Decodes one image file into an array of the shape [1, h, w, c]."""
    with _open_image(name, path) as image:
        return pixels_of(name, image, shape, scale)


def pixels_of(name: str, image: "Image", shape: Shape3, scale: Scale | None) -> Pixels:
    from PIL import ImageOps

    image = ImageOps.exif_transpose(image) or image
    if _has_high_bit_depth(image):  # `convert` would clip such values at 255.
        if image.mode != "F" and scale in (None, "unit", "small"):
            scale = "16-bit"
        pixels = np.array(image, np.float32)
        pixels[pixels == image.info.get("transparency")] = conversion.WHITE_LEVELS[scale or "small"]
        if not np.isfinite(pixels).all():
            raise InputError(f"{name}: a pixel is nan or inf; pixels are finite numbers")
    elif image.has_transparency_data:
        pixels = np.array(image.convert("RGBA"))
    else:
        pixels = np.array(image.convert("L" if image.mode in ("1", "L") else "RGB"))
    return conversion.decoded(name, np.atleast_3d(pixels)[None], scale, shape)


@contextmanager
def _open_image(name: str, path: Path) -> Iterator["Image"]:
    require_pillow(name, "reading an image file")
    import PIL.Image

    try:
        # Given a path, Pillow may map the file, and would then garble a sideways TIFF.
        with path.open("rb") as file, PIL.Image.open(file, formats=_FORMATS) as image:
            yield image
    except (InputError, MemoryError):
        raise
    except PIL.UnidentifiedImageError:
        fault = f"is damaged, or is not {FORMAT_NAMES}" if path.stat().st_size else "is empty"
        raise InputError(f"{name} {fault}; replace or remove it") from None
    except PIL.Image.DecompressionBombError:
        raise InputError(f"{name} has too many pixels to decode; shrink or remove it") from None
    except Exception as error:  # Each decoder has its own errors.
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"{name}: {error.strerror}") from None
        raise InputError(f"{name} is cut off or damaged ({error}); replace or remove it") from None


def _upright_size(image: "Image") -> Size:
    import PIL.Image

    # A PNG's own `getexif` decodes the whole image, and a TIFF's size is upright already.
    turn = None if image.format == "TIFF" else PIL.Image.Image.getexif(image).get(_ORIENTATION)
    return image.size if turn in _SIDEWAYS else (image.height, image.width)


def has_colour(image: "Image") -> bool:
    if image.mode in ("P", "PA"):
        colours = np.asarray(image.convert("RGBA"))[..., :3]
        return bool((colours != colours[..., :1]).any())
    return image.mode not in ("1", "L", "LA") and not _has_high_bit_depth(image)


def _has_high_bit_depth(image: "Image") -> bool:
    return image.mode.startswith(("I", "F"))
