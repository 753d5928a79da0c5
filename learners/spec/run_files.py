"""Keeps track of whose models and caches a run's directory holds."""

import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from chares import InputError
from chares.learners import model_file
from chares.learners.data.store import read_json, write_json
from chares.learners.spec.plan import remove_from_cache
from chares.learners.spec.recipe import Recipe

# Raise this when a recipe comes to describe itself differently. Older records are then ignored.
_VERSION = "1"
_OWNER = "spec.json"


def record_declaration(model: Path, checksum: str, declaration: dict[str, str]) -> None:
    """Notes, before a model is replaced, which declaration the new one was trained for.

    The entry of the old one stays, since that model is there until the replacement succeeds.
    """
    record, old = _record_of(model), None
    with suppress(InputError):
        old = f"{_VERSION} {model_file.stored_checksum(model)}"
    before = read_json(record) or {}
    entries = {key: each for key, each in before.items() if key == old}
    entries[f"{_VERSION} {checksum}"] = declaration
    if entries != before:
        model.parent.mkdir(parents=True, exist_ok=True)
        write_json(record, entries)


def other_declaration(model: Path, recipe: Recipe) -> str | None:
    """Returns what differs, if a run's model is known to have been trained for another recipe."""
    entries = read_json(_record_of(model)) or {}
    if not (theirs := entries and entries.get(f"{_VERSION} {model_file.stored_checksum(model)}")):
        return None
    ours = recipe.declaration()
    return next((title for title in ours | theirs if ours.get(title) != theirs.get(title)), None)


def claim_cache(home: Path, spec: Path) -> None:
    """Notes which spec a part's cache belongs to, as several can share a directory."""
    owner = os.path.relpath(spec, home)
    if spec.suffix == ".py" and _owner_of(home) != owner:
        home.mkdir(parents=True, exist_ok=True)
        write_json(home / _OWNER, owner)


def remove_orphaned_caches(directory: Path, spec: Path, names: Collection[str]) -> None:
    """Removes the caches of the parts that a spec no longer declares. Their models stay."""
    is_its_own = directory == spec.parent / ".chares" / spec.stem
    for home in (directory / "cache").glob("*/"):
        owner = _owner_of(home)
        is_specs = owner == os.path.relpath(spec, home) or (is_its_own and owner is None)
        if is_specs and home.name not in names and not home.is_symlink():
            for path in list(home.iterdir()):
                remove_from_cache(path)
            (home / _OWNER).unlink(missing_ok=True)
            with suppress(OSError):  # the user has put something there
                home.rmdir()


def _owner_of(home: Path) -> object:
    with suppress(OSError, ValueError):  # the folder may be the user's
        return read_json(home / _OWNER)
    return "someone else"


def _record_of(model: Path) -> Path:
    return model.with_name(f".{model.stem}.declaration.json")
