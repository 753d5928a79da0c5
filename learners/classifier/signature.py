"""What a model remembers of its features, to notice being used with others."""

import dataclasses
import sys
from typing import Any

from chares import InputError
from chares.learners.classifier.recipe import ClassifierRecipe
from chares.learners.data.source import TextSource, digest_of
from chares.learners.model_file import Stored
from chares.learners.report import count
from chares.learners.spec.fingerprint import portable_digests, reach

# Bytecode is comparable only within one version of Python.
_PYTHON = sys.implementation.cache_tag


def signature_of(recipe: ClassifierRecipe) -> dict[str, Any]:
    features = list(recipe.features.values())
    return {
        "python": _PYTHON,
        "features": dict(zip(recipe.features, portable_digests(features), strict=True)),
        "files": [contents_of(file) for file in reach(features).files],
    }


def contents_of(file: TextSource) -> str:
    return " ".join(map(digest_of, file.paths().values()))


def check_signature(recipe: ClassifierRecipe, stored: Stored, whose: str = "") -> None:
    """And those of the models inside it."""
    if "signature" not in stored.fields:
        raise InputError(f"{stored.path} holds a {stored.kind}{whose}, not a classifier")
    if (stored.kind == "tagger") != recipe.is_tagger:
        wanted = "tagger" if recipe.is_tagger else "classifier of examples"
        raise InputError(f"{stored.path} holds a {stored.kind}{whose}, not a {wanted}")
    if problem := _difference(recipe, _saved(stored)):
        raise InputError(
            f"{stored.path} was trained with {problem}{whose}; train it again, or use its own spec"
        )
    for part, inner in held_upstream(recipe, stored) + held_partners(recipe, stored):
        if isinstance(getattr(part, "_recipe", None), ClassifierRecipe):
            check_signature(part._recipe, inner, f" in {part.name}")


def held_upstream(recipe: ClassifierRecipe, stored: Stored) -> list[tuple[Any, Stored]]:
    parts, held = recipe.upstream(), stored.held("upstream")
    if len(parts) != len(held):
        raise InputError(
            f"{stored.path} builds on {count(len(held), 'model')}, but the spec's features read "
            f"{len(parts)}; train it again, or use its own spec"
        )
    return list(zip(parts, held, strict=True))


def held_partners(recipe: ClassifierRecipe, stored: Stored) -> list[tuple[Any, Stored]]:
    """By title, since a constraint may be rewritten to ask them in another order."""
    titles, held = list[str](), stored.held("partners")
    if held:
        titles += stored.items("partner_titles", str)
    pairs = []
    for part in recipe.partners():
        if part._title in titles[: len(held)]:
            at = titles.index(part._title)
            pairs.append((part, held.pop(at)))
            del titles[at]
    return pairs


def _saved(stored: Stored) -> dict[str, Any]:
    saved = dataclasses.replace(stored, fields=stored.field("signature", dict))
    kinds = {"python": str, "features": dict, "files": list}
    return {name: saved.field(name, kind) for name, kind in kinds.items()}


def _difference(recipe: ClassifierRecipe, saved: dict[str, Any]) -> str | None:
    now = signature_of(recipe)
    theirs, ours = saved["features"], now["features"]
    if theirs.keys() != ours.keys():
        return f"the features [{', '.join(theirs)}], but the spec has [{', '.join(ours)}]"
    if saved["python"] == _PYTHON and theirs != ours:
        changed = next(name for name in ours if ours[name] != theirs[name])
        return f"another definition of the feature {changed}"
    if saved["files"] != now["files"]:
        files = zip(reach(recipe.features.values()).files, now["files"], strict=True)
        new = [str(file) for file, contents in files if contents not in saved["files"]]
        return f"another {new[0]}" if new else "other files"
    return None
