"""What everything that `learn` returns can do: be named, trained, saved and loaded."""

import copy
import functools
import importlib
import json
import os
import re
import sys
from collections.abc import Iterable, Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import Any, ClassVar, Generic, Protocol, Self, TypeVar, cast

import chares
from chares.learners.console import note, stdout_to_stderr
from chares.learners.data import model_file
from chares.learners.data.model_file import StoredModel
from chares.learners.data.outputs import check_not_input, remember_inputs
from chares.learners.data.store import from_json, read_json
from chares.learners.engine import driver, run_directory, spec_import
from chares.learners.engine.recipe import AnyRecipe, DeclaredPart, Recipe
from chares.learners.engine.report import Report
from chares.learners.engine.run_directory import model_path, report_path
from chares.learners.features.upstream import model_in_use
from chares.learners.fingerprints.digests import Surroundings

MOVE_IT = "move the features and learn(…) into a file of their own"

# While this is set, a part is pickled with its data, to be trained, and not with its model.
_is_sending_declarations = ContextVar("sending declarations", default=False)


class _OtherImportError(chares.InputError):
    """The ranks have imported one of the user's modules, and it is not as the driver has it."""


class Model(Protocol):
    def save(self, path: Path) -> None: ...

    def to_stored(self) -> StoredModel: ...


ModelT = TypeVar("ModelT", bound=Model)
ReportT = TypeVar("ReportT", bound=Report)


class Part(DeclaredPart, Generic[ModelT, ReportT]):
    """A family's subclass adds the methods by which a user asks its model.

    `class Embedding(Part, learner=EmbeddingLearner, recipe=EmbeddingRecipe)` is all that `learn`
    needs in order to declare that family for those learners.
    """

    # By the base class of a family's learners, it has the family's part and recipe.
    families: ClassVar[dict[type, tuple[type["AnyPart"], type[AnyRecipe]]]] = {}
    recipe: Recipe[ModelT]
    _unrevived: StoredModel | None = None  # A driver has sent it this model, which it had loaded.

    def __init_subclass__(
        cls, learner: type | None = None, recipe: type[AnyRecipe] | None = None
    ) -> None:
        super().__init_subclass__()
        if learner and recipe:
            Part.families[learner] = cls, recipe

    def __init__(
        self, recipe: Recipe[ModelT], name: str | None, home: Mapping[str, object]
    ) -> None:
        """`home` has the variables of the module that declares it."""
        self.recipe, self._name, self._home = recipe, name, home
        self._model: ModelT | None = None
        self._was_loaded = False
        self._pickled: tuple[ModelT | None, bytes] = None, b""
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

    def train(self, ranks: int | None = None) -> ReportT:
        """Builds what is out of date: as a supervised job of so many `ranks`, or else in this
        process. Under `mpirun`, it builds on the ranks that are already running."""
        directory = self._directory
        stored = report_path(directory, self.name)
        for each in _needed_by(self):
            each._model = None
        if spec_import.current is not None:
            if not (spec_import.current.goes_past(self) and chares.refresh(stored).is_file()):
                raise spec_import.Halt
            report = from_json(self.recipe.report_type, read_json(stored))
        elif ranks is None or chares.rank_count() > 1:
            report = driver.build(recipes_of([self]), directory)[self.name]
        else:
            self._delegate(ranks)
            report = from_json(self.recipe.report_type, read_json(chares.refresh(stored)))
        self._model, self._was_loaded = self._read(model_path(directory, self.name)), False
        return cast(ReportT, report)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the model to one file, which with the spec is all that a server needs."""
        check_not_input(Path(path), self.recipe.all_inputs())
        self.trained().save(Path(path))

    def load(self, path: str | os.PathLike[str]) -> Self:
        """Uses the model in a file that `save` wrote, and returns this object."""
        self._model, self._was_loaded = self._read(model_file.located(path)), True
        return self

    def __repr__(self) -> str:
        return f"<{type(self).__name__.lower()} {self.name}>"

    def __copy__(self) -> Self:
        vars(twin := object.__new__(type(self))).update(vars(self))
        return twin

    def __reduce__(self) -> tuple[object, ...]:
        """Hands the model and its features to another process, as `multiprocessing` does."""
        from chares.learners.engine import pickling

        if _is_sending_declarations.get():
            stored = pickling.plain(self._whole_model()) if self._was_loaded else None
            return object.__new__, (type(self),), [self.state_without_model(), stored]
        model, contents = self._pickled
        if model is not self.trained():  # A pool pickles its function again for every task.
            contents = pickling.dumps([self, self._whole_model()])
            self._pickled = self.trained(), contents
        return _unpickled, (contents,)

    def __setstate__(self, state: "dict[str, object] | list[Any]") -> None:
        attributes, stored = state if isinstance(state, list) else (state, None)
        vars(self).update(attributes, _unrevived=stored)

    # The engine and other parts use what follows. The manual promises none of it.

    @property
    def identity(self) -> object:
        return self.recipe.origin

    @property
    def title(self) -> str:  # type: ignore[override]
        return f"the model {self.name}"

    @property
    def is_loaded(self) -> bool:
        return self._was_loaded

    def use(self, stored: StoredModel) -> Self:
        """Takes a model that is known to be its own."""
        self._model, self._was_loaded = self.revive(stored), True
        return self

    def trained(self) -> ModelT:
        in_use: ModelT | None = model_in_use(self)
        if in_use is not None:
            return in_use
        # Threads that get here together each load an equal model, which is harmless.
        if self._model is None and self._unrevived is not None:
            self._model = self.revive(self._unrevived)
        elif self._model is None:
            self._model = self._read(built_model(self))
        return self._model

    def revive(self, stored: StoredModel) -> ModelT:
        return self.recipe.revive(stored)

    def state_without_model(self) -> dict[str, object]:
        """The module that declared it stays behind too."""
        fresh: dict[str, object] = {"_home": {}, "_model": None, "_pickled": (None, b"")}
        return vars(self) | fresh | {"_name": self.name, "_unrevived": None}

    # A family may override these.

    def _fallback_name(self) -> str:
        return type(self.recipe.learner).__name__.lower()

    def _read(self, path: Path) -> ModelT:
        return self.revive(model_file.read(path))

    def _whole_model(self) -> StoredModel:
        """Returns all that another process needs in order to answer."""
        return self.trained().to_stored()

    def _handed_out(self) -> ModelT:
        """Returns the model for a user, who may save it with the model's own methods."""
        return remember_inputs(self.trained(), self.recipe.all_inputs)

    @property
    def _directory(self) -> Path:
        return chares.directory(self.recipe.origin.file)

    def _delegate(self, ranks: int) -> None:
        """Has a supervised job build the part, which its ranks are sent or else import."""
        from pickle import PicklingError  # noqa: TID251

        recipes, origin = recipes_of([self]), self.recipe.origin
        inputs = [x for each in recipes.values() for x in each.inputs()]
        resumable = all(each.can_be_reread() for each in inputs)
        has_file = origin.file.suffix == ".py" and origin.file.is_file()
        reads_input = any(Path("/dev/stdin") in each.files() for each in inputs)
        # Importing a script would run its code again. But only then do the ranks get its input.
        if not has_file or (self._home.get("__name__") == "__main__" and not reads_input):
            try:
                return self._send_to_ranks(recipes, ranks, resumable)
            except (PicklingError, _OtherImportError) as error:
                if not has_file:
                    raise chares.InputError(f"cannot train {self.name}: {error}") from None
                reason = str(error).rpartition(";")[0]
                note(f"{self.name}: the ranks run {origin.file.name} again, since {reason}")
        request = {
            "file": str(origin.file),
            "package": origin.package,
            "name": self.name,
            "definition": self.recipe.definition(),
            "directory": str(self._directory),
            "argv": sys.argv,
            "path": list(map(str, sys.path)),
        }
        command = ["-P", "-m", "chares.learners.commands.train_on_ranks", json.dumps(request)]
        chares.supervise(command, ranks, directory=self._directory, resumable=resumable)

    def _send_to_ranks(self, recipes: dict[str, AnyRecipe], ranks: int, resumable: bool) -> None:
        from pickle import PicklingError  # noqa: TID251

        # Declaring a part imports the classes that its messages name, and unpickling it would not.
        modules = [x for x in list(sys.modules) if re.match(r"chares\.learners\.(?!estimators)", x)]
        surroundings = Surroundings.of(_code_of(recipes))
        build = functools.partial(_build_sent, modules, recipes, surroundings, self._directory)
        token = _is_sending_declarations.set(True)
        try:
            chares.run_on_ranks(build, ranks, directory=self._directory, resumable=resumable)
        except Exception as error:
            if isinstance(error, PicklingError) or getattr(error, "exit_status", 1) == 2:
                raise
            kind = "" if isinstance(error, chares.InputError) else f"{type(error).__name__}: "
            raise RuntimeError(f"the job failed: {kind}{error}") from error.__cause__
        finally:
            _is_sending_declarations.reset(token)


def _code_of(recipes: dict[str, AnyRecipe]) -> list[object]:
    return [[each.features_and_constraints(), each.other_code()] for each in recipes.values()]


def _build_sent(
    modules: list[str], recipes: dict[str, AnyRecipe], surroundings: Surroundings, directory: Path
) -> None:
    for name in modules:
        importlib.import_module(name)
    if differs := surroundings.take_on(_code_of(recipes)):
        raise _OtherImportError(
            f"{differs} is not what a fresh import of its module gives; reload a module that you "
            "have edited, and set up its variables in the module itself"
        )
    with stdout_to_stderr():
        driver.build(recipes, directory)


AnyPart = Part[Any, Any]


def built_model(part: AnyPart) -> Path:
    """Returns the file of the part's last model, if that was trained for its declaration."""
    if not (path := chares.refresh(model_path(part._directory, part.name))).is_file():
        raise chares.InputError(
            f"{part.name} is not trained: there is no {path}; run `chares train "
            f"{part.recipe.origin.file.name}`, or call {part.name}.train() or "
            f"{part.name}.load(path)"
        )
    if differs := run_directory.other_declaration(path, part.recipe.declaration):
        raise chares.InputError(
            f"{path} was trained for another declaration of {part.name}, in which {differs} "
            f"differs; train this one, with a name= of its own if both are wanted, or use that "
            "model anyway with load(path) or --model"
        )
    return path


def recipes_of(parts: Iterable[AnyPart]) -> dict[str, AnyRecipe]:
    """Returns, by name, the recipes of the parts and of all that is built with them."""
    recipes: dict[str, AnyRecipe] = {}
    for each in (need for part in parts for need in [*_needed_by(part), part]):
        if recipes.setdefault(each.name, each.recipe) is not each.recipe:
            raise chares.InputError(f"two learned parts are named {each.name}; pass name=")
    return recipes


def topmost(parts: Iterable[AnyPart]) -> list[AnyPart]:
    """Returns those of the parts that none of the others builds on."""
    parts = list(parts)
    below = {need.name for each in parts for need in _needed_by(each, with_partners=False)}
    return [each for each in parts if each.name not in below]


def rename(part: AnyPart, name: str) -> None:
    part._name = name


def _needed_by(part: AnyPart, with_partners: bool = True) -> list[AnyPart]:
    """Lists what is built with it, farthest first: not what was loaded, or is another spec's."""
    found = [part]
    for recipe in (each.recipe for each in found):
        for each in recipe.upstream() + (recipe.partners() if with_partners else []):
            is_new = isinstance(each, Part) and not each._was_loaded and each not in found
            if is_new and isinstance(each, Part) and each._directory == part._directory:
                found.append(each)
    return found[:0:-1]


def _unpickled(contents: bytes) -> AnyPart:
    return copy.copy(_revived(contents))


@functools.lru_cache(2)
def _revived(contents: bytes) -> AnyPart:
    from chares.learners.engine import pickling

    part, stored = cast(tuple[AnyPart, StoredModel], pickling.loads(contents))
    return part.use(stored)
