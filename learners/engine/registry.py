"""Finds, on any rank, the recipes of the build that is running and the models that it has made."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext

from threadpoolctl import threadpool_limits

from chares.learners.engine.pipeline import Built
from chares.learners.engine.recipe import AnyRecipe, Recipes
from chares.learners.features.upstream import Models, Upstream
from chares.learners.fingerprints.definition import about_to_run
from chares.learners.fingerprints.observing import Reads, observing

# Every rank imports the spec, so a task names its part and finds the recipe here.
recipes: dict[str, AnyRecipe] = {}


@contextmanager
def working_on(named: Recipes) -> Iterator[None]:
    """BLAS's bits depend on its threads, so it gets one, here as in a job's ranks."""
    recipes.update(named)
    try:
        functions = [x for each in named.values() for x in each.user_functions()]
        has_code = any(each.other_code() for each in named.values())
        with threadpool_limits(1, "blas"), observing_if(has_code), about_to_run(functions):
            yield
    finally:
        for name in named:
            del recipes[name]


def observing_if(runs_users_code: bool) -> AbstractContextManager[Reads]:
    """The hook that observes files cannot be removed, so it is added only where it is needed."""
    return observing() if runs_users_code else nullcontext({})


def models_of(
    parts: Iterable[Upstream],
    built: Mapping[str, Built],
    out_of_fold: bool = False,
    latent: bool = False,
) -> Models:
    """Opens each part's model. One that this build does not make is taken as it stands."""
    names = {recipes[name].origin: name for name in built}
    models = {}
    for part in parts:
        if (name := next((y for x, y in names.items() if x is part.identity), None)) is None:
            models[part.identity] = part.trained()
            continue
        recipe, files = recipes[name], built[name]
        stored = files.model.read()
        if out_of_fold and files.held_out:
            below = models_of(recipe.upstream(), built, out_of_fold, latent=True)
            models[part.identity] = recipe.held_out_model(stored, files, below, latent)
        else:
            models[part.identity] = recipe.revive(stored)
    return models
