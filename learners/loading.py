"""`load`, which opens a saved model of any family without its spec."""

import importlib
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn

from chares import InputError, learners
from chares.learners import read
from chares.learners.classifier.description import DECLARATION
from chares.learners.classifier.part import Classifier
from chares.learners.classifier.recipe import ClassifierRecipe
from chares.learners.data import model_file
from chares.learners.data.model_file import StoredModel
from chares.learners.data.source import Source
from chares.learners.data.store import Json
from chares.learners.engine.part import AnyPart
from chares.learners.engine.recipe import Origin
from chares.learners.features.extraction import INDICES
from chares.learners.features.feature import (
    Column,
    Conjunction,
    Feature,
    FeatureError,
    Function,
    ngrams,
)
from chares.learners.features.fitted import TextDefault, nb_weighted, scaled, tfidf
from chares.learners.features.graph import FeatureGraph
from chares.learners.features.label_sets import multilabel
from chares.learners.features.text import char_ngrams, tokens
from chares.learners.features.upstream import LearnedPart, Upstream, model_in_use
from chares.learners.linear.learner import Learner, Traits
from chares.learners.strategies.sharded_problems import TaskKind
from chares.learners.strategies.strategy import ProblemKind

# Each kind of model is opened by a class of ours, which is imported only if a file needs it.
_MODELS = {
    "set of vectors": "embedding.vectors:Vectors",
    "lookup table": "features.lookup:Lookup",
    "recurrent language model": "language.model:LanguageModel",
    "n-gram language model": "language.model:LanguageModel",
    "mixture of language models": "language.model:LanguageModel",
    "layered image model": "vision.model:ImageModel",
    "Leabra model": "leabra.model:LeabraModel",
}
_CLASSIFIERS = "linear model", "sparse linear model", "label tree", "tagger", "custom model"
_FEATURES: dict[str, Callable[..., Feature]] = {
    "column": Column,
    "function": lambda is_real, inner, of, over: (
        _ours("tagging.spelling:WordFeature")(inner, of)
        if isinstance(inner, str)
        else Function(inner, bool(is_real), of, over)
    ),
    "indices": lambda: INDICES,
    "&": Conjunction,
    "ngrams": ngrams,
    "tokens": tokens,
    "char_ngrams": char_ngrams,
    "tfidf": tfidf,
    "nb_weighted": nb_weighted,
    "scaled": scaled,
    "text": lambda pairs: TextDefault(pairs.of.of.name),
    "multilabel": multilabel,
    "learned": lambda part: part.as_feature(),
    "window": lambda *given: _ours("tagging.features:window")(*given),
    "history": lambda lag: _ours("tagging.features:history")(lag),
    "gazetteer": lambda of, ignore_case, _: _ours("tagging.gazetteer:Gazetteer")(
        {}, of, ignore_case
    ),
    "embed": lambda of, vectors: _ours("embedding.feature:Embed")(of, vectors),
    "codes": lambda network: _ours("vision.feature:Codes")(network),
    "pixels": lambda: _ours("vision.feature:pixels"),
}


def load(path: str | os.PathLike[str]) -> Any:
    """Opens a saved model, if all its features are built in.

    It returns a `Classifier`, `Vectors`, a `LanguageModel`, an `ImageModel`, a `LeabraModel`, or
    clusters that can be called with a word. The file is memory-mapped, so replace it only by
    renaming another over it, as `save` does.
    """
    return opened(model_file.read(model_file.located(path), mapped=True, checked=True))


def part_for(path: Path, data: str) -> AnyPart:
    """Declares a part around a saved model, for `chares eval` and `chares predict` on `data`."""
    stored = model_file.read(path, mapped=True, checked=True)
    if stored.kind in _CLASSIFIERS:
        return _declared(stored, path.name, data).use(stored)
    # Applying a model involves no learner, so any of its family will do.
    if (family := _MODELS.get(stored.kind, "")).startswith("language"):
        given = read.text("-"), learners.KneserNey()
    elif family.startswith(("vision", "leabra")):
        given = read.images("-"), learners.Network([learners.Softmax()])  # type: ignore[assignment]
    else:
        raise InputError(f"{path} holds a {stored.kind}, which predicts nothing; load() opens it")
    _ours(family)  # This makes the family know the kind.
    part = learners.learn(data=given[0], learner=given[1], name="model")
    return part.use(stored)


def opened(stored: StoredModel) -> Any:
    if stored.kind in _CLASSIFIERS:
        return _declared(stored, stored.path.stem).use(stored)
    stored.check(stored.kind in _MODELS, "kind")
    return _ours(_MODELS[stored.kind]).revive(stored)


class LoadedClassifier(Classifier):
    """A classifier that was declared from its model's file."""

    def train(self, ranks: int | None = None) -> NoReturn:
        raise InputError(
            f"{self.name} was loaded without its data; to continue it, pass it to learn as start="
        )


@dataclass(frozen=True)
class _Trained(Learner):
    """Stands for the learner of a loaded model, of which only the task still matters."""

    task: TaskKind

    @property
    def traits(self) -> Traits:
        return Traits(self.task, ProblemKind.EXACT_SWEEP, "loss")

    def _cannot_train(self, *given: object) -> NoReturn:
        raise TypeError("a loaded model has no learner")

    default_strategy = problems = assemble = data_warnings = _cannot_train  # type: ignore[assignment]


class _UnknownLabel(Feature):
    """Stands for a label that the user's code computed, which only scoring needs."""

    name = "the label"

    def __call__(self, example: object) -> NoReturn:
        raise FeatureError(
            "this model's label is a function of your own, so score it with its spec"
        )

    def definition(self) -> list[object]:
        return ["unknown label"]


class _HeldModel(LearnedPart):
    """Stands for vectors or an image model that a loaded classifier's file holds."""

    def __init__(self, stored: StoredModel, name: str) -> None:
        self._model, self.name, self.title = opened(stored), name, f"the model {name}"

    def trained(self) -> Any:
        return model_in_use(self) or self._model

    def revive(self, stored: StoredModel) -> Any:
        return self._model


def _declared(stored: StoredModel, name: str, data: str | None = None) -> LoadedClassifier:
    if DECLARATION not in stored.fields:
        raise InputError(
            f"{stored.path} needs its spec, since it has features or other code of your own, or "
            "was trained by an earlier release; import the spec and call its part's load(path), or "
            "use `chares predict SPEC.py --model`"
        )
    given, held = stored.field(DECLARATION, dict), stored.held("upstream")
    below: dict[int, Upstream] = {}
    made: dict[int, Feature] = {}

    def build(tree: Json, owner: str = "") -> Any:
        if not isinstance(tree, dict):
            return tree
        if (number := tree.get("model")) is not None:
            make = _declared if held[number].kind in _CLASSIFIERS else _HeldModel
            if number not in below:
                below[number] = make(held[number], owner)
            return below[number]
        feature = _FEATURES[tree["kind"]](*(build(x, tree["name"]) for x in tree["arguments"]))
        if "number" in tree:
            feature = made.setdefault(tree["number"], feature)
        if feature.name != tree["name"]:
            feature.name = str(tree["name"])
        return feature

    try:
        label = build(given["label"]) or _UnknownLabel()
        if given["task"] == "multilabel" and not given["label"]:
            label = multilabel(label)
        recipe = ClassifierRecipe(
            label=label,
            features={name: build(given["features"][name]) for name in given["order"]},
            data=_source(given["data"]),
            learner=_Trained(given["task"]),
            neighbours=[_ours("tagging.decoding:valid_bio")] if given["valid_bio"] else [],
            origin=Origin(stored.path.absolute()),
        )
    except (LookupError, TypeError, AttributeError, RecursionError):
        raise model_file.damaged(stored.path, "its declaration cannot be read") from None
    stored.check((stored.kind == "tagger") == recipe.is_tagger, DECLARATION)
    if data and given["data"]["reader"] not in ("conll", "spans", "libsvm", "images"):
        recipe = replace(recipe, data=_rows_at(data, recipe))
    return LoadedClassifier(recipe, name, {})


def _source(given: dict[str, Json]) -> Source:
    """Returns standard input in the format of the training data, for `chares predict` to move."""
    reader, columns = given["reader"], list(map(str, given["columns"])) or None
    if reader in ("table", "conll"):
        return (read.table if reader == "table" else read.conll)("-", columns)
    if reader == "spans":
        return replace(read.spans("-"), columns=tuple(columns or ()))  # type: ignore[type-var]
    plain = {x: getattr(read, x) for x in ("jsonl", "libsvm", "folders", "fasttext", "images")}
    source: Source = plain[reader]("-")
    return source


def _rows_at(path: str, recipe: ClassifierRecipe) -> Source:
    """Returns a reader of the format that a file shows, or else of the training data's.

    Whoever is given a model need not know what it was trained from.
    """
    from chares.learners.data.folders import Folders
    from chares.learners.data.formats import source_for
    from chares.learners.data.table import Table

    if not isinstance(found := source_for(path), Table):
        return found
    trained_on, is_table = recipe.data, {".csv", ".tsv", ".xlsx"} & set(Path(path.lower()).suffixes)
    if isinstance(trained_on, Table) and trained_on.given.columns:
        return trained_on
    if not (is_table or isinstance(trained_on, Table | Folders)):
        return trained_on
    # A label and one text need no header.
    text = FeatureGraph(recipe.features).text_column
    return read.table("-", [recipe.label.name, text] if text else None)


def _ours(name: str) -> Any:
    module, attribute = name.split(":")
    return getattr(importlib.import_module(f"chares.learners.{module}"), attribute)
