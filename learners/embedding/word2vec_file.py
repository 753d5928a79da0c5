"""Reads and writes word2vec.c's formats: a line `COUNT DIMENSION`, then each word and its numbers.

The numbers are text, or else little-endian floats. GloVe's files are the text with no first line.
"""

import itertools
import mmap
import re
from pathlib import Path

import numpy as np

from chares import InputError
from chares.learners import console
from chares.learners.data.cells import number_in
from chares.learners.data.source import TextSource
from chares.learners.data.span import DECODING_ADVICE, Span
from chares.learners.data.store import writing
from chares.native.arrays import Floats
from chares.native.parse import format_table

_NUMBERS_AT_ONCE = 1 << 18
_FRACTION = re.compile(r"[+-]?\d*\.\d+([eE][+-]?\d+)?")


def write(path: Path, words: list[bytes], array: Floats, binary: bool) -> None:
    spaced = [word for word in words if word.split() != [word]]
    broken = [word for word in spaced if binary or word.splitlines() != [word.strip()]]
    if broken:
        raise InputError(f"{path} cannot hold {broken[0].decode()!r}, which has white space")
    if spaced:
        console.warn(f"other programs may not read {path}, as {spaced[0].decode()!r} has a space")
    size = _NUMBERS_AT_ONCE // array.shape[1] + 1
    with writing(path) as file:
        file.write(b"%d %d\n" % array.shape)
        for start in range(0, len(array), size):
            rows = np.ascontiguousarray(array[start : start + size], "<f4")
            numbers = map(bytes, rows) if binary else bytes(format_table(rows)).splitlines()
            entries = zip(words[start : start + size], numbers, strict=True)
            file.write(b"".join(b"%s %s\n" % entry for entry in entries))


def read(source: TextSource, spool: Path) -> tuple[list[bytes], Floats]:
    """Returns the words and their vectors. A word that comes twice keeps its first vector."""
    path = source.path
    if _is_binary(span := TextSource(path).whole(spool, "the vectors")):
        words, array = _read_binary(span, source.encoding or "utf-8", source.errors or "strict")
    else:
        words, array = _read_text(source.whole(spool, "the vectors"))
    if len(faulty := np.flatnonzero(~np.isfinite(array).all(axis=1))):
        raise InputError(f"{path}: the vector of {words[faulty[0]]!r} is not finite; remove it")
    first_rows = {words[row]: row for row in reversed(range(len(words)))}
    firsts = sorted(first_rows.values())
    if len(firsts) < len(words):
        repeats = [repr(words[row]) for row in np.setdiff1d(np.arange(len(words)), firsts).tolist()]
        console.note_skipped(path, repeats, "later vector of a word", "later vectors of words")
    kept = array if len(firsts) == len(words) else array[firsts]
    return [words[row].encode() for row in firsts], kept


def _header_of(line: bytes) -> tuple[int, int] | None:
    cells = line.split()
    if len(cells) == 2 and all(cell.isdigit() and len(cell) < 19 for cell in cells):
        return int(cells[0]), int(cells[1])
    return None


def _is_binary(span: Span) -> bool:
    """A text file's first entry ends in as many numbers as promised, or it has no control bytes."""
    with open(span.path, "rb") as file:
        file.seek(span.start)
        header, entry = _header_of(file.readline(99)), file.readline(1 << 20)
        sample = entry + file.read(1000)
    if header is None:
        return False
    numbers = entry.decode("latin-1").split()[1:][-header[1] :]
    if len(numbers) == header[1] and None not in map(number_in, numbers):
        return False
    has_control_bytes = any(byte < 9 or 13 < byte < 32 for byte in sample)
    return has_control_bytes or not entry.partition(b" ")[2].isascii()


def _read_binary(span: Span, encoding: str, errors: str) -> tuple[list[str], Floats]:
    with open(span.path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        data.seek(span.start)
        count, dimension = _header_of(data.readline()) or (0, 0)
        if not 0 < count * dimension <= len(data) // 4:
            raise _miscounted(span, count, dimension)
        words, array, at = [], np.empty((count, dimension), "<f4"), data.tell()
        for row in array:
            space = data.find(b" ", at)
            if not at < space < len(data) - row.nbytes:
                raise _miscounted(span, count, dimension)
            try:
                words.append(data[at:space].lstrip(b"\n").decode(encoding, errors))
            except UnicodeError:
                raise InputError(
                    f"{span.name}: word {len(words) + 1:,} is not valid {encoding}; "
                    + DECODING_ADVICE
                ) from None
            at = space + 1 + row.nbytes
            row[...] = np.frombuffer(data[space + 1 : at], "<f4")
        if data[at : at + 99].strip():
            raise _miscounted(span, count, dimension)
    return words, array


def _read_text(span: Span) -> tuple[list[str], Floats]:
    lines = ((number, line.decode().rstrip(" \t")) for number, line in span.lines())
    sample = list(itertools.islice(lines, 100))
    header = _header_of(sample[0][1].encode()) if sample else None
    # A word can hold spaces, or be a number, so the least count of numbers is the dimension.
    dimension = header[1] if header else min((_numbers_in(text) for _, text in sample), default=0)
    if not dimension:
        raise InputError(
            f"{span.name} has no vectors: expected a word and its numbers on each line"
        )
    words, numbers = [], bytearray()
    for line, text in itertools.chain(sample[1:] if header else sample, lines):
        word, *cells = text.replace("\t", " ").rsplit(" ", dimension)
        try:
            if "" in cells:
                word, *cells = text.rsplit(None, dimension)
            with np.errstate(over="ignore"):
                numbers += np.array(cells, np.float32).reshape(dimension).tobytes()
        except ValueError:
            raise InputError(
                f"{span.place(line)}: expected a word and {dimension} numbers, with spaces between "
                "them; correct or remove the line"
            ) from None
        words.append(word.rstrip(" ") or word)
    if header and (header[0] != len(words) or not words):
        raise _miscounted(span, *header)
    _check_spaced(span, [word for word in words if " " in word], len(words), dimension)
    return words, np.frombuffer(numbers, np.float32).reshape(-1, dimension)


def _check_spaced(span: Span, spaced: list[str], words: int, dimension: int) -> None:
    """The extra numbers of a line that is too long become part of its word, as in `Web 2.0`."""
    doubtful = [word for word in spaced if _FRACTION.fullmatch(word.rpartition(" ")[2])]
    if doubtful and 2 * len(doubtful) >= words > 1:
        raise InputError(
            f"{span.name}: the line of {doubtful[0].split()[0]!r}, like most, has more than the "
            f"{dimension} numbers of the header or the shortest line; correct that line"
        )
    if doubtful:
        console.warn(
            f"{span.name}: where a line has over {dimension} numbers, the first are read as part "
            f"of its word; found {len(doubtful):,}, such as {doubtful[0][:40]!r}"
        )


def _numbers_in(line: str) -> int:
    """Counts the numbers at the end of a line, after its first cell."""
    cells = reversed(line.encode().split()[1:])
    return sum(1 for _ in itertools.takewhile(lambda x: number_in(x.decode()) is not None, cells))


def _miscounted(span: Span, count: int, dimension: int) -> InputError:
    return InputError(
        f"{span.name} does not hold the {count:,} vectors of {dimension:,} that its first line "
        "promises; it is cut off or damaged, so copy it again"
    )
