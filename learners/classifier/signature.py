"""What every model records of its spec: the features' names, their files, and the models inside it.

`serving` decides whether a model may be used, and calls these checks first.
"""

import dataclasses
import sys

from chares import InputError
from chares.learners.classifier.settings import ClassifierSettings, user_functions_in
from chares.learners.console import count
from chares.learners.data.model_file import StoredModel
from chares.learners.data.source import TextSource
from chares.learners.data.store import Json
from chares.learners.features.upstream import Upstream
from chares.learners.fingerprints.digests import dependencies_of, file_digest, portable_digests
from chares.learners.fingerprints.packages import as_in_format_1

# Bytecode is comparable only within one version of Python.
_PYTHON = sys.implementation.cache_tag


class MismatchError(InputError):
    def __init__(self, stored: StoredModel, problem: str, whose: str, detail: str = "") -> None:
        advice = "train it again, or use its own spec"
        message = f"{stored.path} was trained with {problem}{whose}; {advice}"
        super().__init__(f"{message} ({detail})" if detail else message)


def signature_of(recipe: ClassifierSettings) -> dict[str, Json]:
    return {"python": _PYTHON, "features": _digests(recipe), "files": _files(recipe)}


def contents_of(file: TextSource) -> str:
    return " ".join(map(file_digest, file.paths().values()))


def check_signature(recipe: ClassifierSettings, stored: StoredModel, whose: str = "") -> None:
    """Checks all that can be checked without running the user's code."""
    if "signature" not in stored.fields:
        raise InputError(f"{stored.path} holds a {stored.kind}{whose}, not a classifier")
    if (stored.kind == "tagger") != recipe.is_tagger:
        wanted = "tagger" if recipe.is_tagger else "classifier of examples"
        raise InputError(f"{stored.path} holds a {stored.kind}{whose}, not a {wanted}")
    saved = _saved(stored)
    if saved["features"].keys() != recipe.features.keys():
        theirs, ours = ", ".join(saved["features"]), ", ".join(recipe.features)
        raise MismatchError(stored, f"the features [{theirs}], but the spec has [{ours}]", whose)
    if "probes" not in stored.fields and (changed := changed_bytecode(recipe, stored)):
        raise MismatchError(stored, f"another definition of the feature {changed[0]}", whose)
    if saved["files"] != (now := _files(recipe)):
        files = zip(dependencies_of(recipe.features.values()).files, now, strict=True)
        new = [str(file) for file, contents in files if contents not in saved["files"]]
        raise MismatchError(stored, f"another {new[0]}" if new else "other files", whose)


def is_same_python(stored: StoredModel) -> bool:
    return bool(_saved(stored)["python"] == _PYTHON)


def changed_bytecode(recipe: ClassifierSettings, stored: StoredModel) -> list[str]:
    """Returns the features whose digests show a change.

    Under another version of Python, only the digests of built-in features can be compared.
    """
    saved, ours = _saved(stored)["features"], _digests(recipe)
    changed = [
        name
        for name, feature in recipe.features.items()
        if ours[name] != saved[name] and (is_same_python(stored) or not user_functions_in(feature))
    ]
    with as_in_format_1():
        theirs = _digests(recipe) if changed else {}
    return [name for name in changed if theirs[name] != saved[name]]


def held_upstream(
    recipe: ClassifierSettings, stored: StoredModel
) -> list[tuple[Upstream, StoredModel]]:
    parts, held = recipe.upstream(), stored.held("upstream")
    if len(parts) != len(held):
        raise InputError(
            f"{stored.path} builds on {count(len(held), 'model')}, but the spec's features read "
            f"{len(parts)}; train it again, or use its own spec"
        )
    return list(zip(parts, held, strict=True))


def held_partners(
    recipe: ClassifierSettings, stored: StoredModel
) -> list[tuple[Upstream, StoredModel]]:
    """Pairs partners with their models by title, since a constraint may now ask in another
    order."""
    titles, held = list[str](), stored.held("partners")
    if held:
        titles += stored.items("partner_titles", str)
    pairs = []
    for part in recipe.partners():
        if part.title in titles[: len(held)]:
            at = titles.index(part.title)
            pairs.append((part, held.pop(at)))
            del titles[at]
    return pairs


def _saved(stored: StoredModel) -> dict[str, Json]:
    saved = dataclasses.replace(stored, fields=stored.field("signature", dict))
    kinds = {"python": str, "features": dict, "files": list}
    return {name: saved.field(name, kind) for name, kind in kinds.items()}


def _digests(recipe: ClassifierSettings) -> dict[str, str]:
    return dict(zip(recipe.features, portable_digests(recipe.features.values()), strict=True))


def _files(recipe: ClassifierSettings) -> list[str]:
    return [contents_of(file) for file in dependencies_of(recipe.features.values()).files]
