"""Compiles a recipe into stages, each named by a fingerprint of all that goes into it.

A stage's files live in a folder named by that fingerprint, and it is done once its result is
written there. So nothing is ever invalidated: a changed stage simply has a new, empty folder.
"""

import shutil
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chares.learners.console import note
from chares.learners.data.store import read_json, write_json
from chares.learners.spec.fingerprint import digest

# Raise this when a stage's files or results change, so that older caches are passed over.
_CACHE_VERSION = "2"


@dataclass(frozen=True)
class Stage:
    kind: str
    ingredients: dict[str, str]  # a digest of each thing that can change, under its name
    home: Path
    point: str = ""  # the title of its grid point, if it differs from one to the next

    @property
    def folder(self) -> Path:
        return self.home / f"{self.kind.replace(' ', '-')}-{digest(self.ingredients)}"

    def result(self) -> Any:
        """None until the stage is done."""
        return read_json(self.folder / "result.json")

    def begin(self) -> Path:
        self.folder.mkdir(parents=True, exist_ok=True)
        write_json(self._record, self.ingredients)
        return self.folder

    def finish(self, result: object) -> None:
        write_json(self.folder / "result.json", result)

    def changes(self) -> str | None:
        """How this differs from the stage of its kind that last began, if it does."""
        before = read_json(self._record)
        if before is None:
            return None
        now = self.ingredients
        changes = [
            f"{name} {'is new' if name not in before else 'changed' if name in now else 'is gone'}"
            for name in now | before
            if before.get(name) != now.get(name)
        ]
        return ", ".join(changes) or None

    @property
    def _record(self) -> Path:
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

    def begin(self, stage: Stage) -> Path:
        if changes := stage.changes():
            note(f"{self.name}: {stage.kind} starts afresh: {changes}")
        return stage.begin()

    def worth_keeping(self) -> list[Stage]:
        return self.stages()

    def remove_outdated(self) -> None:
        current = {stage.folder for stage in self.worth_keeping()}
        for folder in self.train.home.iterdir():
            if folder.is_dir() and folder not in current:
                (folder / "result.json").unlink(missing_ok=True)  # first, in case of a kill
                shutil.rmtree(folder)


def model_path(directory: Path, name: str) -> Path:
    return directory / "models" / f"{name}.model"


def report_path(directory: Path, name: str) -> Path:
    return directory / "models" / f"{name}.json"


def make_stage(directory: Path, name: str, kind: str, *ingredients: dict[str, str]) -> Stage:
    merged = {key: value for each in ingredients for key, value in each.items()}
    return Stage(kind, merged | {"the cache's format": _CACHE_VERSION}, directory / "cache" / name)


def settings_of(holder: object, *names: str) -> dict[str, str]:
    return {f"{name}=": repr(getattr(holder, name)) for name in names}
