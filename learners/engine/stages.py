"""Compiles a recipe into stages, each named by a fingerprint of all that goes into it.

A stage's files live in a folder named by that fingerprint, and it is done once its result is
written there. So a changed stage has a new, empty folder. What is known only once earlier stages
have run is the stage's evidence: it is kept in the folder, and files with other evidence are stale.
"""

import dataclasses
import functools
import re
from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from chares import remove_tree
from chares.learners.console import note
from chares.learners.data.store import read_json, write_json
from chares.learners.fingerprints.digests import digest

# Raise this when a stage's files or results change, so that older caches are passed over.
_CACHE_VERSION, _FORMAT = "2", "the cache's format"
_MOST_REASONS = 4
_FOLDER_NAME = re.compile(r"[a-z][a-z0-9-]*-[0-9a-f]{16}")
_RECORD_NAME = re.compile(r"[a-z][a-z0-9-]*(\.[0-9a-f]{16})?\.json")
_PUBLISHED = "published"  # marks the stages behind the model that is in use


@dataclass(frozen=True)
class Stage:
    kind: str
    ingredients: dict[str, str]  # a digest of each thing that can change, under its name
    home: Path
    point: str = ""  # the title of its grid point, if it differs from one to the next
    evidence: dict[str, str] = field(default_factory=dict)

    @functools.cached_property
    def folder(self) -> Path:
        return self.home / f"{self.kind.replace(' ', '-')}-{digest(self.ingredients)}"

    def result(self) -> Any:
        """None until the stage is done."""
        return None if self.is_stale() else read_json(self.folder / "result.json")

    def is_stale(self) -> bool:
        return bool(self.evidence) and self.stored_evidence() != self.evidence

    def stored_evidence(self) -> dict[str, str]:
        return read_json(self.folder / "evidence.json") or {}

    def store_evidence(self) -> None:
        write_json(self.folder / "evidence.json", self.evidence)

    def depends_on(self, fingerprint: str) -> bool:
        return any(fingerprint in each for each in self.ingredients.values())

    def begin(self) -> Path:
        if self.is_stale():
            self.clear()
            self.store_evidence()
        self.folder.mkdir(parents=True, exist_ok=True)
        # What a failed build left of this kind has now been passed over.
        last = self.last()
        if last and last.folder != self.folder and not (last.folder / _PUBLISHED).exists():
            remove_stage(last.folder)
        self.remember()
        return self.folder

    def clear(self) -> None:
        remove_stage(self.folder)
        self.folder.mkdir(parents=True, exist_ok=True)

    def remember(self) -> None:
        """As the one of its kind that changes are told from."""
        if read_json(self.record) != self.ingredients:
            write_json(self.record, self.ingredients)

    def finish(self, result: object) -> None:
        write_json(self.folder / "result.json", result)

    def last(self) -> "Stage | None":
        """The stage of its kind that was last begun or used."""
        before = read_json(self.record)
        return (
            None if before is None else dataclasses.replace(self, ingredients=before, evidence={})
        )

    def changes(self, ignoring: Collection[str] = ()) -> str | None:
        """How this differs from the last, if it does."""
        if (last := self.last()) is None:
            return None
        before, now = last.ingredients, self.ingredients
        if before == now and (stored := self.stored_evidence()):
            before, now = stored, self.evidence
        changes = [
            f"{name} {'is new' if name not in before else 'changed' if name in now else 'is gone'}"
            for name in now | before
            if before.get(name) != now.get(name) and name not in ignoring
        ]
        if len(changes) > _MOST_REASONS:
            changes[_MOST_REASONS - 1 :] = [f"and {len(changes) - _MOST_REASONS + 1} more changes"]
        return ", ".join(changes) or None

    @property
    def record(self) -> Path:
        point = f".{digest(self.point)}" if self.point else ""
        return self.home / f"{self.kind.replace(' ', '-')}{point}.json"


@dataclass(frozen=True)
class Built:
    """The files of a part that is up to date, for those that build on it."""

    model: str
    held_out: str | None  # the folder of its out-of-fold models
    digest: str


@dataclass(frozen=True, kw_only=True)
class Plan(ABC):
    name: str
    directory: Path
    train: Stage  # its folder holds the `model`
    evaluate: Stage | None

    @abstractmethod
    def stages(self) -> list[Stage]:
        """In the order that they run."""

    @property
    def naming(self) -> dict[str, Any]:
        """The fields of its report that say whose it is."""
        return {"name": self.name, "model": str(model_path(self.directory, self.name))}

    def begin(self, stage: Stage) -> Path:
        if changes := stage.changes():
            note(f"{self.name}: {stage.kind} starts afresh: {changes}")
        return stage.begin()

    def worth_keeping(self) -> list[Stage]:
        return self.stages()

    def remove_outdated(self) -> None:
        current = {path for stage in self.worth_keeping() for path in (stage.folder, stage.record)}
        for path in set(self.train.home.iterdir()) - current:
            remove_from_cache(path)
        for stage in self.worth_keeping():
            if stage.folder.is_dir():
                (stage.folder / _PUBLISHED).touch()
        # A build that failed may have begun others since these were made.
        for stage in {each.record: each for each in self.stages()}.values():
            stage.remember()


def remove_stage(folder: Path) -> None:
    if folder.is_dir():
        (folder / "result.json").unlink(missing_ok=True)  # first, in case of a kill
        remove_tree(folder)


def remove_from_cache(path: Path) -> None:
    """Removes a stage's folder or record, and leaves anything else that is in a part's cache."""
    if _FOLDER_NAME.fullmatch(path.name) and not path.is_symlink():
        remove_stage(path)
    elif _RECORD_NAME.fullmatch(path.name) and _FORMAT.encode() in path.read_bytes():
        path.unlink()


def model_path(directory: Path, name: str) -> Path:
    return directory / "models" / f"{name}.model"


def report_path(directory: Path, name: str) -> Path:
    return directory / "models" / f"{name}.json"


def make_stage(directory: Path, name: str, kind: str, *ingredients: dict[str, str]) -> Stage:
    merged = {key: value for each in ingredients for key, value in each.items()}
    return Stage(kind, merged | {_FORMAT: _CACHE_VERSION}, directory / "cache" / name)


def settings_of(holder: object, *names: str) -> dict[str, str]:
    return {f"{name}=": repr(getattr(holder, name)) for name in names}
