"""`chares inspect PATH` checks and describes a checkpoint or a model, and runs none of its code."""

import importlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from chares.cli import command_parser
from chares.cli.outline import brief, outline
from chares.cli.run_lookup import find_directory
from chares.runtime.checkpoints.manifest import (
    NAME,
    CheckpointChunk,
    by_collection,
    check_version,
    entries_of,
    read_manifest,
)
from chares.runtime.checkpoints.part_files import read_chunk, read_collection, read_sparse_array
from chares.runtime.checkpoints.state_decoding import decode_arguments, decode_state
from chares.runtime.checkpoints.store import CheckpointStore, saved_at
from chares.runtime.codec import Payload
from chares.runtime.errors import InputError
from chares.runtime.job.console import count, printable
from chares.runtime.placement import (
    ARRAY,
    GROUP,
    GROUPS,
    HOST_GROUP,
    SHARED,
    SINGLE,
    SPARSE,
    ChareCollection,
)
from chares.runtime.run_directory.directory import SIMULATED

Figures = dict[str, Any]

_KINDS = {
    SINGLE: "single",
    ARRAY: "array",
    SPARSE: "sparse array",
    GROUP: "group",
    HOST_GROUP: "host group",
    SHARED: "shared array",
}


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
    if path.name == NAME or (path.match("part-*") and (path.parent / NAME).exists()):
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
    if (path / NAME).exists() or any(path.glob("part-*")):
        return path
    for checkpoints in (
        CheckpointStore.of(path),
        CheckpointStore(path),
        CheckpointStore.of(path / SIMULATED),
    ):
        for folder in checkpoints.newest_first():
            return folder
    models = ", ".join(str(each) for each in sorted(path.glob("models/*.model")))
    advice = f"inspect a model: {models}" if models else "a job that finishes removes them"
    raise InputError(f"{path} holds no checkpoint; {advice}")


def _of_checkpoint(folder: Path) -> Figures:
    manifest = read_manifest(folder)
    for chunk in (*manifest.group_states, *manifest.notes):
        read_chunk(folder, chunk)
    # A program may have millions of single chares, so those are grouped by class.
    alike: dict[object, dict[ChareCollection, list[CheckpointChunk]]] = {}
    for collection, chunks in by_collection(manifest.chunks).items():
        key = collection.class_name if collection.kind == SINGLE else collection.id
        alike.setdefault(key, {})[collection] = chunks
    return {
        "checkpoint": str(folder),
        "version": check_version(folder),
        "time": saved_at(folder),
        "main": manifest.main,
        "ranks": len(list(folder.glob("part-*"))),
        "bytes": sum(chunk.size for chunk in manifest.all_chunks()),
        "depends_on": list(manifest.identity),
        "chares": [_of_collections(folder, collections) for collections in alike.values()],
    }


def _of_collections(
    folder: Path, collections: dict[ChareCollection, list[CheckpointChunk]]
) -> Figures:
    collection = next(iter(collections))
    living = 0
    samples: list[tuple[str, dict[str, str]]] = []

    def take(index: object, payload: Payload) -> None:
        nonlocal living
        living += 1
        if collection.kind in GROUPS:
            arguments, keywords = decode_arguments(payload, outline)
            state = dict(enumerate(arguments)) | keywords
        else:
            state = decode_state(payload, outline)
        if not samples:
            parts = state.items() if isinstance(state, dict) else [("state", state)]
            words = {x if type(x) is str else brief(x): brief(y) for x, y in parts}
            samples.append(
                ("its arguments" if collection.kind in GROUPS else collection.label(index), words)
            )

    for chunks in collections.values():
        if collection.kind == SPARSE:
            read_sparse_array(folder, chunks, lambda key: True, take)
        else:
            read_collection(folder, chunks, range(entries_of(collection)), take)
    sample, state = samples[0] if samples else (None, {})
    return {
        "class": collection.class_name,
        "kind": _KINDS[collection.kind],
        "count": living if collection.kind in (SINGLE, ARRAY, SPARSE) else None,
        "shape": list(collection.shape),
        "bytes": sum(chunk.size for chunks in collections.values() for chunk in chunks),
        "sample": sample,
        "state": state,
    }


def _lines(figures: Figures) -> Iterator[str]:
    yield f"checkpoint  {figures['checkpoint']}, in format version {figures['version']}"
    yield f"saved       {figures['time']}, by {count(figures['ranks'], 'rank')}"
    yield f"size        {figures['bytes']:,} bytes, and every checksum matches"
    yield f"main        {figures['main']}"
    yield f"depends on  {', '.join(figures['depends_on'])}"
    for each in figures["chares"]:
        living = "" if each["count"] is None else count(each["count"], "chare")
        parts = (
            each["kind"],
            " × ".join(map(str, each["shape"])),
            living,
            f"{each['bytes']:,} bytes",
        )
        yield ""
        yield f"{each['class'] or 'memory'}: {', '.join(filter(None, parts))}"
        if each["state"] and each["count"] != 1:
            yield f"  {each['sample']}:"
        yield from (f"    {name} = {value}" for name, value in each["state"].items())
