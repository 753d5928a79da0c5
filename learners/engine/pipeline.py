"""A pipeline: the stages by which a family turns one set of settings into a model and a report."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar, cast

from chares.learners.data import model_file
from chares.learners.data.model_file import StoredModel
from chares.learners.data.source import Input
from chares.learners.data.store import Json
from chares.learners.engine.report import Report, ReportBasics
from chares.learners.engine.stages import CACHE_FORMAT, Action, Build, Ingredients, Stage

T = TypeVar("T")

ROLES = "data", "dev", "test"
ROLE_TITLES = {"data": "the data", "dev": "the development data", "test": "the test data"}


@dataclass(frozen=True)
class ModelFile:
    """The model that a `train` stage wrote, and the fields that its `completion` adds."""

    path: str
    fields: dict[str, Json]

    def read(self) -> StoredModel:
        stored = model_file.read(Path(self.path), mapped=True, checked=True)
        stored.fields.update(self.fields)
        return stored


@dataclass(frozen=True)
class Built:
    """The files of a part that is up to date, for those that build on it."""

    model: ModelFile
    held_out: str | None  # This is the folder of its `hold out` stage, if that was needed.
    fold_models: list[str]  # Each of these models has not seen one fold of its data.
    digest: str
    held_out_digest: str  # It covers the held-out models too.


@dataclass(frozen=True)
class PlanContext:
    """What a recipe's stages depend on, beside the recipe itself."""

    name: str
    directory: Path
    spool: Path
    upstream: Ingredients = field(default_factory=dict)  # It has the models that it builds on.
    partners: Ingredients = field(default_factory=dict)  # It has those that its constraints ask.
    built: dict[str, Built] = field(default_factory=dict)
    above: Sequence[str] = ()  # These parts build on it, at any remove.
    is_held_out: bool = False  # A part above needs its answers from models that never saw them.
    is_format_1: bool = False  # The job goes on from a checkpoint whose stages that format named.
    variant: str = ""  # It names the grid's point or the fold that is being planned.
    diverged: Mapping[Path, str] = field(default_factory=dict)  # This is the `Build`'s.
    memo: dict[Hashable, object] = field(default_factory=dict)

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """A part is planned many times in a build, and this is made only the first time."""
        if key not in self.memo:
            self.memo[key] = make()
        return cast(T, self.memo[key])

    def fingerprint(self, *inputs: Input) -> str:
        def of(source: Input) -> str:
            # The memo holds the source too, so that no other object can take its id.
            return self.once(id(source), lambda: (source.fingerprint(self.spool), source))[0]

        return " ".join(map(of, inputs))

    def stage(
        self,
        kind: str,
        ingredients: Ingredients,
        action: Action,
        summary: str,
        after: Sequence[Stage | None] = (),
        evidence: Ingredients | None = None,
        variant: str | None = None,
    ) -> Stage:
        """A stage that every point of a grid and every fold shares has the `variant` ""."""
        return Stage(
            kind,
            ingredients | CACHE_FORMAT,
            self.directory / "cache" / self.name,
            action,
            summary,
            [each for each in after if each],
            self.variant if variant is None else variant,
            evidence or {},
        )


class Pipeline(ABC):
    """A subclass sets the stages in its constructor, which reads no data."""

    context: PlanContext
    reads: Sequence[Stage] = ()  # These run before all others, so that bad input costs no training.
    train: Stage  # Its folder holds the `model`.
    completion: Stage | None = None  # Its result has more fields for that, such as a calibration.
    evaluate_dev: Stage | None = None
    evaluate: Stage | None = None
    # Unless the family has a quicker way, the engine makes these two by training on each fold.
    validate: Stage | None = None
    hold_out: Stage | None = None

    @property
    def model_path(self) -> Path:
        return self.train.folder / "model"

    def added_fields(self) -> dict[str, Json]:
        return self.completion.result() if self.completion else {}

    def answers_digest(self) -> str:
        """Returns a digest of those added fields that change its answers, if there are any."""
        return ""

    @abstractmethod
    def report(self, basics: ReportBasics) -> Report:
        """Gathers the results of its stages, which are all done."""

    def describe_chares(self) -> list[str]:
        """Returns a line for each graph of chares that trains it, for `chares plan`."""
        return []

    def shard_count(self) -> int | None:
        """Returns how many shards or replicas trained the model, if it had any."""
        return None

    def dev_score(self) -> float:
        """Returns the figure by which a grid chooses, from the result of `evaluate_dev`."""
        raise NotImplementedError

    async def score_held_out(self, build: Build) -> Sequence[object]:
        """Returns partial scores on the fold that its recipe left out, for `Recipe.total`."""
        raise NotImplementedError

    def stale_folders(self, stages: Sequence[Stage]) -> dict[Path, str]:
        """Returns the folders that fingerprints pass but that must not be trusted, and why."""
        return {}

    async def prepare(self, build: Build, replan: Callable[[], Sequence[Stage]]) -> None:  # noqa: B027
        """Runs once in each job, before any stage. `replan` lists every stage as it then stands."""

    def check_reads(self, build: Build) -> None:  # noqa: B027
        """Runs once in each job, when the `reads` are done, even if they came from the cache."""

    def write_held_out(self, folder: Path) -> None:  # noqa: B027
        """Adds to the `hold out` stage's folder whatever `Recipe.held_out_model` needs."""

    def model_to_publish(self, below: Mapping[object, StoredModel]) -> StoredModel:
        """`below` has the published models of the parts that it builds on, by their identities."""
        return model_file.read(self.model_path, mapped=True, checked=True)

    def tidy(self, grid: Sequence["Pipeline"]) -> None:  # noqa: B027
        """Deletes files that it keeps within other stages' folders, and that no point needs."""
