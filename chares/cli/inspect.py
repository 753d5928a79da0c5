"""`chares inspect PATH`"""

import importlib
import json
import reprlib
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from chares.cli import command_parser
from chares.cli.steering import find_directory
from chares.runtime.codec import decode_blindly
from chares.runtime.errors import InputError
from chares.runtime.job.checkpoint import Checkpoints, Chunk, read_chunk, read_manifest
from chares.runtime.job.console import printable
from chares.runtime.job.directory import SIMULATED
from chares.runtime.placement import ARRAY, GROUP, SHARED, SINGLE, Family

Figures = dict[str, Any]

_KINDS = {SINGLE: "single", ARRAY: "array", GROUP: "group", SHARED: "shared array"}
_brief = reprlib.Repr()
_brief.maxlevel, _brief.maxstring, _brief.maxother = 2, 60, 160


def main(arguments: list[str]) -> None:
    parser = command_parser(
        "inspect",
        "Checks a checkpoint or a model, and describes it. None of its code is run.",
        has_json=True,
    )
    parser.add_argument(
        "path",
        nargs="?",
        type=Path,
        metavar="PATH",
        help="a model, a checkpoint, or a program or run for its newest; default: the one run here",
    )
    options = parser.parse_args(arguments)
    path = options.path
    if path is None or path.suffix == ".py":
        path = find_directory(path, "checkpoints", f"{SIMULATED}/checkpoints")
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if path.name == "manifest" or (path.match("part-*") and (path.parent / "manifest").exists()):
        path = path.parent
    if path.is_dir():
        figures = _of_checkpoint(_checkpoint_in(path.absolute()))
        lines = _lines(figures)
    else:
        models = importlib.import_module("chares.learners.commands.inspect")
        figures = models.describe(path)
        lines = models.lines(figures)
    print(json.dumps(figures, indent=2) if options.json else "\n".join(map(printable, lines)))


def _checkpoint_in(path: Path) -> Path:
    if (path / "manifest").exists() or any(path.glob("part-*")):
        return path
    for checkpoints in (Checkpoints.of(path), Checkpoints(path), Checkpoints.of(path / SIMULATED)):
        for folder in checkpoints.newest_first():
            return folder
    models = ", ".join(str(each) for each in sorted(path.glob("models/*.model")))
    advice = f"inspect a model: {models}" if models else "a job that finishes removes them"
    raise InputError(f"{path} holds no checkpoint; {advice}")


def _of_checkpoint(folder: Path) -> Figures:
    manifest = read_manifest(folder)
    # A program may have made single chares by the million, so those go by their class.
    alike: dict[object, list[Chunk]] = {}
    for chunk in sorted(manifest.chunks, key=lambda each: (each.family[0], each.first)):
        family = Family.of(chunk.family)
        alike.setdefault(family.class_name if family.kind == SINGLE else family.id, []).append(
            chunk
        )
    saved = datetime.fromtimestamp((folder / "manifest").stat().st_mtime).astimezone()
    return {
        "checkpoint": str(folder),
        "time": saved.isoformat(timespec="seconds"),
        "main": manifest.main,
        "ranks": len(list(folder.glob("part-*"))),
        "bytes": sum(chunk.size for chunk in manifest.chunks),
        "depends_on": list(manifest.identity),
        "chares": [_of_family(folder, chunks) for chunks in alike.values()],
    }


def _of_family(folder: Path, chunks: list[Chunk]) -> Figures:
    family, living, sample, state = Family.of(chunks[0].family), 0, None, None
    for chunk in chunks:
        for index, parcel in read_chunk(folder, chunk):
            living += bool(parcel.data)
            if parcel.data and sample is None:
                sample, state = family.label(index), decode_blindly(parcel)
    if family.kind == GROUP:
        sample, state = "its arguments", dict(enumerate(state[0])) | state[1]  # type: ignore[index]
    parts = state if isinstance(state, dict) else {"state": state}
    return {
        "class": family.class_name,
        "kind": _KINDS[family.kind],
        "count": living if family.kind in (SINGLE, ARRAY) else None,
        "shape": list(family.shape),
        "bytes": sum(chunk.size for chunk in chunks),
        "sample": sample,
        "state": {str(name): _brief.repr(each) for name, each in parts.items()} if sample else {},
    }


def _lines(figures: Figures) -> Iterator[str]:
    ranks = figures["ranks"]
    yield f"checkpoint  {figures['checkpoint']}"
    yield f"saved       {figures['time']}, by {ranks} rank{'s' * (ranks != 1)}"
    yield f"size        {figures['bytes']:,} bytes, and every checksum matches"
    yield f"main        {figures['main']}"
    yield f"depends on  {', '.join(figures['depends_on'])}"
    for each in figures["chares"]:
        count = (
            "" if each["count"] is None else f"{each['count']:,} chare{'s' * (each['count'] != 1)}"
        )
        parts = each["kind"], " × ".join(map(str, each["shape"])), count, f"{each['bytes']:,} bytes"
        yield ""
        yield f"{each['class'] or 'memory'}: {', '.join(filter(None, parts))}"
        if each["state"] and each["count"] != 1:
            yield f"  {each['sample']}:"
        yield from (f"    {name} = {value}" for name, value in each["state"].items())
