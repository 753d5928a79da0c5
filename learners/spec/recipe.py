"""The arguments of `learn`, checked."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chares import InputError
from chares.learners.data.blocks import Labelling
from chares.learners.data.source import Input, Source
from chares.learners.embedding.vectors import Vectors
from chares.learners.protocols import Learner, Strategy
from chares.learners.spec.features import Feature, checked
from chares.learners.spec.fingerprint import digest
from chares.learners.spec.settings import whole_number

_LIMITS = {
    "prune": (0, 2**63 - 1),
    "cv": (2, 1000),
    "shards": (1, 65_536),
    "epochs": (1, 2**63 - 1),
    "seed": (0, 2**63 - 1),
}
# Bytecode is comparable only within one version of Python.
_PYTHON = sys.implementation.cache_tag


@dataclass(frozen=True, kw_only=True)
class Recipe(ABC):
    """What every family of learners is told."""

    shards: int | None
    epochs: int | None
    seed: int

    def __post_init__(self) -> None:
        for name, (low, high) in _LIMITS.items():
            value = getattr(self, name, None)
            if value is not None or (name in ("prune", "seed") and hasattr(self, name)):
                object.__setattr__(self, name, whole_number(f"{name}=", value, low, high))

    @property
    def effort(self) -> float:
        """Roughly the work on a byte of its input, beside a linear classifier's."""
        return 1

    @abstractmethod
    def inputs(self) -> list[Input]: ...

    @abstractmethod
    def upstream(self) -> list[Any]:
        """The vectors, or embeddings that are to be trained first, which it builds on."""

    def definition(self) -> str:
        """A digest by which another process knows this recipe. It reads no file."""
        inputs = [each.definition() for each in self.inputs()]
        parts = [
            repr(value) if name in ("learner", "parallel") else value
            for name, value in vars(self).items()
            if name not in ("data", "test")
        ]
        return digest([inputs, parts], as_declared=True)


@dataclass(frozen=True, kw_only=True)
class ClassifierRecipe(Recipe):
    label: Feature
    features: dict[str, Feature]
    data: Source
    test: Source | None
    learner: Learner
    parallel: Strategy | None
    prune: int
    cv: int | None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.parallel and self.parallel.serves != self.learner.traits.needs:
            is_sweep = self.learner.traits.needs == "sweeps"
            usable = "Chain(), Average() or CoCoA()" if is_sweep else "Sum()"
            raise InputError(f"{self.learner} runs under {usable}, not {self.parallel}")

    def inputs(self) -> list[Input]:
        return [each for each in (self.data, self.test) if each]

    def upstream(self) -> list[Any]:
        found = (each for feature in self.features.values() for each in feature.upstream())
        return list({id(each): each for each in found}.values())

    def features_with(self, saved: list[Vectors]) -> dict[str, Feature]:
        """The features, reading a model's own copies of what is upstream."""
        copies = dict(zip(map(id, self.upstream()), saved, strict=True))
        return {name: feature.with_upstream(copies) for name, feature in self.features.items()}

    def labelling(self, role: str) -> Labelling:
        """How the labels of the `data` or the `test` are read."""
        task = self.learner.traits.task
        if task == "detection" and role == "data" and not self.cv:
            return None
        return "numbers" if task == "regression" else "classes"

    def signature(self) -> dict[str, Any]:
        """What a model remembers of its features, to notice being used with others."""
        code = {name: digest(feature, code_only=True) for name, feature in self.features.items()}
        return {"python": _PYTHON, "features": code}

    def check_signature(self, saved: dict[str, Any], path: Path) -> None:
        theirs, ours = saved["features"], self.signature()["features"]
        if theirs.keys() != ours.keys():
            problem = f"the features [{', '.join(theirs)}], but the spec has [{', '.join(ours)}]"
        elif saved["python"] == _PYTHON and theirs != ours:
            changed = next(name for name in ours if ours[name] != theirs[name])
            problem = f"another definition of the feature {changed}"
        else:
            return
        raise InputError(f"{path} was trained with {problem}; train it again, or use its own spec")


def named_features(using: object) -> dict[str, Feature]:
    """Flattens nested lists. Different features of one name, such as lambdas, get a number."""
    named: dict[str, Feature] = {}
    for feature in dict.fromkeys(_flatten(using)):
        name, number = feature.name, 1
        while name in named:
            number += 1
            name = f"{feature.name}#{number}"
        named[name] = feature
    if not named:
        raise InputError("using= needs at least one feature")
    return named


def checked_input(source: Any, kind: Any, argument: str, example: str, folder: Path) -> Any:
    if not isinstance(source, kind):
        found = type(source).__name__
        raise TypeError(f"{argument}= takes a reader, such as {example}, not a {found}")
    return source.beside(folder)


def checked_instance(value: Any, kind: type, argument: str, example: str) -> Any:
    if isinstance(value, type) or not isinstance(value, kind):
        raise TypeError(f"{argument}= takes an object such as {example}, not {value!r}")
    return value


def _flatten(using: object) -> Iterator[Feature]:
    if isinstance(using, list | tuple):
        for each in using:
            yield from _flatten(each)
    else:
        yield checked(using, "each item of using=")
