"""A span is a range of bytes in a text file, which can be cut up and read as lines.

A line ends with LF, CRLF or CR, here and in the C parsers.
"""

import contextlib
import dataclasses
import io
import itertools
import os
import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import NamedTuple

from chares import InputError, refresh

LONGEST_LINE = 1 << 27
_LINES_BYTES, _SEARCH_BYTES = 1 << 18, 1 << 14
_OVERLAP_BYTES = 64  # Consecutive reads of a search overlap by this much.
DECODING_ADVICE = (
    'if only a few characters are broken, pass errors="replace"; if all of it is in another '
    'encoding, name that, such as encoding="cp1252" (Excel\'s CSV) or "utf-16" (its Unicode Text); '
    "a command takes --errors and --encoding"
)
_INNER_BOM = re.compile(rb"(?<![^\r\n])" + BOM_UTF8)
_refreshed = ContextVar[set[str] | None]("refreshed", default=None)


@contextlib.contextmanager
def reading_many() -> Iterator[None]:
    """In this block each folder is refreshed only once, which costs more than a small file does."""
    token = _refreshed.set(set())
    try:
        yield
    finally:
        _refreshed.reset(token)


class RecordKind(NamedTuple):
    """A kind of record, such as a line, that is never split. Each ends at a match of `edge`."""

    name: str
    edge: re.Pattern[bytes]
    longest: int
    advice: str


LINE = RecordKind("a line", re.compile(rb"\n|\r\n?"), LONGEST_LINE, "break it into shorter ones")


@dataclass(frozen=True)
class Span:
    """A range of bytes in a UTF-8 file. Messages call the file `name`."""

    name: str
    path: str
    start: int
    stop: int

    @property
    def size(self) -> int:
        return self.stop - self.start

    def read(self, most: int | None = None) -> bytes:
        seen, folder = _refreshed.get(), os.path.dirname(self.path)
        if seen is None or folder not in seen:
            refresh(self.path)
        if seen is not None:
            seen.add(folder)
        with open(self.path, "rb") as file:
            file.seek(self.start)
            return file.read(min(self.stop - self.start, most or self.stop))

    def checked(self) -> bytes:
        """Returns the bytes, after checking that they are UTF-8 text."""
        data = self.read()
        if not data.isascii():
            try:
                has_marks = "\ufeff" in data.decode()
            except UnicodeDecodeError as error:
                raise decoding_error(self.name, self._lines_before(), error) from None
            # Files that were joined with `cat` keep their byte-order marks.
            data = _INNER_BOM.sub(b"", data) if has_marks else data
        if (zero := data.find(b"\0")) >= 0:
            raise InputError(
                f"{self.place(count_line_ends(data[:zero]))}: found a zero byte; if this is text, "
                'save it as UTF-8 or name its encoding, such as encoding="utf-16-le"'
            )
        return data

    def text_lines(self) -> list[str]:
        """Returns every line of what `checked` does, as text and without its end."""
        # Most lines are ASCII even where the whole is not, and those decode much more quickly.
        with contextlib.suppress(UnicodeDecodeError):
            if b"\0" not in (data := self.read()):
                lines = [line.decode().removesuffix("\n") for line in lines_in(data)]
                if not any("\ufeff" in line for line in lines):
                    return lines
        return [line.decode() for line in self.checked().splitlines()]

    def lines(self) -> Iterator[tuple[int, bytes]]:
        """Yields each line that is not blank, after the number that `place` takes."""
        first = 0
        for piece in self.cut(_LINES_BYTES):
            lines = piece.checked().splitlines()
            yield from itertools.compress(enumerate(lines, first), map(bytes.strip, lines))
            first += len(lines)

    def all_lines(self) -> Iterator[tuple[int, bytes]]:
        """Yields every line, blank or not, after the number that `place` takes."""
        pieces = (piece.checked().splitlines() for piece in self.cut(_LINES_BYTES))
        return enumerate(itertools.chain.from_iterable(pieces))

    def without_blank_end(self) -> "Span":
        """Returns the span without the blank lines at its end."""
        stop = self.stop
        while stop > self.start:
            tail = dataclasses.replace(self, start=max(self.start, stop - _SEARCH_BYTES), stop=stop)
            stop = tail.start + len(tail.read().rstrip(b" \r\n"))
            if stop > tail.start:
                stop = self.find(LINE.edge, stop, self.stop) or self.stop
                break
        return dataclasses.replace(self, stop=stop)

    def after(self, lines: int) -> "Span":
        pieces = (piece.read().splitlines(keepends=True) for piece in self.cut(_LINES_BYTES))
        skipped = sum(map(len, itertools.islice(itertools.chain.from_iterable(pieces), lines)))
        return dataclasses.replace(self, start=self.start + skipped)

    def place(self, line: int) -> str:
        """Describes a line for a message. Lines are counted from 0 within the span."""
        return self.describe_line(self._lines_before() + line + 1)

    def describe_line(self, number: int) -> str:
        """Describes a line that is counted from 1 within the whole file."""
        return f"{self.name}, line {number}"

    def cut(self, piece_bytes: int, unit: RecordKind = LINE) -> Iterator["Span"]:
        """Cuts the span into pieces of whole records, each of that size or a little more."""
        start = self.start
        while start < self.stop:
            least = start + piece_bytes
            stop = self.find(unit.edge, least, least + unit.longest)
            if stop is None and self.stop > least + unit.longest:
                raise InputError(
                    f"{dataclasses.replace(self, start=least).place(0)}: {unit.name} is past the "
                    f"limit of {unit.longest >> 20} MiB; {unit.advice}"
                )
            yield type(self)(self.name, self.path, start, stop or self.stop)
            start = stop or self.stop

    def cut_at(self, cuts: Iterable[int]) -> list["Span"]:
        return [type(self)(self.name, self.path, *ends) for ends in itertools.pairwise(cuts)]

    def find(self, pattern: re.Pattern[bytes], first: int, last: int) -> int | None:
        """Returns the end of the first match that starts between those offsets."""
        with open(self.path, "rb") as file:
            for at in range(first, min(last + 1, self.stop), _SEARCH_BYTES):
                file.seek(at)
                size = min(_SEARCH_BYTES + _OVERLAP_BYTES, self.stop - at)
                found = pattern.search(file.read(size))
                if found and found.start() < _SEARCH_BYTES:
                    return at + found.end()
        return None

    def _lines_before(self) -> int:
        """Counts the file's lines before the span. It is slow, and only messages need it."""
        count = 0
        with open(self.path, "rb") as file:
            for at in range(0, self.start, _LINES_BYTES):
                file.seek(at)
                size = min(_LINES_BYTES, self.start - at)
                chunk = file.read(size + 1)
                count += count_line_ends(chunk[:size]) - (chunk[size - 1 :] == b"\r\n")
        return count


@dataclass(frozen=True)
class JoinedSpans:
    """Spans of several small files, which are read as one piece. Lines are counted through them."""

    parts: list[Span]

    @reading_many()
    def read(self) -> bytes:
        return b"".join(_ended(part.read()) for part in self.parts)

    @reading_many()
    def checked(self) -> bytes:
        return b"".join(_ended(part.checked()) for part in self.parts)

    @reading_many()
    def text_lines(self) -> list[str]:
        return [line for part in self.parts for line in part.text_lines()]

    def lines(self) -> Iterator[tuple[int, bytes]]:
        return ((number, line) for number, line in self.all_lines() if line.strip())

    def all_lines(self) -> Iterator[tuple[int, bytes]]:
        return enumerate(self.checked().splitlines())

    def place(self, line: int) -> str:
        for part in self.parts[:-1]:
            if line < (count := len(part.read().splitlines())):
                return part.place(line)
            line -= count
        return self.parts[-1].place(line)


Lines = Span | JoinedSpans


def _ended(data: bytes) -> bytes:
    return data + b"\n" if data and not data.endswith(b"\n") else data


def lines_in(data: bytes) -> Iterable[bytes]:
    """Returns the lines, which may end with LF. A file finds long ones faster than `splitlines`."""
    return data.splitlines() if b"\r" in data else io.BytesIO(data)


def count_line_ends(data: bytes) -> int:
    feeds = data.count(b"\n")
    return feeds + data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else feeds


def decoding_error(name: str, lines_before: int, error: UnicodeError) -> InputError:
    # From Python 3.13 on, a missing byte order mark too is reported as a fault of the first byte.
    if not isinstance(error, UnicodeDecodeError) or "BOM" in error.reason:
        reason = getattr(error, "reason", error)
        return InputError(f"{name}, line {lines_before + 1}: {reason}; {DECODING_ADVICE}")
    before = error.object[: error.start].decode(error.encoding, "replace").encode()
    return InputError(
        f"{name}, line {lines_before + count_line_ends(before) + 1}: byte "
        f"0x{error.object[error.start]:02x} is not valid {error.encoding}; {DECODING_ADVICE}"
    )
