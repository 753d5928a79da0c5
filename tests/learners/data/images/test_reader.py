"""What `read.images` declares, and its pieces."""

from pathlib import Path

import numpy as np
import pytest

from chares import InputError
from chares.learners import read
from chares.learners.data.images import Jitter
from chares.runtime import codec

from .samples import (
    assert_same,
    load,
    noise,
    plain,
)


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
