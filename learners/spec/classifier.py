"""`learn`, and the classifier that it declares."""

import itertools
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np

import chares
from chares.learners import crew, driver
from chares.learners.data.blocks import Label
from chares.learners.data.extract import extract
from chares.learners.data.frame import is_frame, rows_of
from chares.learners.data.indexed import INDICES, Indexed
from chares.learners.data.row import Row
from chares.learners.data.source import Source
from chares.learners.data.store import read_json
from chares.learners.linear.model import LinearModel, probabilities
from chares.learners.protocols import Learner, Strategy
from chares.learners.report import Report
from chares.learners.spec import importing
from chares.learners.spec.features import Feature, checked, column
from chares.learners.spec.plan import model_path, report_path
from chares.learners.spec.recipe import Recipe, checked_instance, checked_source, named_features
from chares.native.arrays import Rows

_BATCH = 2048
MOVE_IT = "move the features and learn(…) into a file of their own"


def learn(
    label: Feature | None = None,
    *,
    using: Any = None,
    data: Source,
    learner: Learner,
    test: Source | None = None,
    prune: int = 1,
    cv: int | None = None,
    parallel: Strategy | None = None,
    shards: int | None = None,
    epochs: int | None = None,
    seed: int = 0,
    name: str | None = None,
) -> "Classifier":
    """Declares a classifier. Nothing is read or trained until `train()` or `chares train`.

    `label` defaults to the field of that name, and `using` to the indices of LIBSVM data.
    `prune` is the fewest training examples that a feature must occur in. `epochs` limits the
    passes over the data. `name` defaults to the variable that the result is assigned to.
    """
    home = sys._getframe(1).f_globals
    file = Path(home.get("__file__", "interactive")).absolute()
    data = checked_source(data, "data", file.parent)
    learner = checked_instance(learner, Learner, "learner", "SVM()")
    if using is None and not isinstance(data, Indexed):
        raise TypeError("learn needs using=, a feature or a list of them")
    if name is not None and not re.fullmatch(r"\w[\w.-]*", name):
        raise chares.InputError(
            f"name= names files, so it takes letters, digits, _ . -: not {name!r}"
        )
    recipe = Recipe(
        label=column("label") if label is None else checked(label, "the label"),
        features=named_features(INDICES if using is None else using),
        data=data,
        test=None if test is None else checked_source(test, "test", file.parent),
        learner=learner,
        parallel=parallel and checked_instance(parallel, Strategy, "parallel", "CoCoA()"),
        prune=prune,
        cv=cv,
        shards=shards,
        epochs=epochs,
        seed=seed,
    )
    return Classifier(recipe, name, home, file)


class Classifier:
    """What `learn` returns. Once trained or loaded, any number of threads can call it.

    An example is an object or a dict with the fields that the features read.
    """

    def __init__(self, recipe: Recipe, name: str | None, home: dict[str, Any], file: Path) -> None:
        self._recipe, self._name, self._home, self._file = recipe, name, home, file
        self._model: LinearModel | None = None
        if importing.current is not None:
            importing.current.declared.append(self)

    @property
    def name(self) -> str:
        """The name of its model and caches in the run's directory."""
        if self._name is None:
            variables = [name for name, value in list(self._home.items()) if value is self]
            fallback = re.sub(r"\W+", "_", self._recipe.label.name)
            self._name = min(variables, key=lambda name: name.startswith("_"), default=fallback)
        return self._name

    @property
    def labels(self) -> list[Label]:
        """The labels that it was trained on, sorted."""
        return list(self._trained().labels)

    def __repr__(self) -> str:
        return f"<classifier {self.name}>"

    def train(self, ranks: int | None = None) -> Report:
        """Builds what is out of date: as a supervised job of so many `ranks`, or else in this
        process. Under `mpirun`, it builds on the ranks that are already running."""
        directory = chares.directory(self._file)
        stored = report_path(directory, self.name)
        if importing.current is not None:
            if not (importing.current.goes_past(self) and stored.is_file()):
                raise importing.Halt
            report = Report.from_json(read_json(stored))
        elif ranks is None or chares.rank_count() > 1:
            report = driver.build({self.name: self._recipe}, directory)[self.name]
        else:
            self._delegate(ranks, directory)
            report = Report.from_json(read_json(stored))
        self._model = LinearModel.load(model_path(directory, self.name))
        return report

    def __call__(self, example: Any) -> Label:
        """The best label for one example or, in regression, the number."""
        return self.predict([example])[0]

    def scores(self, example: Any) -> dict[Label, float]:
        """Each label's score for one example. The highest wins; they are not probabilities."""
        model = self._trained()
        if not model.labels:
            raise TypeError(f"{self.name} predicts a number, so call {self.name}(example)")
        [rows] = self._batches(model, [example])
        return dict(zip(model.labels, model.scores(rows)[0].tolist(), strict=True))

    def probabilities(self, example: Any) -> dict[Label, float]:
        """Each label's probability for one example."""
        if not self._trained().logistic:
            raise TypeError(f"only LogisticRegression gives probabilities; see {self.name}.scores")
        scores = self.scores(example)
        return dict(
            zip(scores, probabilities(np.array([[*scores.values()]]))[0].tolist(), strict=True)
        )

    def predict(self, examples: Iterable[Any]) -> list[Label]:
        """The best label for each example of an iterable, or each row of a DataFrame."""
        if isinstance(examples, str | Mapping):
            raise TypeError(f"predict takes many examples; for one, call {self.name}(example)")
        model = self._trained()
        batches = self._batches(model, rows_of(examples) if is_frame(examples) else examples)
        return [answer for rows in batches for answer in model.answers(model.scores(rows))]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the model to one file, which with the spec is all that a server needs."""
        model, target = self._trained(), Path(path)
        if target.is_dir():
            raise IsADirectoryError(f"{path} is a folder; name the model's file")
        target.parent.mkdir(parents=True, exist_ok=True)
        model.save(target)

    def load(self, path: str | os.PathLike[str]) -> Self:
        """Uses the model in a file that `save` wrote, and returns this classifier."""
        model = LinearModel.load(Path(path))
        self._recipe.check_signature(model.signature, Path(path))
        self._model = model
        return self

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
            "definition": self._recipe.definition(),
            "directory": str(directory),
            "argv": sys.argv,
            "path": list(map(str, sys.path)),
        }
        command = ["-P", "-m", "chares.learners.commands.delegated", json.dumps(request)]
        sources = self._recipe.data, self._recipe.test
        resumable = all(source.can_be_reread() for source in sources if source)
        chares.supervise(command, ranks, directory=directory, resumable=resumable)

    def _trained(self) -> LinearModel:
        # Threads that get here together each load an equal model, which is harmless.
        if self._model is None:
            self.load(self._built_model())
        assert self._model is not None
        return self._model

    def _learned(self) -> list[object]:
        """What decides its answers, for the fingerprint of a feature that calls it."""
        if any(recipe is self._recipe for recipe in crew.recipes.values()):
            raise chares.InputError(
                f"a feature calls {self.name}, which this same run trains; train one classifier "
                f"at a time with --name, {self.name} first"
            )
        model = self._trained()
        return [self._recipe.features, model.labels, model.weights, model.intercepts]

    def _built_model(self) -> Path:
        path = model_path(chares.directory(self._file), self.name)
        if not path.is_file():
            raise chares.InputError(
                f"{self.name} is not trained: there is no {path}; run `chares train "
                f"{self._file.name}`, or call {self.name}.train() or {self.name}.load(path)"
            )
        return path

    def _batches(self, model: LinearModel, examples: Iterable[Any]) -> Iterator[Rows]:
        numbered = enumerate(Row(each) if isinstance(each, Mapping) else each for each in examples)
        while batch := list(itertools.islice(numbered, _BATCH)):
            block = extract(batch, self._recipe.features, None, "example {}".format)
            yield model.rows_of(block)
