"""Stages: the cached steps of a build, each with an action and a fingerprint of its inputs.

A stage's files live in a folder named by that fingerprint, and it is done once its result is
written there. So a changed stage has a new, empty folder. What is known only once earlier stages
have run is the stage's evidence: it is kept in the folder, and files with other evidence are stale.
"""

import dataclasses
import functools
import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

from chares import remove_tree
from chares.learners import console
from chares.learners.data.store import Json, read_json, write_json
from chares.learners.engine.task_pool import TaskPool
from chares.learners.engine.training import StepResult, Training
from chares.learners.fingerprints.digests import digest

_FORMAT = "the cache's format"
# Raise this when a stage's files or results change, so that older caches are passed over.
CACHE_FORMAT = {_FORMAT: "2"}
_MOST_REASONS = 4
_FOLDER_NAME = re.compile(r"[a-z][a-z0-9-]*-[0-9a-f]{16}")
_RECORD_NAME = re.compile(r"[a-z][a-z0-9-]*(\.[0-9a-f]{16})?\.json")
_PUBLISHED = "published"  # This file marks the stages behind the model that is in use.

# It has a digest of each thing that can change, under the name that messages call that.
Ingredients = dict[str, str]
TrainingT = TypeVar("TrainingT", bound=Training)


@dataclass
class Build:
    """What a stage's action works with. It lives on rank 0."""

    directory: Path
    spool: Path  # It holds plain copies of input that cannot be read in pieces.
    pool: TaskPool
    trainings: dict[str, Training]  # These are the driver's saved state, by their stages' keys.
    # It has the error of each stage whose training has diverged in this job, by the stage's folder.
    diverged: dict[Path, str] = field(default_factory=dict)
    _warnings: set[str] = field(default_factory=set)

    def warn(self, message: str) -> None:
        """Prints a warning, unless this build has printed it already."""
        if message not in self._warnings:
            self._warnings.add(message)
            console.warn(message)

    def relative(self, path: Path) -> str:
        """Saved state holds relative paths, so that a stopped run's directory can be moved."""
        return str(path.relative_to(self.directory))


class TrainingAction(ABC, Generic[TrainingT]):
    """The action of a stage that trains. The engine steps several at once, and saves between steps.

    Other actions are coroutine functions of the build and the stage, which return the result.
    """

    @abstractmethod
    async def create(self, build: Build, stage: "Stage") -> TrainingT:
        """Returns training that is at its beginning. This is not called after a restart."""

    async def attach(self, build: Build, stage: "Stage", training: TrainingT) -> None:
        """Makes ready whatever a checkpoint does not hold, in each job that steps the training."""

    @classmethod
    async def attach_all(
        cls, build: Build, started: Sequence[tuple[Self, "Stage", TrainingT]]
    ) -> None:
        for action, stage, training in started:
            await action.attach(build, stage, training)

    def can_resume(self, training: TrainingT) -> bool:
        """Says whether saved training, whose fingerprint matches, also fits the files on disk."""
        return True

    @abstractmethod
    def memory(self, training: TrainingT) -> float:
        """Returns roughly the bytes of its weights, which limit how many train at once."""

    @abstractmethod
    async def step(self, build: Build, stage: "Stage", training: TrainingT) -> StepResult:
        """Does a bounded amount of work, after which a checkpoint can be taken."""

    @abstractmethod
    async def finish(self, build: Build, stage: "Stage", training: TrainingT) -> object:
        """Writes the stage's files, destroys the training's chares, and returns the result."""


Action = Callable[[Build, "Stage"], Awaitable[object]] | TrainingAction[Any]


@dataclass(frozen=True, eq=False)
class Stage:
    kind: str
    ingredients: Ingredients
    home: Path  # This is its part's folder in the cache.
    action: Action  # Its result must be JSON, and not None.
    summary: str  # `chares plan` shows this.
    after: Sequence["Stage"] = ()  # These must be done first.
    variant: str = ""  # It names the grid's point or the fold, if the stage differs for each.
    evidence: Ingredients | None = field(default_factory=dict)  # With None, any will do.

    @functools.cached_property
    def folder(self) -> Path:
        return self.home / f"{self.kind.replace(' ', '-')}-{digest(self.ingredients)}"

    @property
    def part(self) -> str:
        """The name of the learned part that it is for."""
        return self.home.name

    @property
    def key(self) -> str:
        return f"{self.part}/{self.folder.name}"

    @property
    def series(self) -> str:
        """The name of its learning curve."""
        names = [self.part, self.variant, "" if self.kind == "train" else self.kind]
        return ", ".join(filter(None, names))

    @property
    def record(self) -> Path:
        """The file that has the ingredients of the stage of its kind that was last used."""
        variant = f".{digest(self.variant)}" if self.variant else ""
        return self.home / f"{self.kind.replace(' ', '-')}{variant}.json"

    def result(self) -> Json:
        """Returns what its action returned, or None until the stage is done."""
        return None if self.is_stale() else read_json(self.folder / "result.json")

    def is_done(self) -> bool:
        return (self.folder / "result.json").is_file() and not self.is_stale()

    def is_stale(self) -> bool:
        return self.evidence is not None and self.stored_evidence() != self.evidence

    def stored_evidence(self) -> Ingredients:
        return read_json(self.folder / "evidence.json") or {}

    def store_evidence(self) -> None:
        if self.evidence:
            write_json(self.folder / "evidence.json", self.evidence)

    def depends_on(self, fingerprint: str) -> bool:
        digests = [*self.ingredients.values(), *(self.evidence or {}).values()]
        return any(fingerprint in each for each in digests)

    def begin(self) -> None:
        """Makes its folder, and says why it has to run if an earlier one of its kind has."""
        if changes := self.changes():
            console.note(f"{self.part}: {self.kind} starts afresh: {changes}")
        if self.is_stale():
            self.clear()
        self.folder.mkdir(parents=True, exist_ok=True)
        # What a failed build left of this kind has now been passed over.
        last = self.last()
        if last and last.folder != self.folder and not (last.folder / _PUBLISHED).exists():
            remove_stage(last.folder)
        self.remember()

    def clear(self) -> None:
        remove_stage(self.folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.store_evidence()

    def remember(self) -> None:
        """Records it as the stage of its kind that the next is compared with."""
        if read_json(self.record) != self.ingredients:
            write_json(self.record, self.ingredients)

    def finish(self, result: object) -> None:
        write_json(self.folder / "result.json", result)

    def last(self) -> "Stage | None":
        """Returns the stage of its kind that was last begun or used."""
        if (before := read_json(self.record)) is None:
            return None
        return dataclasses.replace(self, ingredients=before, evidence=None)

    def changes(self, ignoring: Collection[str] = ()) -> str | None:
        """Says how it differs from the last stage of its kind, if it does."""
        if (last := self.last()) is None:
            return None
        before, now = last.ingredients, self.ingredients
        if before == now and (stored := self.stored_evidence()):
            before, now = stored, self.evidence or {}
        changes = [
            f"{name} {'is new' if name not in before else 'changed' if name in now else 'is gone'}"
            for name in now | before
            if before.get(name) != now.get(name) and name not in ignoring
        ]
        if len(changes) > _MOST_REASONS:
            changes[_MOST_REASONS - 1 :] = [f"and {len(changes) - _MOST_REASONS + 1} more changes"]
        return ", ".join(changes) or None


def with_prerequisites(goals: Iterable[Stage | None]) -> list[Stage]:
    """Lists the goals and all that they need, once each, in an order in which they can run."""
    found: dict[Path, Stage] = {}

    def add(stage: Stage) -> None:
        if stage.folder not in found:
            for each in stage.after:
                add(each)
            found[stage.folder] = stage

    for goal in filter(None, goals):
        add(goal)
    return list(found.values())


def keep_only(home: Path, used: list[Stage], spare: list[Stage]) -> None:
    """Clears a part's cache of all but the stages that made its model, and some spare ones."""
    kept = [*used, *spare]
    current = {path for stage in kept for path in (stage.folder, stage.record)}
    for path in set(home.iterdir()) - current:
        remove_from_cache(path)
    for stage in kept:
        if stage.folder.is_dir():
            (stage.folder / _PUBLISHED).touch()
    # A build that failed may have begun other stages since these were made.
    for stage in {each.record: each for each in used}.values():
        stage.remember()


def remove_stage(folder: Path) -> None:
    if folder.is_dir():
        (folder / "result.json").unlink(missing_ok=True)  # This goes first, in case of a kill.
        remove_tree(folder)


def remove_from_cache(path: Path) -> None:
    """Removes a stage's folder or record, and leaves anything else that is in a part's cache."""
    if _FOLDER_NAME.fullmatch(path.name) and not path.is_symlink():
        remove_stage(path)
    elif _RECORD_NAME.fullmatch(path.name) and _FORMAT.encode() in path.read_bytes():
        path.unlink()


def settings_of(holder: object, *names: str) -> Ingredients:
    return {f"{name}=": repr(getattr(holder, name)) for name in names}
