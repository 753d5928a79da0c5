"""Turns values into msgpack and raw arrays, and back. Nothing is pickled.

| Module | Handles |
|---|---|
| `wire` | The encoding itself, with containers, arrays, dataclasses and proxies |
| `sharing` | Objects that a value holds twice, as a chare's state may |
| `value_types`, `standard`, `libraries` | The types that have a codec of their own |
| `instances` | Instances of the program's classes, and of those that it registers |
| `functions` | Functions and classes, which travel by name |
| `refusals` | The error for a value that cannot be sent |
| `own_code` | Which classes and functions a checkpoint may name |
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from chares.runtime.codec import sharing, wire
from chares.runtime.codec.refusals import encode_or_explain
from chares.runtime.codec.wire import (
    ATOMS as ATOMS,
    Handle as Handle,
    Payload as Payload,
    Tag as Tag,
    UnsendableError as UnsendableError,
)


def encode(
    value: object, *, copy: bool = True, export_future: sharing.ExportFuture | None = None
) -> Payload:
    """Encodes a message. Without `copy`, the buffers are views that its owner can still change."""

    def attempt(part: object) -> Payload:
        try:
            return wire.pack(part, copy, export_future=export_future)
        except wire.NeedsSharing:
            return sharing.encode_message(part, copy, export_future)

    return encode_or_explain(value, attempt)


def decode(
    payload: Payload, *, shared: bool = False, import_future: Callable[[Any], object] = tuple
) -> Any:
    """Decodes a trusted payload. Unless it is `shared`, the value takes over its buffers."""
    references = None

    def find_builder(code: int, _: bytes) -> wire.TagBuilder:
        nonlocal references
        if code in wire.BUILDERS:
            return wire.BUILDERS[code]
        if code == Tag.ARRAY:
            return wire.TagBuilder(partial(wire.build_array, payload, shared))
        if code == Tag.FUTURE:
            return wire.TagBuilder(import_future)
        references = references or sharing.SharedObjects()
        return wire.TagBuilder(references.builders[code])

    return wire.unpack(payload.data, find_builder)
