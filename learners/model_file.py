"""The model file that every family shares: safetensors, with one JSON description.

It holds no time, path or host, so the same model is always the same bytes.
"""

import json
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import xxhash
from numpy.typing import NDArray

from chares import InputError
from chares.learners.data.source import opened
from chares.learners.data.store import replacing

FORMAT_VERSION = 1
_TYPES = {"F32": "<f4", "I64": "<i8", "U8": "u1"}

Arrays = Mapping[str, NDArray[Any]]


@dataclass(frozen=True)
class Stored:
    """A model as its file holds it, with any models inside it."""

    kind: str
    fields: dict[str, Any]
    arrays: Arrays
    path: Path = Path()

    def holding(self, role: str, others: Iterable["Stored"]) -> "Stored":
        fields, arrays = {**self.fields, role: []}, dict(self.arrays)
        for number, other in enumerate(others):
            fields[role].append({"kind": other.kind, "fields": other.fields})
            arrays |= {f"{role}/{number}/{name}": array for name, array in other.arrays.items()}
        return Stored(self.kind, fields, arrays, self.path)

    def held(self, role: str) -> list["Stored"]:
        found = []
        for number, entry in enumerate(self.fields.get(role, [])):
            prefix = f"{role}/{number}/"
            own = {
                x.removeprefix(prefix): y for x, y in self.arrays.items() if x.startswith(prefix)
            }
            found.append(Stored(entry["kind"], entry["fields"], own, self.path))
        return found

    def parts(self, kind: str, *names: str) -> list[Any]:
        """These fields and arrays, once it is known to be of that kind."""
        if self.kind != kind:
            raise InputError(f"{self.path} holds a {self.kind}, not a {kind}")
        both = {**self.fields, **self.arrays}
        if missing := [name for name in names if name not in both]:
            raise damaged(self.path, f"it has no {missing[0]}")
        return [both[name] for name in names]

    def check(self, is_sound: object) -> None:
        """The kernels trust their arguments, and a checksum shows only that nothing has changed."""
        if not is_sound:
            raise damaged(self.path, "its arrays do not fit together")

    def checksum(self) -> str:
        return _checksum(self.fields, {x: np.ascontiguousarray(y) for x, y in self.arrays.items()})

    def save(self, path: Path) -> None:
        write(path, self.kind, self.fields, self.arrays)


def write(path: Path, kind: str, fields: dict[str, Any], arrays: Arrays) -> None:
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder; name the model's file")
    path.parent.mkdir(parents=True, exist_ok=True)
    packed = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    description = {"version": FORMAT_VERSION, "kind": kind, "fields": fields}
    description["checksum"] = _checksum(description, packed)
    # One entry, because safetensors writes several in a random order.
    metadata = {"chares": json.dumps(description, sort_keys=True)}
    with replacing(path) as draft:
        draft.touch()
        usual = draft.stat().st_mode
        try:
            safetensors.numpy.save_file(packed, draft, metadata)
        except safetensors.SafetensorError as error:  # it gives an OSError only as text
            number = re.search(r"os error (\d+)", str(error))
            if number is None:
                raise
            raise OSError(int(number[1]), os.strerror(int(number[1])), str(path)) from None
        draft.chmod(usual)  # it makes a file that only its owner can read


def is_model(path: Path) -> bool:
    """Whether a file starts as ours do: with the length of a JSON object."""
    with opened(path) as file:
        return file.read(9)[4:] == b"\0\0\0\0{"


def read(path: Path, mapped: bool = False) -> Stored:
    """Arrays that are `mapped` are read only when used, and so their checksum is not checked."""
    opened(path).close()
    try:
        with safetensors.safe_open(path, "numpy") as file:
            description = json.loads(file.metadata()["chares"])
            is_newer = description["version"] > FORMAT_VERSION
            names = [] if is_newer else file.keys()
            arrays = _map(path, names) if mapped else {n: file.get_tensor(n) for n in names}
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError, RecursionError):
        raise InputError(f"{path} is not a chares model, or is cut short") from None
    if is_newer:
        raise InputError(
            f"{path} has model format {description['version']}, and this release reads up to "
            f"{FORMAT_VERSION}; upgrade chares"
        )
    if not mapped and description.pop("checksum", None) != _checksum(description, arrays):
        raise damaged(path, "its checksum does not match")
    return Stored(description["kind"], description["fields"], arrays, path)


def damaged(path: Path, reason: str) -> InputError:
    return InputError(f"the model {path} is damaged ({reason}); copy or train it again")


def _map(path: Path, names: list[str]) -> dict[str, NDArray[Any]]:
    """safetensors has checked the header, but gives NumPy only copies."""
    contents = np.asarray(np.memmap(path, mode="r"))
    start = 8 + int.from_bytes(contents[:8].tobytes(), "little")
    header, body = json.loads(contents[8:start].tobytes()), contents[start:]
    return {
        name: body[slice(*entry["data_offsets"])]
        .view(_TYPES[entry["dtype"]])
        .reshape(entry["shape"])
        for name, entry in header.items()
        if name in names
    }


def _checksum(description: dict[str, Any], arrays: Arrays) -> str:
    digest = xxhash.xxh3_64(json.dumps(description, sort_keys=True).encode())
    for name in sorted(arrays):
        digest.update(arrays[name].reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
