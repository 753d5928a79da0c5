"""The arguments of `learn` that every family takes, checked."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from chares.learners.data.source import Input
from chares.learners.fingerprints.digests import digest, reach
from chares.learners.settings import whole_number

_LIMITS = {
    "prune": (0, 2**63 - 1),
    "shards": (1, 65_536),
    "epochs": (1, 2**63 - 1),
    "patience": (1, 2**63 - 1),
    "seed": (0, 2**63 - 1),
}
ROLES = "data", "dev", "test"


@dataclass(eq=False)
class Origin:
    """Identifies a part, whatever its name, and says where it was declared."""

    file: Path = Path("interactive")
    package: str | None = None
    is_imported: bool = False  # as a spec, which is written to be imported by several processes


@dataclass(frozen=True, kw_only=True)
class Recipe(ABC):
    """What every family of learners is told."""

    learner: Any
    shards: int | None = None
    epochs: int | None = None
    seed: int
    key: Origin = field(default_factory=Origin)  # of its part, which changed copies keep

    def __post_init__(self) -> None:
        for name, (low, high) in _LIMITS.items():
            value = getattr(self, name, None)
            if value is not None or (name not in ("shards", "epochs") and hasattr(self, name)):
                object.__setattr__(self, name, whole_number(f"{name}=", value, low, high))

    @property
    def effort(self) -> float:
        """Roughly the work on a byte of its input, beside a linear classifier's."""
        return 1

    @abstractmethod
    def inputs(self) -> list[Input]: ...

    @abstractmethod
    def upstream(self) -> list[Any]:
        """The parts that it builds on."""

    def partners(self) -> list[Any]:
        """The other parts that its constraints ask."""
        return []

    def user_functions(self) -> list[Any]:
        """Returns those of its features that run the user's own functions."""
        return []

    def other_code(self) -> dict[str, object]:
        """Returns the user's code that it runs, apart from features, under titles."""
        return {}

    def declaration(self) -> dict[str, str]:
        """Returns what tells its model from that of another part of the same name.

        It reads no file, and is the same after the spec's folder has moved.
        """
        data, folder = getattr(self, "data", None), str(self.key.file.parent)
        source = data.definition() if isinstance(data, Input) else ""
        source = source.replace(f"{folder}/", "").replace(folder, "")
        settings = {f"{name}=": repr(getattr(self, name)) for name in ("learner", "epochs", "seed")}
        below = [each.title for each in self.upstream()]
        return {"data=": digest(source), **settings, "the parts below it": digest(below)}

    def code(self) -> list[Any]:
        """The label, features and constraints that it runs."""
        return []

    def definition(self) -> str:
        """A digest by which another process knows this recipe. It reads no file."""
        recipes = [self]
        for recipe in recipes:
            below = (x.recipe for x in recipe.upstream() if hasattr(x, "recipe"))
            recipes += [x for x in below if all(x.key is not seen.key for seen in recipes)]
        return digest([recipe._own_definition() for recipe in recipes], named=False)

    def _own_definition(self) -> list[object]:
        inputs = [each.definition() for each in self.inputs()]
        settings = [
            repr(value) if name in ("learner", "parallel", "points") else value
            for name, value in vars(self).items()
            if name not in (*ROLES, "key")
        ]
        return [inputs, settings]


def checked_input(source: Any, kind: Any, argument: str, example: str, folder: Path) -> Any:
    if not isinstance(source, kind):
        found = type(source).__name__
        raise TypeError(f"{argument}= takes a reader, such as {example}, not a {found}")
    return source.beside(folder)


def checked_instance(value: Any, kind: Any, argument: str, example: str) -> Any:
    if isinstance(value, type) or not isinstance(value, kind):
        raise TypeError(f"{argument}= takes an object such as {example}, not {value!r}")
    return value


def inputs_of(recipe: Recipe) -> Iterator[Input | Path]:
    """Yields its spec, its data and its features' files, and those of the parts that it needs."""
    recipes = [recipe]
    for each in recipes:
        yield each.key.file
        yield from each.inputs()
        yield from reach(each.code()).files
        for part in (*each.upstream(), *each.partners()):
            if hasattr(part, "recipe") and all(part.identity != seen.key for seen in recipes):
                recipes.append(part.recipe)
