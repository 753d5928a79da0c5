"""Damaged input is read soundly or refused with an InputError. `make fuzz` runs many more cases,
on kernels that stop at the first stray access."""

import bisect
import collections
import contextlib
import gzip
import io
import lzma
import os
import random
import re
import shutil
import struct
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest

from chares import InputError
from chares.learners import read
from chares.learners.data import conll, source, span
from chares.learners.data.model_file import StoredModel
from chares.native import lexicon, parse, parse as words
from chares.native._kernels import ffi, lib

from ..formats import FORMATS, Format, rows, spool, vectors
from ..learners.data.images.samples import encoded, idx, noise, norb, npy

CASES = int(os.environ.get("CHARES_FUZZ_CASES", 300))
FILE_CASES = max(CASES // 4, 1)  # for each format, as a file takes longer

NUMBERS = b"0 1 -1 2147483647 2147483648 4294967296 9223372036854775808 1e39 1e-400 1e999 nan inf"
PARTS = [
    *(bytes([byte]) for byte in b' \t\r\n\0\xff\x0c\x1c"#%:;,.e-+\\[{_'),
    *NUMBERS.split(),
    *(b"9" * 5000, b"\r\n", b"\n\n", b"qid:", b"sep=;\n", b"-DOCSTART-", b"<s>", b"</s>"),
    *(b"\xef\xbb\xbf", b"\xff\xff\xff\x7f", b"\\ud800", "é\u00a0\u2028²".encode(), b"abcdefgh"),
]

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def damaged(draw, data):
    for _ in range(draw.choice([1, 1, 1, 2, 3, 8])):
        at = draw.randint(0, len(data))
        before, after = data[:at], data[at:]
        match draw.randrange(7):
            case 0:
                data = before + draw.choice(PARTS) + after
            case 1:
                data = before + (part := draw.choice(PARTS)) + after[len(part) :]
            case 2:
                data = before + draw.randbytes(1) + after[1:]
            case 3:
                data = before + after[draw.choice([1, 2, 9, 40]) :]
            case 4:
                data = before + after[: draw.randrange(40)] + after
            case 5:
                data = before + re.sub(rb"[\d.]+", draw.choice(NUMBERS.split()), after, count=1)
            case 6:
                data = draw.choice([before, before, after])
    return data


def exact(data):
    """In an allocation of just its size. Python's bytes have a zero after them."""
    return np.frombuffer(data, np.uint8).copy()


@pytest.fixture(autouse=True)
def exact_texts(monkeypatch):
    class Kernels:
        def __getattr__(self, name):
            return getattr(lib, name)

        def parse_libsvm(self, out, text, size):
            return lib.parse_libsvm(out, ffi.from_buffer(exact(text)), size)

        def split_words(self, out, text, size):
            return lib.split_words(out, ffi.from_buffer("uint8_t[]", exact(text)), size)

    monkeypatch.setattr(parse, "lib", Kernels())
    monkeypatch.setattr(words, "lib", Kernels())


def plain_libsvm(text):
    for number, line in enumerate(text.splitlines()):
        if cells := re.sub(rb",[ \t]+", b",", line.partition(b"#")[0]).split():
            label = [] if b":" in cells[0] else list(map(float, cells.pop(0).split(b",")))
            pairs = [cell.split(b":") for cell in cells if not cell.startswith(b"qid:")]
            yield number, label, {int(at.lstrip(b"0") or 0): float(x) for at, x in pairs}


def test_libsvm_text_is_parsed_as_python_would_or_refused():
    draw, sound = random.Random(0), 0
    seeds = [
        FORMATS["libsvm"].sample,
        b"1:1\n2,3, 4 2:2",
        b"1\r2\r3\r",
        b"-.5e+3 9:1 8:2 7:3 6:0\r\n",
    ]
    for _ in range(4 * CASES):
        text = damaged(draw, draw.choice(seeds))
        with contextlib.suppress(parse.ParseError):
            parsed, sound = parse.parse_libsvm(text), sound + 1
            assert parsed.lines.tolist() == [line for line, *_ in plain_libsvm(text)], text
            for row, (_, label, pairs) in enumerate(plain_libsvm(text)):
                own = slice(*parsed.rows.offsets[row : row + 2])
                found = dict(
                    zip(parsed.rows.ids[own].tolist(), parsed.exact_values[own], strict=True)
                )
                further = parsed.further[parsed.further[:, 0] == parsed.lines[row], 1]
                expected = pytest.approx(label or [np.nan], 1e-14, 1e-280, True)
                assert [parsed.labels[row], *further] == expected, text
                assert list(found) == sorted(found.keys() & pairs.keys()), text
                assert dict.fromkeys(pairs, 0) | found == pytest.approx(pairs, 1e-14, 1e-280), text
    assert sound > CASES // 2


def test_any_bytes_split_into_pythons_words():
    draw = random.Random(0)
    # The last three need the most room: for tokens, for distinct words, and for their bytes.
    seeds = [FORMATS["text"].sample, b"a\nb\nc\n", b" ".join(map(bytes, zip(range(33, 99)))), b"a"]
    for _ in range(CASES):
        text = damaged(draw, draw.choice(seeds))
        found, counts = words.split_words(text), collections.Counter(text.split())
        assert list(zip(found.keys, found.counts, strict=True)) == sorted(counts.items()), text
        assert [found.keys.key(at) for at in found.tokens if at >= 0] == text.split(), text


def test_any_floats_fit_their_room_and_read_back():
    bits = np.random.default_rng(0).integers(2**32, size=(CASES, 3), dtype=np.uint32)
    numbers = np.nan_to_num(bits.view(np.float32))
    for row, columns in zip(numbers, np.arange(CASES) % 3 + 1, strict=True):
        text = bytes(parse.format_table(row[None, :columns].copy()))
        assert np.array(text.split(), np.float32).tolist() == row[:columns].tolist()


def test_any_keys_are_merged_found_and_taken_as_in_python():
    draw = random.Random(0)

    def some():
        sizes = draw.choices([0, 1, 2, 7, 8, 9, 17], k=draw.choice([0, 1, 2, 5, 40]))
        return [bytes(draw.choices(b"\0a\xff", k=size)) for size in sizes]

    def keys_of(items):
        return lexicon.Keys(lexicon.Keys.of(items).offsets, exact(b"".join(items)))

    for _ in range(CASES):
        a, b, wanted = sorted({*some()}), sorted({*some()}), draw.choice([sorted, list])(some())
        ones = np.ones(len(a), np.int64), np.ones(len(b), np.int64)
        union, counts = lexicon.merge(keys_of(a), ones[0], keys_of(b), ones[1])
        assert list(zip(union, counts, strict=True)) == sorted(collections.Counter(a + b).items())
        places = [(bisect.bisect_left(a, key), key in a) for key in wanted]
        assert keys_of(a).find(keys_of(wanted)).tolist() == [x if y else ~x for x, y in places]
        chosen = draw.choices(range(len(a)), k=3) if a else []
        assert list(keys_of(a).take(np.array(chosen, int))) == [a[at] for at in chosen]
        assert len({*keys_of(a).hashes()}) == len(a)


def test_the_keys_of_a_model_are_refused_or_can_be_used():
    draw, sound = random.Random(0), 0
    for _ in range(CASES):
        offsets = np.array([0, 1, 3, 3, 9][: draw.randrange(6)], np.int64)
        for at in draw.choices(range(len(offsets)), k=draw.randrange(4)) if len(offsets) else ():
            offsets[at] = draw.choice([-1, 0, 2, 9, 10, 2**62, 2**63 - 1, -(2**62), -(2**63)])
        arrays = {"key_offsets": offsets, "key_bytes": exact(b"abcdefghi")}
        with contextlib.suppress(InputError):
            keys = StoredModel("lookup table", {}, arrays).keys()
            assert offsets.tolist() == sorted(np.clip(offsets, 0, 9).tolist())
            assert len(keys.hashes()) == len(keys.find(keys)) == len(keys)
            sound += 1
    assert sound


def images(path):
    reader = read.images(path)
    return [reader.load(piece) for piece in reader.split(spool())]


def labels(path):
    return read.images(noise(3, 2, 2), path).split(spool())


def archives():
    with zipfile.ZipFile(zipped := io.BytesIO(), "w") as archive:
        archive.writestr(zipfile.ZipInfo("a/1"), "one", zipfile.ZIP_DEFLATED)
        archive.writestr(zipfile.ZipInfo("b/2"), "two")
    with tarfile.open(fileobj=(tar := io.BytesIO()), mode="w") as archive:
        (member := tarfile.TarInfo("a/1")).size = 3
        archive.addfile(member, io.BytesIO(b"one"))
    tar = tar.getvalue()[:1024]
    return [zipped.getvalue(), tar, gzip.compress(tar, mtime=0)]


TEXT = FORMATS["text"].sample
READERS = {
    **{name: (form.values, [form.sample]) for name, form in FORMATS.items()},
    "binary vectors": (vectors, [b"2 2\n" + b"a %s\n" % struct.pack("<2f", 1, 2) * 2]),
    "arrays": (images, [save(noise(2, 2, 3)) for save in (idx, norb, npy)]),
    "pictures": (images, [encoded(noise(2, 3), kind) for kind in ("PNG", "GIF", "PPM")]),
    "arrays of labels": (
        labels,
        [idx(noise(3)), norb(noise(3)), npy(["a", "b", "c"]), npy(np.eye(3))],
    ),
    "archives": (Format(read.folders, "", items=rows).values, archives()),
    "packed": (
        FORMATS["text"].values,
        [gzip.compress(TEXT, mtime=0), lzma.compress(TEXT, preset=0)],
    ),
}


@pytest.mark.parametrize("name", READERS)
def test_a_damaged_file_is_read_or_named(name, monkeypatch):
    draw, (reader, seeds), outcomes = random.Random(name), READERS[name], set()
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    for case in range(FILE_CASES):
        size = draw.choice([7, 40, 1 << 17])
        monkeypatch.setattr(source, "_SMALLEST_PIECE", size)
        monkeypatch.setattr(conll, "_SMALLEST_PIECE", size)
        monkeypatch.setattr(span, "_LINES_BYTES", size)
        data = damaged(draw, draw.choice(seeds)) if case else seeds[0]
        Path("given").write_bytes(data)
        shutil.rmtree(spool(), ignore_errors=True)
        try:
            reader("given")
            outcomes.add("read")
        except InputError as error:
            outcomes.add("named" if "given" in str(error) else f"{error} for {data!r:.999}")
        except Exception as error:
            error.add_note(f"for {data!r}")
            raise
    assert {"read"} <= outcomes <= {"read", "named"}
