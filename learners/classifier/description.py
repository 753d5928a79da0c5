"""Writes a classifier's declaration as plain data, so that `load` needs no spec.

That is possible only if no code of the user's decides its answers.
"""

from typing import TYPE_CHECKING, cast

from chares.learners.classifier.settings import ClassifierSettings, is_custom, user_functions_in
from chares.learners.data.sentences import SentenceSource
from chares.learners.data.source import Source
from chares.learners.data.store import Json
from chares.learners.engine.recipe import DeclaredPart
from chares.learners.features.extraction import INDICES
from chares.learners.features.feature import Feature
from chares.learners.features.upstream import Upstream
from chares.learners.fingerprints.digests import dependencies_of

if TYPE_CHECKING:
    from chares.learners.data.annotated import AnnotatedText

DECLARATION = "declaration"
# These are the readers by their classes' names. Any other source's rows are read as a table.
_READERS = {"JsonLines": "jsonl", "Libsvm": "libsvm", "Folders": "folders", "FastText": "fasttext"}


def describe(recipe: ClassifierSettings) -> dict[str, Json] | None:
    if not _is_built_in(recipe):
        return None
    parts, seen = [each.identity for each in recipe.upstream()], dict[Feature, int]()
    has_label = not (user_functions_in(recipe.label) or dependencies_of([recipe.label]).parts)
    return {
        "features": {name: _tree(each, parts, seen) for name, each in recipe.features.items()},
        "order": list(recipe.features),  # It numbers the models below, and features of one name.
        "label": _tree(recipe.label, parts, seen) if has_label else None,
        "task": recipe.task,
        "valid_bio": recipe.learns_spans,
        "data": _reader(recipe.data),
    }


def _is_built_in(recipe: ClassifierSettings) -> bool:
    features, below = recipe.features.values(), recipe.upstream()
    if recipe.constraints or is_custom(recipe.learner) or any(map(user_functions_in, features)):
        return False
    if recipe.data.is_raw_text and cast("AnnotatedText[object]", recipe.data).tokeniser:
        return False
    recipes = (each.recipe for each in below if isinstance(each, DeclaredPart))
    return len(dependencies_of(features).parts) == len(below) and all(
        _is_built_in(each) for each in recipes if isinstance(each, ClassifierSettings)
    )


def _tree(value: object, parts: list[object], seen: dict[Feature, int]) -> Json:
    """Returns a feature as its name, its kind and its arguments, and a model as its number.

    A feature has a number too. A tagger's keys tell one that is used twice from two equal ones.
    """
    if value is INDICES:
        return {"name": INDICES.name, "kind": "indices", "arguments": []}
    if isinstance(value, Feature):
        kind, *given = value.definition()
        arguments = [_tree(each, parts, seen) for each in given]
        arguments += [{"model": parts.index(each.identity)} for each in value.upstream()]
        number = seen.setdefault(value, len(seen))
        return {"name": value.name, "kind": kind, "arguments": arguments, "number": number}
    return {"model": parts.index(value.identity)} if isinstance(value, Upstream) else value


def _reader(data: Source) -> dict[str, Json]:
    if isinstance(data, SentenceSource):
        return {"reader": "spans" if data.is_raw_text else "conll", "columns": list(data.names())}
    reader = "images" if data.has_images else _READERS.get(type(data).__name__, "table")
    columns = getattr(getattr(data, "given", None), "columns", None)
    return {"reader": reader, "columns": list(columns or ())}
