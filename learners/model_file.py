"""The model file that every family shares: safetensors, with one JSON description.

It holds no time, path or host, so the same model is always the same bytes.
"""

import json
from collections.abc import Mapping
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

Arrays = Mapping[str, NDArray[Any]]


def write(path: Path, kind: str, fields: dict[str, Any], arrays: Arrays) -> None:
    packed = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    description = {"version": FORMAT_VERSION, "kind": kind, "fields": fields}
    description["checksum"] = _checksum(description, packed)
    # One entry, because safetensors writes several in a random order.
    metadata = {"chares": json.dumps(description, sort_keys=True)}
    with replacing(path) as draft:
        draft.write_bytes(safetensors.numpy.save(packed, metadata))


def read(path: Path, kind: str) -> tuple[dict[str, Any], Arrays]:
    opened(path).close()
    try:
        with safetensors.safe_open(path, "numpy") as file:
            description = json.loads(file.metadata()["chares"])
            is_newer = description["version"] > FORMAT_VERSION
            names = [] if is_newer else file.keys()
            arrays = {name: file.get_tensor(name) for name in names}
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError, RecursionError):
        raise InputError(f"{path} is not a chares model, or is cut short") from None
    if is_newer:
        raise InputError(
            f"{path} has model format {description['version']}, and this release reads up to "
            f"{FORMAT_VERSION}; upgrade chares"
        )
    if description.pop("checksum", None) != _checksum(description, arrays):
        raise damaged(path, "its checksum does not match")
    if description["kind"] != kind:
        raise InputError(f"{path} holds a {description['kind']}, not a {kind}")
    return description["fields"], arrays


def damaged(path: Path, reason: str) -> InputError:
    return InputError(f"the model {path} is damaged ({reason}); copy or train it again")


def _checksum(description: dict[str, Any], arrays: Arrays) -> str:
    digest = xxhash.xxh3_64(json.dumps(description, sort_keys=True).encode())
    for name in sorted(arrays):
        digest.update(arrays[name].reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
