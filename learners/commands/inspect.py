"""Describes a model file for `chares inspect`."""

import json
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Final, TypedDict

from chares import InputError
from chares.learners.data import model_file
from chares.learners.metrics.classification import printable

_ROLES: Final = "upstream", "partners", "parts"
_WIDEST = 160


class _ArrayDescription(TypedDict):
    type: str
    shape: list[int]


class _Contents(TypedDict):
    kind: str
    fields: dict[str, object]
    arrays: dict[str, _ArrayDescription]
    upstream: list["_Contents"]
    partners: list["_Contents"]
    parts: list["_Contents"]


class ModelDescription(_Contents):
    model: str
    bytes: int


def describe(path: Path) -> ModelDescription:
    if not (path.is_file() and model_file.is_model(path)):
        raise InputError(
            f"{path} is not in chares' own model format, which is all that inspect reads; the "
            "commands linear, word2vec and node2vec write the formats of the programs they follow"
        )
    stored = model_file.read(path)
    return {"model": str(path), "bytes": path.stat().st_size, **_contents(stored)}


def lines(figures: ModelDescription) -> Iterator[str]:
    yield f"model       {figures['model']}"
    yield f"size        {figures['bytes']:,} bytes, and its checksum matches"
    yield f"kind        {figures['kind']}"
    if provenance := figures["fields"].get(model_file.PROVENANCE):
        yield from _provenance(provenance)
    yield from _listing(figures)


def _provenance(recorded: object) -> Iterator[str]:
    """The file may be anyone's, so its text is escaped and its structure is not relied on."""
    if not isinstance(recorded, dict):
        return
    for title, value in recorded.items():
        if isinstance(value, dict):
            joint = "=" if title == "settings" else " "
            value = ", ".join(f"{name}{joint}{each}" for name, each in value.items())
        if value is not None:
            yield printable(f"{title:<12}{value}")


def _contents(stored: model_file.StoredModel) -> _Contents:
    arrays: dict[str, _ArrayDescription] = {
        name: {"type": str(array.dtype), "shape": list(array.shape)}
        for name, array in sorted(stored.arrays.items())
        if name.partition("/")[0] not in _ROLES
    }
    return {
        "kind": stored.kind,
        "fields": {name: value for name, value in stored.fields.items() if name not in _ROLES},
        "arrays": arrays,
        "upstream": list(map(_contents, stored.held("upstream"))),
        "partners": list(map(_contents, stored.held("partners"))),
        "parts": list(map(_contents, stored.held("parts"))),
    }


def _listing(figures: _Contents) -> Iterator[str]:
    for name, value in figures["fields"].items():
        if name == model_file.PROVENANCE:
            continue
        text = json.dumps(value, ensure_ascii=False)
        if len(text) > _WIDEST:
            text = text[:_WIDEST] + "…"
            if isinstance(value, list):
                text += f" ({len(value):,} in all)"
        yield f"  {name} = {text}"
    for name, array in figures["arrays"].items():
        yield f"  {name} = <{array['type']} array of shape {tuple(array['shape'])}>"
    for role in _ROLES:
        for number, inner in enumerate(figures[role]):
            yield f"  {role} {number}: {inner['kind']}"
            yield from (textwrap.indent(line, "  ") for line in _listing(inner))
