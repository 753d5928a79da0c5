"""What everything that `learn` returns can do: be named, trained, saved and loaded."""

import copy
import functools
import json
import os
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Generic, Protocol, Self, TypeVar

import chares
from chares.learners.data import model_file
from chares.learners.data.model_file import StoredModel
from chares.learners.data.outputs import check_not_input, remember_inputs
from chares.learners.data.store import from_json, read_json
from chares.learners.engine import driver, run_directory, spec_import
from chares.learners.engine.recipe import Recipe, inputs_of
from chares.learners.engine.stages import model_path, report_path
from chares.learners.features.upstream import model_in_use
from chares.learners.fingerprints.upstream import LearnedPart

MOVE_IT = "move the features and learn(…) into a file of their own"


class Model(Protocol):
    def save(self, path: Path) -> None: ...


RecipeT = TypeVar("RecipeT", bound=Recipe)
ModelT = TypeVar("ModelT", bound=Model)
ReportT = TypeVar("ReportT")


class Part(LearnedPart, ABC, Generic[RecipeT, ModelT, ReportT]):
    _REPORT: type[ReportT]

    def __init__(self, recipe: RecipeT, name: str | None, home: dict[str, Any], file: Path) -> None:
        self.recipe, self._name, self._home, self._file = recipe, name, home, file
        self._model: ModelT | None = None
        self._was_loaded = False
        self._pickled: tuple[ModelT | None, bytes] = None, b""
        origin = recipe.key
        origin.file, origin.package = file, home.get("__package__")
        origin.is_imported = spec_import.current is not None
        if spec_import.current is not None:
            spec_import.current.declared.append(self)

    @property
    def name(self) -> str:
        """The name of its model and caches in the run's directory."""
        if self._name is None:
            variables = [name for name, value in list(self._home.items()) if value is self]
            fallback = re.sub(r"\W+", "_", self._fallback_name())
            self._name = min(variables, key=lambda name: name.startswith("_"), default=fallback)
        return self._name

    @property
    def identity(self) -> object:
        return self.recipe.key

    @property
    def title(self) -> str:  # type: ignore[override]
        return f"the model {self.name}"

    def __repr__(self) -> str:
        return f"<{type(self).__name__.lower()} {self.name}>"

    def __copy__(self) -> Self:
        vars(twin := object.__new__(type(self))).update(vars(self))
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        """Hands the model and its features to another process, as `multiprocessing` does."""
        from chares.learners.engine import pickling

        model, contents = self._pickled
        if model is not self.trained():  # a pool pickles its function for every task
            contents = pickling.dumps([self, self.to_stored()])
            self._pickled = self.trained(), contents
        return _unpickled, (contents,)

    def train(self, ranks: int | None = None) -> ReportT:
        """Builds what is out of date: as a supervised job of so many `ranks`, or else in this
        process. Under `mpirun`, it builds on the ranks that are already running."""
        directory = chares.directory(self._file)
        stored = report_path(directory, self.name)
        for each in self._needs():
            each._model = None
        if spec_import.current is not None:
            if not (spec_import.current.goes_past(self) and chares.refresh(stored).is_file()):
                raise spec_import.Halt
            report = from_json(self._REPORT, read_json(stored))
        elif ranks is None or chares.rank_count() > 1:
            report = driver.build(self._recipes(), directory)[self.name]
        else:
            self._delegate(ranks, directory)
            report = from_json(self._REPORT, read_json(chares.refresh(stored)))
        self._model, self._was_loaded = self._read(self._model_path()), False
        return report

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the model to one file, which with the spec is all that a server needs."""
        check_not_input(Path(path), inputs_of(self.recipe))
        self.trained().save(Path(path))

    def load(self, path: str | os.PathLike[str]) -> Self:
        """Uses the model in a file that `save` wrote, and returns this object."""
        self._model, self._was_loaded = self._read(model_file.located(path)), True
        return self

    def to_stored(self) -> StoredModel:
        model: Any = self.trained()
        stored: StoredModel = model.to_stored()
        return stored

    def _without_model(self) -> dict[str, Any]:
        """Returns its attributes, for pickling. The module that declared it stays behind."""
        fresh: dict[str, Any] = {"_home": {}, "_model": None, "_pickled": (None, b"")}
        return vars(self) | fresh | {"_name": self.name}

    def _fallback_name(self) -> str:
        return type(self.recipe.learner).__name__.lower()

    def _read(self, path: Path) -> ModelT:
        return self.revive(model_file.read(path))

    @abstractmethod
    def revive(self, stored: StoredModel) -> ModelT: ...

    def _needs(self, partners: bool = True) -> list["Part[Any, Any, Any]"]:
        """What is built with it, farthest first: not what was loaded, or is another spec's."""
        found, home = [self], chares.directory(self._file)
        for part in found:
            for each in part.recipe.upstream() + part.recipe.partners() * partners:
                is_own = isinstance(each, Part) and not each._was_loaded
                if is_own and each not in found and chares.directory(each._file) == home:
                    found.append(each)
        return list(found[:0:-1])

    def _recipes(self) -> dict[str, Recipe]:
        return recipes_of([self])

    def _delegate(self, ranks: int, directory: Path) -> None:
        if self._file.suffix != ".py" or not self._file.is_file():
            raise chares.InputError(
                f"the ranks cannot import {self.name}, which was declared in a notebook or at a "
                f"prompt; {MOVE_IT} and import it from there, or call train() without ranks="
            )
        request = {
            "file": str(self._file),
            "package": self._home.get("__package__"),
            "name": self.name,
            "definition": self.recipe.definition(),
            "directory": str(directory),
            "argv": sys.argv,
            "path": list(map(str, sys.path)),
        }
        command = ["-P", "-m", "chares.learners.commands.delegated", json.dumps(request)]
        inputs = (each for recipe in self._recipes().values() for each in recipe.inputs())
        resumable = all(each.can_be_reread() for each in inputs)
        chares.supervise(command, ranks, directory=directory, resumable=resumable)

    def trained(self) -> ModelT:
        in_use: ModelT | None = model_in_use(self)
        if in_use is not None:
            return in_use
        # Threads that get here together each load an equal model, which is harmless.
        if self._model is None:
            self._model = self._read(self._built_model())
        return self._model

    def _handed_out(self) -> ModelT:
        """The trained model, for a caller who may save it with the model's own methods."""
        return remember_inputs(self.trained(), functools.partial(inputs_of, self.recipe))

    def _model_path(self) -> Path:
        return model_path(chares.directory(self._file), self.name)

    def _built_model(self) -> Path:
        if not (path := chares.refresh(self._model_path())).is_file():
            raise chares.InputError(
                f"{self.name} is not trained: there is no {path}; run `chares train "
                f"{self._file.name}`, or call {self.name}.train() or {self.name}.load(path)"
            )
        if differs := run_directory.other_declaration(path, self.recipe):
            raise chares.InputError(
                f"{path} was trained for another declaration of {self.name}, in which {differs} "
                f"differs; train this one, with a name= of its own if both are wanted, or use that "
                "model anyway with load(path) or --model"
            )
        return path


def _unpickled(contents: bytes) -> Any:
    return copy.copy(_revived(contents))


@functools.lru_cache(2)
def _revived(contents: bytes) -> Any:
    from chares.learners.engine import pickling

    part, stored = pickling.loads(contents)
    part._model, part._was_loaded = part.revive(stored), True
    return part


def recipes_of(parts: Iterable[Part[Any, Any, Any]]) -> dict[str, Recipe]:
    """With what the parts need."""
    recipes: dict[str, Recipe] = {}
    for each in (need for part in parts for need in [*part._needs(), part]):
        if recipes.setdefault(each.name, each.recipe) is not each.recipe:
            raise chares.InputError(f"two learned parts are named {each.name}; pass name=")
    return recipes
