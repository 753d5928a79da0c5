"""The stage that tunes the weights of an `Interpolation` on its development text."""

from pathlib import Path

from chares.learners.console import count
from chares.learners.engine.input_changes import unchanged
from chares.learners.engine.pipeline import PlanContext
from chares.learners.engine.registry import models_of
from chares.learners.engine.stages import Build, Stage
from chares.learners.language.cache import CacheModel
from chares.learners.language.corpus import EncodedText
from chares.learners.language.learners import Interpolation
from chares.learners.language.model import Mixture
from chares.learners.language.settings import LanguageSettings, texts


async def interpolate(
    recipe: LanguageSettings, context: PlanContext, path: Path, build: Build, stage: Stage
) -> object:
    """Saves the mixture at `path`, and returns the fields of its report."""
    parts, dev = recipe.upstream(), texts(recipe.dev)
    models = models_of(parts, context.built)
    mixed = [models[each.identity] for each in parts]
    names = [getattr(each, "name", None) or repr(each) for each in parts]
    assert isinstance(recipe.learner, Interpolation)
    if size := recipe.learner.cache:
        mixed.append(CacheModel(*Mixture.vocabulary_of(mixed), size))
        names.append(f"a cache of {count(size, 'word')}")
    with unchanged(stage, dev, build.spool):
        mixture = Mixture.tuned(mixed, EncodedText.all_of(dev, build.spool))
    mixture.save(path)
    terms = (f"{x:.3f} × {name}" for x, name in zip(mixture.weights, names, strict=True))
    fields = {"summary": " + ".join(terms), "weights": mixture.weights}
    return fields | {"words": len(mixture.words), "warnings": []}
