import bz2
import gzip
import io
import lzma
import os
import shutil
import struct
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from PIL import Image

from chares import InputError
from chares.learners import read
from chares.learners.data.images import Jitter, Pictures, as_pixels
from chares.learners.data.row import Row
from chares.runtime import codec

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
    return Pictures(
        np.concatenate([part.pixels for part in parts]),
        parts[0].labels and [label for part in parts for label in part.labels],
        parts[0].names and [name for part in parts for name in part.names],
    )


def pixels(*args, **options):
    return load(read.images(*args, **options)).pixels


def assert_same(found, expected):
    np.testing.assert_array_equal(found, expected, strict=True)


@pytest.fixture
def pipe():
    ends = []

    def filled(contents):
        reading, writing = os.pipe()
        os.write(writing, contents)
        os.close(writing)
        ends.append(reading)
        return f"/dev/fd/{reading}"

    yield filled
    for end in ends:
        os.close(end)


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


@pytest.mark.parametrize(
    ("contents", "expected"),
    [
        (b"\xef\xbb\xbf1\r\n-2\r\n+3\r\n\r\n", [1, -2, 3]),
        (b'"1";\n2,,\n1E+01', [1, 2, 10]),
        (b"1\r2\r3", [1, 2, 3]),
        (npy([1, 2, 30], np.savetxt), [1, 2, 30]),
        ("1\n big cat \né".encode(), ["1", "big cat", "é"]),
        (b'"a"\n"b, ""c"""\n"a"\n', ["a", 'b, "c"', "a"]),
        (b"1.5\n2\n3", ["1.5", "2", "3"]),
        (npy(np.array(["a", "bé", "7"])), ["a", "bé", "7"]),
        (npy(np.array([b"a", b"b", b"c"])), ["a", "b", "c"]),
        (npy([[1.0], [2.0], [3.0]]), [1, 2, 3]),
        (npy(np.eye(4)[[3, 0, 1]]), [3, 0, 1]),
        (npy([True, False, True]), [1, 0, 1]),
    ],
    ids=lambda each: "" if isinstance(each, bytes) else str(each),
)
def test_labels_are_plain_values(write, contents, expected):
    assert repr(load(read.images(noise(3, 2, 2), write(contents))).labels) == repr(expected)


def test_labels_in_another_encoding_or_in_memory(write):
    source = read.images(noise(2, 2, 2), encoding="utf-16")
    assert load(source.with_labels(str(write("é\nb".encode("utf-16"))))).labels == ["é", "b"]
    assert load(source.with_labels(str(write(idx(np.uint8([4, 5])))))).labels == [4, 5]
    for labels in (range(2), iter([0, 1]), [np.int8(0), 1.0], [[1, 0], [0, 1]]):
        assert repr(load(read.images(noise(2, 2, 2), labels)).labels) == "[0, 1]"


BAD_LABELS = {
    "3 images, but y has 2 labels": b"1\n\n2\n",
    "'label' is a header": b"label\n1\n2\n3\n",
    "y, line 2: byte 0xe9": b"a\n\xe9\nb",
    "y, line 2: expected one label": b"cat\n1,dog\n2,cat\n",
    "y, line 1: expected one label": b"0.png cat\n1.png dog\n2.png cat\n",
    "y, label 1: .* like the others": b"1\nnan\n2\n",
    "label 1: .* found 0.5": npy([1, 0.5, 2]),
    "label 2: .* found nan": npy([1, 2, np.nan]),
    "row 1: .* one-hot": npy([[1, 0], [1, 1], [0, 1]]),
    "images come first": idx(noise(3, 2, 2)),
    "y is an image": plain(),
}


@pytest.mark.parametrize("message", BAD_LABELS)
def test_bad_labels_are_named(write, message):
    write(BAD_LABELS[message], "y")
    with pytest.raises(InputError, match=message):
        pixels(noise(3, 2, 2), "y")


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


def test_examples_hold_floats(write):
    write(plain(51), "f/a/1.png")
    (piece,) = (source := read.images("f")).split(Path("spool"))
    ((position, row),) = source.examples(piece)
    assert (row.label, row.name, source.place(piece, position)) == ("a", "a/1.png", "f/a/1.png")
    assert_same(row.image, np.full((6, 5, 1), 0.2, np.float32))


def test_pieces_can_be_sent(write):
    write(plain(), "f/a/1.png")
    for source in (read.images("f"), read.images(noise(2, 3, 3), ["a", 1])):
        pieces = source.split(Path("spool"))
        assert codec.decode(codec.encode(pieces)) == pieces


def test_pieces_are_bounded_by_what_they_become():
    pieces = read.images(noise(2000, 1, 1), size=1000).split(Path("spool"))
    assert max(len(piece.images) for piece in pieces) == 8


def test_jitter_and_votes_are_declared_but_change_nothing_read():
    images, spool = noise(2, 3, 3), Path("spool")
    base = read.images(images, [0, 1])
    moved = read.images(images, [0, 1], shift=2, scale=0.1, rotation=5, votes=3)
    assert (moved.jitter, moved.votes, bool(base.jitter)) == (Jitter(2, 0.1, 5), 3, False)
    assert moved.fingerprint(spool) == base.fingerprint(spool)
    assert moved.definition() != base.definition()
    assert read.images(np.asfortranarray(images), (0, 1)).definition() == base.definition()
    others = {
        base,
        base.shaped((2, 2, 1)),
        read.images(images - 1, [0, 1]),
        read.images(images, ["0", "1"]),
        read.images(images, [0, 1], size=2),
        read.images(images, [0, 1], colour=True),
    }
    assert len({each.fingerprint(spool) for each in others}) == len(others)
    assert (moved.at("x").jitter, moved.at("x").has_labels()) == (moved.jitter, False)


def test_paths_are_looked_for_beside_the_spec(write, tmp_path):
    write(plain(), "spec/f/1.png"), write("a", "spec/y")
    assert load(read.images("f", "y").beside(tmp_path / "spec")).labels == ["a"]


@pytest.mark.parametrize(
    "setting",
    [
        {"size": 0},
        {"size": 2.5},
        {"size": (3, 3, 3)},
        {"size": 5000},
        {"colour": "grey"},
        {"shift": -1},
        {"scale": 1},
        {"rotation": 181},
        {"votes": 0},
        {"labels": ["a", None]},
    ],
    ids=str,
)
def test_bad_settings_are_refused_at_once(setting):
    with pytest.raises(InputError, match=f"^{next(iter(setting))}="):
        read.images("x", **setting)


@pytest.mark.parametrize(
    ("images", "labels", "shape", "classes"),
    [
        ("mnist/t10k", "mnist/t10k", (10_000, 28, 28, 1), 10),
        ("coil20/coil20-32", "coil20/coil20", (1440, 32, 32, 1), 20),
        ("eth80/eth80-96", "eth80/eth80", (3280, 96, 96, 1), 8),
    ],
)
def test_real_collections(real_data, images, labels, shape, classes):
    names = f"images/{images}-images-idx3-ubyte.gz", f"images/{labels}-labels-idx1-ubyte.gz"
    found = load(read.images(*map(real_data, names)))
    assert (found.pixels.shape, found.pixels.dtype) == (shape, np.uint8)
    assert len(set(found.labels)) == classes
