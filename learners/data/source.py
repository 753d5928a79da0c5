"""The interface that every reader implements, and the code that finds and opens files.

Rank 0 decides a file's layout once, and cuts it into pieces by size alone. Any rank can then read
any piece. Input that cannot be read at an offset (a pipe, a compressed file, another encoding) is
first copied as plain UTF-8 to the spool, which is the job's folder for such copies.
"""

import codecs
import dataclasses
import glob
import io
import os
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar

import xxhash

from chares import InputError, refresh, remove_tree
from chares.learners import console
from chares.learners.data import file_types
from chares.learners.data.row import Example
from chares.learners.data.span import (
    LINE,
    JoinedSpans,
    Lines,
    RecordKind,
    Span,
    count_line_ends,
    decoding_error,
    reading_many,
)
from chares.learners.data.store import DRAFT, openable, read_json, replacing, write_json
from chares.learners.fingerprints.digests import file_digest, file_stamp
from chares.native.arrays import Longs

if TYPE_CHECKING:  # Code that only passes pieces back to their source need not name their type.
    import typing_extensions

    PieceT = typing_extensions.TypeVar("PieceT", default=Any)
else:
    PieceT = TypeVar("PieceT")

T = TypeVar("T")

_DIGEST_BYTES = 1 << 28
_CACHED = ".kept"
_SPOOLED = re.compile(rf"[0-9a-f]{{16}}(\.kept)?|\.chares-temp-.+|{DRAFT.pattern}")
_COMPRESSED_SUFFIXES = (".gz", ".tgz", ".bz2", ".xz", ".zst", ".zip")
# Python's other handlers only encode, or give halves of characters that UTF-8 cannot hold.
ERROR_HANDLERS = "strict", "replace", "ignore", "backslashreplace"

# An input is cut into enough pieces for the ranks to share, each of which is quick to extract.
_PIECES, _SMALLEST_PIECE, _LARGEST_PIECE = 32, 1 << 17, 1 << 23


class Input(ABC):
    """The base class of what the readers return. Creating one reads no data."""

    @abstractmethod
    def size(self) -> int:
        """Estimates the input's size in bytes without reading it. A pipe's size is 0."""

    @abstractmethod
    def fingerprint(self, spool: Path) -> str:
        """Returns a digest of the contents and of the options with which they are read."""

    def files(self) -> list[Path]:
        """Lists the files that are read, with globs and folders expanded."""
        return []

    def beside(self, folder: Path) -> Self:
        """Returns a copy that looks for a relative path in the spec's folder first."""
        return self

    def encoded(self, encoding: str | None, errors: str | None = None) -> Self:
        """Returns a copy with that encoding and that error handler, where they are given."""
        return self

    def definition(self) -> str:
        """Describes the input without reading a file, in the same way in every process."""
        return repr(self)

    def can_be_reread(self) -> bool:
        """Returns whether a restarted job can read it again. The supervisor replays stdin."""
        return True


class Source(Input, Generic[PieceT]):
    """An input that holds examples, and that is cut into pieces for the ranks to read."""

    has_images: ClassVar[bool] = False
    is_raw_text: ClassVar[bool] = False  # If so, its sentences are cut from texts with spans.

    @abstractmethod
    def split(self, spool: Path) -> list[PieceT]:
        """Cuts the input into sendable pieces, which hold every example once and in order."""

    @abstractmethod
    def examples(self, piece: PieceT) -> Iterator[tuple[int, Example]]:
        """Yields a piece's examples, each after a position that `place` can describe."""

    @abstractmethod
    def place(self, piece: PieceT, position: int) -> str:
        """Describes an example's position for a message, as in `train.tsv, line 812`."""

    @abstractmethod
    def at(self, path: str) -> "Source":
        """Returns a source in the same format, for a path that the user has typed."""

    def values(self, piece: PieceT) -> Iterator[tuple[int, Example]]:
        """Yields a piece's items as `examples` does, but also those that are not rows."""
        return self.examples(piece)

    def groups(self, piece: PieceT) -> Longs | None:
        """Returns each example's group, if the format has groups that must share a fold."""
        return None

    def for_prediction(self) -> "Source":
        """Returns a copy that yields an example for every row, since prediction answers each."""
        return self


@dataclass(frozen=True)
class PathSource(Input):
    path: str
    encoding: str | None = None
    folder: Path | None = None
    errors: str | None = dataclasses.field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise InputError(f"{self.path}: there is no encoding {self.encoding!r}") from None
        if self.errors not in (None, *ERROR_HANDLERS):
            handlers = ", ".join(map(repr, ERROR_HANDLERS))
            raise InputError(f"{self.path}: errors= is one of {handlers}, not {self.errors!r}")

    def __str__(self) -> str:
        return "standard input" if self.path == "-" else self.path

    def beside(self, folder: Path) -> Self:
        return dataclasses.replace(self, folder=self.folder or folder)

    def at(self, path: str) -> Self:
        return dataclasses.replace(self, path=path, folder=None)

    def encoded(self, encoding: str | None, errors: str | None = None) -> Self:
        encoding, errors = encoding or self.encoding, errors or self.errors
        return dataclasses.replace(self, encoding=encoding, errors=errors)

    def candidates(self) -> list[Path]:
        """Lists where the file may be: beside the spec, or else in the working directory."""
        path = Path(self.path).expanduser()
        places = dict.fromkeys([(self.folder or Path.cwd()) / path, path.absolute()])
        return list(map(refresh, places))

    def exists(self, path: Path) -> bool:
        """Returns whether a path exists. It raises if a folder on the way cannot be opened."""
        try:
            path.stat()
        except PermissionError as error:
            raise InputError(f"{path}: {error.strerror}; make its folders readable") from None
        except (OSError, ValueError):
            return False
        return True

    def not_found(self, what: str) -> InputError:
        tried = " or ".join(map(str, self.candidates()))
        hint = "" if tried == self.path else f" (looked for {tried})"
        return InputError(f"{self.path}: no such {what}{hint}")

    def options(self) -> str:
        """Describes the options for the fingerprint. A keyword-only field counts only when it is
        set, so that adding one leaves caches and checkpoints valid."""
        options = []
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if field.kw_only and value != field.default:
                options.append(f"{field.name}={value!r}")
            elif not field.kw_only and field.name not in ("path", "folder"):
                options.append(value)
        return repr([type(self).__name__, options])


@dataclass(frozen=True)
class GlobMatches:
    files: dict[str, Path]  # They are in order, under the names that the pattern gives them.
    folders: list[str]  # The pattern matches these, but does not look into them.


@dataclass(frozen=True)
class TextSource(PathSource):
    """An input that is a text file or a glob of them. Each may be compressed, or a pipe."""

    def size(self) -> int:
        return sum(unpacked_size(path) for path in self.paths().values())

    def files(self) -> list[Path]:
        return list(self.paths().values())

    def can_be_reread(self) -> bool:
        return all(map(can_be_reread, self.paths().values()))

    def fingerprint(self, spool: Path) -> str:
        files = [_part_digests(seekable_copy(path, spool), spool) for path in self.paths().values()]
        return xxhash.xxh3_64_hexdigest(repr([self.options(), files]).encode())

    def spans(self, spool: Path) -> list[Span]:
        """Returns one span of plain UTF-8 for each whole file."""
        paths = self._paths_to_read().items()
        return [self.span_of(name, seekable_copy(path, spool), spool) for name, path in paths]

    def span_of(self, name: str, path: Path, spool: Path) -> Span:
        plain = _decoded_copy(name, path, spool, self.encoding or "utf-8", self.errors or "strict")
        with open_binary(plain) as file:
            file_types.check_is_text(name, head := file.read(file_types.HEAD_BYTES))
        start = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
        return Span(name, str(plain), start, plain.stat().st_size)

    @reading_many()
    def pieces(self, spool: Path, unit: RecordKind = LINE, *, trimmed: bool = False) -> list[Span]:
        """Cuts the files into pieces. If `trimmed`, it drops each file's final blank lines."""
        spans = [each.without_blank_end() if trimmed else each for each in self.spans(spool)]
        size = piece_size(spans)
        return [piece for span in spans for piece in span.cut(size, unit)]

    def line_pieces(self, spool: Path, *, trimmed: bool = False) -> list[Lines]:
        """Returns the `pieces`, with small files joined, since each piece has a cost of its own."""
        pieces = self.pieces(spool, trimmed=trimmed)
        limit = piece_bytes(sum(piece.size for piece in pieces))
        runs = packed_runs(((piece, piece.size) for piece in pieces), limit)
        return [JoinedSpans(run) if run[1:] else run[0] for run in runs]

    def lines(self, spool: Path) -> Iterator[tuple[Span, int, bytes]]:
        """Yields each line that is not blank, after its file and its number in that file."""
        return ((span, number, line) for span in self.spans(spool) for number, line in span.lines())

    def whole(self, spool: Path, what: str) -> Span:
        """Returns the only file, for a format whose files cannot be concatenated."""
        span, *others = self.spans(spool)
        if others:
            raise InputError(f"{self} matches {len(others) + 1} files; name the one with {what}")
        return span

    def binaries(self, spool: Path) -> dict[str, Path]:
        """Maps each file's name to a path where it is decompressed, but not decoded."""
        paths = self._paths_to_read().items()
        return {
            name: _decoded_copy(name, seekable_copy(path, spool), spool) for name, path in paths
        }

    def paths(self) -> dict[str, Path]:
        return self._matches().files

    def _paths_to_read(self) -> dict[str, Path]:
        matches = self._matches()
        console.note_skipped(self, matches.folders, "folder", "folders")
        return matches.files

    def _matches(self) -> GlobMatches:
        if self.path == "-":
            return GlobMatches({"standard input": Path("/dev/stdin")}, [])
        for path in filter(self.exists, self.candidates()):
            if path.is_dir():
                raise InputError(
                    f"{self.path} is a folder; name a file, a glob such as {self.path}/*, "
                    "or use read.folders"
                )
            return GlobMatches({self.path: path}, [])
        for root in (self.folder or Path.cwd(), Path.cwd()):
            if (matches := expand_glob(os.path.expanduser(self.path), root)).files:
                return matches
        raise self.not_found("file")


def piece_bytes(total_bytes: int) -> int:
    return min(max(total_bytes // _PIECES, _SMALLEST_PIECE), _LARGEST_PIECE)


def piece_size(spans: list[Span]) -> int:
    return piece_bytes(sum(span.stop for span in spans))


def packed_runs(sized: Iterable[tuple[T, int]], limit: int) -> list[list[T]]:
    """Groups consecutive items, each given with its size, into runs that stay within the limit."""
    runs: list[list[T]] = []
    filled = 0
    for item, size in sized:
        if not runs or filled + size > limit:
            runs.append([])
            filled = 0
        runs[-1].append(item)
        filled += size
    return runs


def can_be_reread(path: Path) -> bool:
    return path.is_file() or path.is_dir() or path == Path("/dev/stdin")


def is_pipe(path: Path) -> bool:
    """Returns whether a path is a pipe or a descriptor, which other ranks could not open."""
    return not path.is_file() or f"{path}/".startswith(("/dev/stdin/", "/dev/fd/"))


def unpacked_size(path: Path) -> int:
    """Guesses a file's decompressed size, well enough to tell a small input from a large one."""
    return path.stat().st_size * (4 if path.suffix in _COMPRESSED_SUFFIXES else 1)


def open_binary(path: Path) -> io.BufferedReader:
    try:
        return open(openable(path, os.R_OK), "rb")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def spool_path(spool: Path, *identity: object) -> Path:
    spool.mkdir(parents=True, exist_ok=True)
    return spool / xxhash.xxh3_64_hexdigest(ascii(identity).encode())


def clear_spool(spool: Path, wholly: bool = False) -> None:
    """Deletes what readers have put in the spool, and nothing of the user's. Unless `wholly` is
    set, copies and digests of whole files stay, so that a restart need not make them again."""
    for each in spool.glob("*"):
        if not _SPOOLED.fullmatch(each.name) or each.is_symlink():
            continue
        if each.is_dir():
            remove_tree(each)
        elif wholly or each.suffix != _CACHED:
            each.unlink()


def seekable_copy(path: Path, spool: Path) -> Path:
    if not is_pipe(path):
        return path
    copy = spool_path(spool, path)
    if not copy.exists():  # A pipe can be read only once.
        with open_binary(path) as pipe, copy.open("wb") as file:
            shutil.copyfileobj(pipe, file)
    return copy


def cached_path(spool: Path, path: Path, purpose: str) -> Path:
    return spool_path(spool, path, file_stamp(path), purpose).with_suffix(_CACHED)


def _part_digests(path: Path, spool: Path) -> list[str]:
    """Returns a digest of each part of a file. A large file's are saved as they are computed."""
    if (size := path.stat().st_size) <= _DIGEST_BYTES:
        return [file_digest(path)]
    record = cached_path(spool, path, "digests")
    digests: list[str] = read_json(record) or []
    for start in range(len(digests) * _DIGEST_BYTES, size, _DIGEST_BYTES):
        digests.append(file_digest(path, start, _DIGEST_BYTES))
        write_json(record, digests)
    return digests


def _decoded_copy(
    name: str, path: Path, spool: Path, encoding: str | None = None, errors: str = "strict"
) -> Path:
    """Returns the path of the file's decompressed contents. Given an `encoding`, they are UTF-8."""
    is_utf8 = codecs.lookup(encoding or "utf-8").name in ("utf-8", "utf-8-sig")
    recode = not is_utf8 or errors != "strict"
    decoder, lines = codecs.getincrementaldecoder(encoding or "utf-8")(errors), 0
    with open_binary(path) as source:
        if not recode and not file_types.compression_of(source):
            return path
        purpose = f"plain {(encoding, errors) if recode else False}"
        if (copy := cached_path(spool, path, purpose)).exists():
            return copy
        with replacing(copy) as draft, draft.open("wb") as file:
            try:
                for chunk in file_types.decompressed_chunks(name, source):
                    if recode and not file.tell():
                        file_types.check_is_text(name, chunk[: file_types.HEAD_BYTES])
                        if not is_utf8 and chunk.startswith(codecs.BOM_UTF8):
                            raise InputError(
                                f"{name} is marked as UTF-8, and is to be read as {encoding}; "
                                'pass encoding="utf-8", or to a command --encoding utf-8'
                            )
                    file.write(plain := decoder.decode(chunk).encode() if recode else chunk)
                    lines += count_line_ends(plain) if encoding else 0
                file.write(decoder.decode(b"", final=True).encode())
            except UnicodeError as error:
                raise decoding_error(name, lines, error) from None
            except file_types.CorruptFileError as error:
                where = f"{name}, line {lines + 1}" if encoding else name
                raise InputError(f"{where}: {error}") from None
    return copy


def expand_glob(pattern: str, root: Path) -> GlobMatches:
    _check_folders(pattern, root)
    files, folders = {}, []
    for name in sorted(glob.glob(pattern, root_dir=root, recursive=True)):
        if os.path.isfile(path := root / name):
            files[name] = path
        elif os.path.isdir(path):
            folders.append(name)
        else:
            raise InputError(f"{name} is a broken link, or not a file; remove it")
    return GlobMatches(files, [] if "**" in pattern else folders)


def _check_folders(pattern: str, root: Path) -> None:
    """Raises for an unreadable folder, which Python's glob would treat as empty."""
    parts = pattern.split("/")
    for size in range(1, len(parts) + 1 if parts[-1] == "**" else len(parts)):
        is_listed = size == len(parts) or glob.escape(parts[size]) != parts[size]
        for name in glob.glob("/".join(parts[:size]) + "/", root_dir=root, recursive=True):
            if not os.access(root / name, os.X_OK | (os.R_OK if is_listed else 0)):
                raise InputError(
                    f"{name}: Permission denied; make it readable, or narrow the glob {pattern}"
                )
