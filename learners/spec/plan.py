"""Compiles a recipe into stages, each named by a fingerprint of all that goes into it.

A stage's files live in a folder named by that fingerprint, and it is done once its result is
written there. So nothing is ever invalidated: a changed stage simply has a new, empty folder.
"""

import functools
import shutil
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chares.learners.console import note
from chares.learners.data.store import read_json, write_json
from chares.learners.spec.fingerprint import digest
from chares.learners.spec.recipe import ClassifierRecipe

# Raise this when a stage's files or results change, so that older caches are passed over.
_CACHE_VERSION = "1"


@dataclass(frozen=True)
class Stage:
    kind: str
    ingredients: dict[str, str]  # a digest of each thing that can change, under its name
    home: Path

    @property
    def folder(self) -> Path:
        return self.home / f"{self.kind.replace(' ', '-')}-{digest(self.ingredients)}"

    def result(self) -> Any:
        """None until the stage is done."""
        return read_json(self.folder / "result.json")

    def begin(self) -> Path:
        self.folder.mkdir(parents=True, exist_ok=True)
        write_json(self.home / f"{self.kind.replace(' ', '-')}.json", self.ingredients)
        return self.folder

    def finish(self, result: object) -> None:
        write_json(self.folder / "result.json", result)

    def changes(self) -> str | None:
        """How this differs from the stage of its kind that last began, if it does."""
        before = read_json(self.home / f"{self.kind.replace(' ', '-')}.json")
        if before is None:
            return None
        now = self.ingredients
        changes = [
            f"{name} {'is new' if name not in before else 'changed' if name in now else 'is gone'}"
            for name in now | before
            if before.get(name) != now.get(name)
        ]
        return ", ".join(changes) or None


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

    def remove_outdated(self) -> None:
        current = {stage.folder for stage in self.stages()}
        for folder in self.train.home.iterdir():
            if folder.is_dir() and folder not in current:
                (folder / "result.json").unlink(missing_ok=True)  # first, in case of a kill
                shutil.rmtree(folder)


@dataclass(frozen=True, kw_only=True)
class ClassifierPlan(Plan):
    recipe: ClassifierRecipe
    signature: dict[str, Any]  # taken before any feature has run
    extract: Stage
    extract_test: Stage | None
    lexicon: Stage
    validate: Stage | None

    def stages(self) -> list[Stage]:
        before = self.extract, self.extract_test, self.lexicon
        return [each for each in (*before, self.train, self.validate, self.evaluate) if each]


def model_path(directory: Path, name: str) -> Path:
    return directory / "models" / f"{name}.model"


def report_path(directory: Path, name: str) -> Path:
    return directory / "models" / f"{name}.json"


def make_stage(directory: Path, name: str, kind: str, *ingredients: dict[str, str]) -> Stage:
    merged = {key: value for each in ingredients for key, value in each.items()}
    return Stage(kind, merged | {"the cache's format": _CACHE_VERSION}, directory / "cache" / name)


def settings_of(holder: object, *names: str) -> dict[str, str]:
    return {f"{name}=": repr(getattr(holder, name)) for name in names}


def plan_classifier(
    name: str, recipe: ClassifierRecipe, directory: Path, spool: Path
) -> ClassifierPlan:
    stage = functools.partial(make_stage, directory, name)
    code = {f"the feature {name}": digest(feature) for name, feature in recipe.features.items()}
    code["the label"] = digest(recipe.label)
    data = {"the data": recipe.data.fingerprint(spool)}
    data["the kind of label"] = f"{recipe.learner.traits.task}, {recipe.labelling('data')}"
    test = {"the test data": recipe.test.fingerprint(spool)} if recipe.test else None
    if test:
        test["the kind of test label"] = str(recipe.labelling("test"))
    prune = settings_of(recipe, "prune")
    training = settings_of(recipe, "learner", "parallel", "shards", "epochs", "seed")

    trained = code, data, prune, training
    return ClassifierPlan(
        name=name,
        recipe=recipe,
        signature=recipe.signature(),
        directory=directory,
        extract=stage("extract", code, data),
        extract_test=stage("extract test", code, test) if test else None,
        lexicon=stage("lexicon", code, data, prune),
        train=stage("train", *trained),
        validate=stage("cross-validate", *trained, {"cv=": str(recipe.cv)}) if recipe.cv else None,
        evaluate=stage("evaluate", *trained, test) if test else None,
    )
