"""The arguments of `learn`, checked."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chares import InputError
from chares.learners.data.blocks import Labelling
from chares.learners.data.source import Source
from chares.learners.protocols import Learner, Strategy
from chares.learners.spec.features import Feature, checked
from chares.learners.spec.fingerprint import digest

_MOST_SHARDS = 65_536
# Bytecode is comparable only within one version of Python.
_PYTHON = sys.implementation.cache_tag


@dataclass(frozen=True)
class Recipe:
    label: Feature
    features: dict[str, Feature]
    data: Source
    test: Source | None
    learner: Learner
    parallel: Strategy | None
    prune: int
    cv: int | None
    shards: int | None
    epochs: int | None
    seed: int

    def __post_init__(self) -> None:
        limits = {
            "prune": (0, 2**63 - 1),
            "cv": (2, 1000),
            "shards": (1, _MOST_SHARDS),
            "epochs": (1, 2**63 - 1),
            "seed": (0, 2**63 - 1),
        }
        for name, (low, high) in limits.items():
            value = getattr(self, name)
            if value is None and name not in ("prune", "seed"):
                continue
            if (
                isinstance(value, bool)
                or not hasattr(value, "__index__")
                or not low <= value <= high
            ):
                span = f"from {low} to {high:,}" if high < 2**32 else f"of at least {low}"
                raise InputError(f"{name}= takes a whole number {span}, not {value!r}")
            object.__setattr__(self, name, int(value))
        if self.parallel and self.parallel.serves != self.learner.traits.needs:
            usable = (
                "Sum()" if self.parallel.serves == "sweeps" else "Chain(), Average() or CoCoA()"
            )
            raise InputError(f"{self.learner} runs under {usable}, not {self.parallel}")

    def labelling(self, role: str) -> Labelling:
        """How the labels of the `data` or the `test` are read."""
        task = self.learner.traits.task
        if task == "detection" and role == "data" and not self.cv:
            return None
        return "numbers" if task == "regression" else "classes"

    def definition(self) -> str:
        """A digest by which another process knows this recipe. It reads no file."""
        sources = [source and source.definition() for source in (self.data, self.test)]
        settings = [repr(value) for value in vars(self).values() if isinstance(value, int | None)]
        parts = repr(self.learner), repr(self.parallel), self.label, self.features
        return digest([sources, settings, *parts])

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


def checked_source(source: object, argument: str, folder: Path) -> Source:
    if not isinstance(source, Source):
        raise TypeError(
            f"{argument}= takes a reader, such as read.table(…), not a {type(source).__name__}"
        )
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
