"""Recognises a file's type from its first bytes, and decompresses it if it is compressed."""

import io
import re
from collections.abc import Iterator
from typing import IO, Literal

from chares import InputError

HEAD_BYTES = 512
_READ_BYTES = 1 << 20
# Text shrinks about tenfold, so only a file that was made to fill a disk comes near this.
_MOST_RATIO, _ALWAYS_UNPACKED = 1000, 1 << 28

_COMPRESSIONS: dict[Literal["gz", "bz2", "xz", "zst"], bytes] = {
    "gz": rb"\x1f\x8b",
    "bz2": rb"BZh[1-9](1AY&SY|\x17rE8P)",
    "xz": rb"\xfd7zXZ",
    "zst": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",  # pzstd writes a skippable frame.
}
_OFFICE = rb"PK\x03\x04.*(Content_Types|_rels/|docProps/|xl/|opendocument)|\xd0\xcf\x11\xe0"
ARCHIVE = rb"PK\x03\x04|.{257}ustar(\0| {2}\0)"
PARQUET = rb"PAR1\x15"
_NOT_TEXT = {
    _OFFICE: "a workbook or another office document; save it as plain text, or use read.table",
    ARCHIVE: "an archive; unpack it, and name the file inside",
    PARQUET: "a Parquet file; use read.parquet, or give a command the file's path and not a pipe",
    rb"%PDF-\d": "a PDF file; save its text",
    rb"\x93NUMPY": "a NumPy array; load it with numpy.load, and pass its contents",
    rb"\xba\x16\x4f\x2f": ("a fastText model; Vectors.load reads its word vectors"),
    rb"mmap lm http://kheafield": "a binary KenLM model; use the ARPA file that it was built from",
    rb"SRILM_BINARY_NGRAM": "a binary SRILM model; write it as ARPA, with ngram -write-lm",
    rb"SQLite format 3\0": "an SQLite database; load a table with pandas, and pass the DataFrame",
    rb"ARROW1\0\0": "an Arrow or Feather file; load it with pandas, and pass the DataFrame",
    rb"\x89HDF\r\n": "an HDF5 file; load it with h5py or pandas, and pass its contents",
    rb"\x04\x22\x4d\x18|7z\xbc\xaf\x27\x1c|Rar!\x1a\x07": (
        "compressed with LZ4, 7-Zip or RAR; unpack it, or use gzip, bzip2, xz or Zstandard"
    ),
    rb"\x80[\x02-\x05]": "a pickle, which is never loaded; save its contents as text",
}


class CorruptFileError(Exception):
    """A compressed file is cut off or corrupt. The caller adds the line that it had reached."""


def check_is_text(name: str, head: bytes) -> None:
    for magic, reason in _NOT_TEXT.items():
        if re.match(magic, head, re.DOTALL):
            raise InputError(f"{name} is not text, but {reason}")


def is_workbook(head: bytes) -> bool:
    """Returns whether a file starts as a workbook does. So do other office documents."""
    return bool(re.match(_OFFICE, head[:HEAD_BYTES], re.DOTALL))


def is_named_as_parquet(path: str) -> bool:
    return path.lower().rstrip("/").endswith((".parquet", ".parq", ".pq"))


def compression_of(file: io.BufferedReader) -> Literal["gz", "bz2", "xz", "zst"] | None:
    """Detects compression from the contents, since a browser may decompress without renaming."""
    head = file.peek(HEAD_BYTES)
    return next((name for name, magic in _COMPRESSIONS.items() if re.match(magic, head)), None)


def decompressed(file: io.BufferedReader) -> IO[bytes]:
    if not (packing := compression_of(file)):
        return file
    from xopen import xopen

    return xopen(file, "rb", format=packing, threads=0)


def decompressed_chunks(name: str, file: io.BufferedReader) -> Iterator[bytes]:
    """Yields a file's decompressed contents in chunks."""
    size = 0
    with decompressed(file) as source:
        while True:
            try:
                chunk = source.read1(_READ_BYTES)  # type: ignore[attr-defined]
            except Exception as error:  # Each compression library has its own errors.
                raise CorruptFileError(
                    f"the file is cut off or damaged ({error}); copy or compress it again"
                ) from None
            if not chunk:
                return
            check_compression_ratio(name, file.tell(), size := size + len(chunk))
            yield chunk


def check_compression_ratio(name: str, packed: int, unpacked: int) -> None:
    if unpacked > max(_ALWAYS_UNPACKED, _MOST_RATIO * packed):
        raise InputError(
            f"{name} unpacks to over {_MOST_RATIO:,} times its size, which is past the limit; "
            "if you trust it, unpack it yourself"
        )
