"""What `chares inspect` says of a model file."""

import json
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from chares import InputError
from chares.learners.data import model_file
from chares.learners.metrics.classification import printable

_ROLES = "upstream", "partners", "parts"
_WIDEST = 160


def describe(path: Path) -> dict[str, Any]:
    if not (path.is_file() and model_file.is_model(path)):
        raise InputError(
            f"{path} is not in chares' own model format, which is all that inspect reads; the "
            "commands linear, word2vec and node2vec write the formats of the programs they follow"
        )
    stored = model_file.read(path)
    return {"model": str(path), "bytes": path.stat().st_size, **_contents(stored)}


def lines(figures: dict[str, Any]) -> Iterator[str]:
    yield f"model       {figures['model']}"
    yield f"size        {figures['bytes']:,} bytes, and its checksum matches"
    yield f"kind        {figures['kind']}"
    if provenance := figures["fields"].get(model_file.PROVENANCE):
        yield from _provenance(provenance)
    yield from _listing(figures)


def _provenance(recorded: object) -> Iterator[str]:
    """The file may be anyone's, so its text is escaped and its structure is not relied on."""
    for title, value in recorded.items() if isinstance(recorded, dict) else ():
        if isinstance(value, dict):
            joint = "=" if title == "settings" else " "
            value = ", ".join(f"{name}{joint}{each}" for name, each in value.items())
        if value is not None:
            yield printable(f"{title:<12}{value}")


def _contents(stored: model_file.StoredModel) -> dict[str, Any]:
    arrays = {
        name: {"type": str(array.dtype), "shape": list(array.shape)}
        for name, array in sorted(stored.arrays.items())
        if name.partition("/")[0] not in _ROLES
    }
    return {
        "kind": stored.kind,
        "fields": {name: value for name, value in stored.fields.items() if name not in _ROLES},
        "arrays": arrays,
        **{role: list(map(_contents, stored.held(role))) for role in _ROLES},
    }


def _listing(figures: dict[str, Any]) -> Iterator[str]:
    for name, value in figures["fields"].items():
        if name == model_file.PROVENANCE:
            continue
        text = json.dumps(value, ensure_ascii=False)
        if len(text) > _WIDEST:
            text = text[:_WIDEST] + (
                f"… ({len(value):,} in all)" if isinstance(value, list) else "…"
            )
        yield f"  {name} = {text}"
    for name, array in figures["arrays"].items():
        yield f"  {name} = <{array['type']} array of shape {tuple(array['shape'])}>"
    for role in _ROLES:
        for number, inner in enumerate(figures[role]):
            yield f"  {role} {number}: {inner['kind']}"
            yield from (textwrap.indent(line, "  ") for line in _listing(inner))
