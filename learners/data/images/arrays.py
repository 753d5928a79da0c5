"""Reads files that hold one array: IDX, NumPy's .npy, and the binary matrices of NORB."""

import io
import math
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from chares import InputError, refresh
from chares.learners.data.source import open_binary
from chares.learners.data.store import Array

_HEAD_BYTES, _MOST_AXES = 1 << 14, 8
_NPY = b"\x93NUMPY"
_IDX = {
    bytes([0, 0, code]): kind
    for code, kind in {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}.items()
}
_NORB = {
    struct.pack("<I", 0x1E3D4C50 + code): kind
    for code, kind in {1: "<f4", 3: "<f8", 4: "<i4", 5: "u1", 6: "<i2"}.items()
}
_SAVE = "save each array by itself with numpy.save"
_FOREIGN = {
    (b"PK\3\4",): f"a zip or .npz archive; {_SAVE}",
    (b"MATLAB ",): f"a MATLAB file; load it with scipy.io.loadmat, and {_SAVE}",
    (b"\x89HDF",): f"an HDF5 file; load it with h5py, and {_SAVE}",
    (b"PAR1\x15",): f"a Parquet file; load it with pandas, and {_SAVE}",
    (b"\x80\2", b"\x80\3", b"\x80\4", b"\x80\5"): f"a pickle, which is never loaded; {_SAVE}",
    (b"RL=\x1e",): f"a packed NORB matrix; unpack it, and {_SAVE}",
}


@dataclass(frozen=True)
class ArrayFile:
    """Says where an array lies in a file. Messages call the file `name`."""

    name: str
    path: str
    offset: int
    kind: str
    shape: tuple[int, ...]
    order: Literal["C", "F"]

    def mapped(self) -> Array:
        path = refresh(self.path)
        return np.asarray(np.memmap(path, self.kind, "r", self.offset, self.shape, self.order))

    def place(self, image: int) -> str:
        return f"{self.name}, image {image}"


def first_bytes(path: Path) -> bytes:
    with open_binary(path) as file:
        return file.read(_HEAD_BYTES)


def read_array_header(name: str, path: Path) -> ArrayFile | None:
    """Reads the header of an array's file, or returns None if the format is not one for arrays."""
    if not (head := first_bytes(path)):
        raise InputError(f"{name} is empty")
    for magic, reason in _FOREIGN.items():
        if head.startswith(magic):
            raise InputError(f"{name} is {reason}")
    if not (head.startswith(_NPY) or head[:3] in _IDX or head[:4] in _NORB):
        return None
    try:
        offset, kind, shape, by_columns = _header(head)
    except Exception:  # NumPy's parser raises many kinds of error.
        raise InputError(f"{name}: the header is cut off or damaged; copy the file again") from None
    if kind.kind not in "buifSU" or not kind.itemsize:
        held = "Python objects, which are never unpickled" if kind.hasobject else f"{kind} values"
        raise InputError(f"{name} holds {held}; save it with astype(float) or astype(str)")
    if not 0 < len(shape) <= _MOST_AXES or min(shape) <= 0:
        raise InputError(f"{name} has no examples: its array has the shape {shape[:_MOST_AXES]}")
    expected, found = math.prod(shape) * kind.itemsize, path.stat().st_size - offset
    if found != expected:
        fault = "is cut off" if found < expected else "holds more than one array, or is damaged"
        raise InputError(
            f"{name} {fault}: the shape {shape} in its header takes {expected:,} bytes, and "
            f"{found:,} follow; copy or save it again"
        )
    return ArrayFile(name, str(path), offset, kind.str, shape, "F" if by_columns else "C")


def _header(head: bytes) -> tuple[int, np.dtype[np.generic], tuple[int, ...], bool]:
    """Returns the values' offset, dtype and shape, and whether they are in Fortran order."""
    if head[:3] in _IDX:
        shape = struct.unpack_from(f">{head[3]}I", head, 4)
        return 4 + 4 * len(shape), np.dtype(_IDX[head[:3]]), shape, False
    if head[:4] in _NORB:
        (axes,) = struct.unpack_from("<I", head, 4)
        sizes = struct.unpack_from(f"<{max(axes, 3)}i", head, 8)  # Even a vector has three.
        return 8 + 4 * len(sizes), np.dtype(_NORB[head[:4]]), sizes[:axes], False
    file, npy = io.BytesIO(head), np.lib.format
    read = npy.read_array_header_1_0 if npy.read_magic(file)[0] == 1 else npy.read_array_header_2_0
    shape, by_columns, kind = read(file)
    return file.tell(), kind, shape, by_columns
