"""Image files, and folders of them."""

import shutil
import sys

import numpy as np
import pytest
from PIL import Image

from chares import InputError
from chares.learners import read

from .samples import (
    RED,
    WHITE,
    assert_same,
    encoded,
    load,
    noise,
    pixels,
    plain,
)


@pytest.mark.parametrize("packing", [None, "gztar", "zip"])
def test_class_folders_in_mixed_sizes_and_modes(write, packing, capsys):
    write(plain(), "all/train/a/deep/1.PNG")
    write(plain(RED, (40, 30), "RGB", "JPEG"), "all/train/b é/2.jpg")
    write(plain(9, kind="BMP"), "all/train/b é/3.bmp")
    for stray in ("README", "a/notes.txt", "a/.DS_Store", "a/._1.png", "cover.png"):
        write(b"\xff", f"all/train/{stray}")
    root = shutil.make_archive("packed", packing, "all") if packing else "all"
    source = read.images(f"{root}/train")
    assert source.has_labels()
    found = load(source)
    assert found.labels == ["a", "b é", "b é"]
    assert found.names == ["a/deep/1.PNG", "b é/2.jpg", "b é/3.bmp"]
    assert found.pixels.shape == (3, 6, 5, 3)
    np.testing.assert_allclose(found.pixels[:, 0, 0], [(7, 7, 7), RED, (9, 9, 9)], atol=1)
    said = capsys.readouterr().err
    assert "skipped 2 files not named as" in said
    assert "skipped 1 file in no class's folder (cover.png)" in said
    assert "resizing 1 of 3 images to 6 × 5" in said
    assert not source.at(f"{root}/train/a/deep").has_labels()
    with pytest.raises(InputError, match="leave out labels="):
        pixels(f"{root}/train", [1, 2, 3])


def test_a_flat_folder_a_glob_and_a_lone_file(write, capsys):
    write(plain(2), "f/b.png"), write(plain(1), "f/a.png")
    for path, names in [("f", ["a.png", "b.png"]), ("f/*", ["f/a.png", "f/b.png"])]:
        assert not read.images(path).has_labels()
        found = load(read.images(path, ["x", "y"]))
        assert (found.names, found.labels) == (names, ["x", "y"])
        assert found.pixels[:, 0, 0].tolist() == [[1], [2]]
    assert load(read.images("f/b.png")).names == ["f/b.png"]
    assert not capsys.readouterr().err


def test_large_images_shrink_unless_a_size_is_given(write):
    path = write(plain(size=(100, 200)))
    assert pixels(path).shape == (1, 48, 96, 1)
    assert pixels(path, size=(100, 200), colour=True).shape == (1, 100, 200, 3)


def paletted(colour, kind="PNG", **options):
    image = Image.new("P", (5, 6), 1)
    image.putpalette([0, 9, 0, *colour])
    return encoded(image, kind, **options)


MODES = {
    "1-bit": (plain(1, mode="1"), np.uint8([255])),
    "palette": (paletted(RED), np.uint8(RED)),
    "grey palette": (paletted((7, 7, 7), "GIF"), np.uint8([7])),
    "clear palette": (paletted(RED, transparency=1), np.uint8(WHITE)),
    "clear grey": (plain(transparency=7), np.uint8([255])),
    "half-clear grey": (plain((0, 128), mode="LA"), np.uint8([127])),
    "half-clear red": (plain((*RED, 128), mode="RGBA"), np.uint8([255, 127, 127])),
    "CMYK": (plain((0, 255, 255, 0), mode="CMYK", kind="JPEG"), np.uint8(RED)),
    "WebP": (plain(RED, mode="RGB", kind="WEBP", lossless=True), np.uint8(RED)),
    "16-bit": (plain(13107, mode="I;16"), np.float32([0.2])),
    "clear 16-bit": (plain(300, mode="I;16", transparency=300), np.float32([1])),
    "16-bit PGM": (b"P5 1 1 1000 " + (200).to_bytes(2), np.float32([0.2])),
    "float": (plain(0.25, mode="F", kind="TIFF"), np.float32([0.25])),
}


@pytest.mark.parametrize("mode", MODES)
def test_modes(write, mode):
    contents, expected = MODES[mode]
    assert_same(pixels(write(contents), size=3)[0, 1, 1], expected)


def test_one_deep_file_makes_floats_of_all(write):
    write(plain(51), "f/a.png"), write(plain(13107, mode="I;16"), "f/b.png")
    assert_same(pixels("f", size=400)[:, 0, 0, 0], np.float32([0.2, 0.2]))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF"])
def test_a_sideways_photograph_is_turned_upright(write, kind):
    stored, exif = np.zeros((8, 16), np.uint8), Image.Exif()
    stored[:, :8], exif[0x0112] = 255, 6
    path = write(encoded(stored, kind, exif=exif))
    np.testing.assert_allclose(pixels(path)[0, ..., 0], np.rot90(stored, -1), atol=2)


@pytest.mark.parametrize(
    "contents", [b"", b"<html>", encoded(noise(30, 30))[:-300]], ids=["empty", "text", "cut off"]
)
def test_a_damaged_image_is_named(write, contents):
    write(plain(), "f/a/1.png"), write(contents, "f/a/2.png")
    for path in ("f", "f/a/2.png"):
        with pytest.raises(InputError, match=r"^f/a/2.png is (empty|damaged|cut off)"):
            pixels(path)


def test_no_images_is_an_error(write):
    write("", "f/a/notes.txt")
    for data, message in [("f", "has no PNG"), ("g", "no such"), (noise(0, 2, 2), "no examples")]:
        with pytest.raises(InputError, match=message):
            pixels(data)


def test_only_files_and_resizing_need_pillow(write, monkeypatch):
    path = write(plain())
    monkeypatch.setitem(sys.modules, "PIL.Image", None)
    assert pixels(noise(1, 2, 2), size=2, colour=True).shape == (1, 2, 2, 3)
    for data in (path, noise(1, 2, 2)):
        with pytest.raises(InputError, match=r"pip install 'chares\[images\]'"):
            pixels(data, size=3)
