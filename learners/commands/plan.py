"""`chares plan SPEC.py`"""

import tempfile
from pathlib import Path

from chares.learners.commands.specs import load_spec, parser_for, show
from chares.learners.data.blocks import Magnitudes
from chares.learners.embedding.plan import EmbeddingPlan, EmbeddingRecipe, plan_embedding
from chares.learners.preparation import known_shape
from chares.learners.protocols import Shape
from chares.learners.spec.plan import ClassifierPlan, Plan, Stage, plan_classifier
from chares.learners.spec.recipe import ClassifierRecipe, Recipe

_CREW = "Driver → Hand[every rank], for each stage but training"

# What each kind of stage does, and the chares.
Outline = tuple[dict[str, str], list[str]]


def main(arguments: list[str]) -> None:
    description = "Shows a spec's stages, which of them would run and why, and their chares."
    options = parser_for("plan", description).parse_args(arguments)
    spec = load_spec(options.spec, options.name)
    figures, lines, outdated = {}, [], set[str]()
    with tempfile.TemporaryDirectory() as spool:
        for name, recipe in spec.recipes.items():
            plan, (work, graph) = _outline(name, recipe, spec.directory, Path(spool))
            waits = outdated & {getattr(each, "name", "") for each in recipe.upstream()}
            stages = [
                {"stage": stage.kind, "state": _state(stage, waits), "work": work[stage.kind]}
                for stage in plan.stages()
            ]
            if waits or plan.train.result() is None:
                outdated.add(name)
            figures[name] = {"stages": stages, "chares": graph}
            lines.append(f"{name}, in {spec.directory}")
            for each in stages:
                lines += [f"  {each['stage']:<16}{each['state']}", f"  {'':<16}  {each['work']}"]
            lines += ["  chares", *(f"    {line}" for line in graph), ""]
    show(options.json, figures, "\n".join(lines[:-1]))


def _outline(name: str, recipe: Recipe, directory: Path, spool: Path) -> tuple[Plan, Outline]:
    if isinstance(recipe, EmbeddingRecipe):
        embedding = plan_embedding(name, recipe, directory, spool)
        return embedding, _of_embedding(embedding)
    assert isinstance(recipe, ClassifierRecipe)
    classifier = plan_classifier(name, recipe, directory, spool)
    return classifier, _of_classifier(classifier)


def _of_classifier(plan: ClassifierPlan) -> Outline:
    recipe = plan.recipe
    # The default goes by the data's shape. Until that is known, it is the one for little data.
    shape = known_shape(plan) or Shape(2, 1, 1, {0: 1, 1: 1}, Magnitudes())
    strategy = recipe.parallel or recipe.learner.default_strategy(shape)
    work = {
        "extract": f"{', '.join(recipe.features)}; label {recipe.label.name}; from {recipe.data}",
        "extract test": f"the same, from {recipe.test}",
        "lexicon": f"features in at least {max(recipe.prune, 1)} of the examples",
        "train": f"{recipe.learner} under {strategy}, shards={recipe.shards or 'by size'}",
        "cross-validate": f"{recipe.cv} folds, trained beside the model",
        "evaluate": f"the model's scores on {recipe.test}",
    }
    fits = "each group of classes" + (", in the model and in each fold" if plan.validate else "")
    return work, [_CREW, f"Driver → Fit[{fits}]", strategy.describe()]


def _of_embedding(plan: EmbeddingPlan) -> Outline:
    recipe = plan.recipe
    work = {
        "count": f"the words of {recipe.data}",
        "vocabulary": f"words with a count of at least {recipe.learner.min_count}",
        "encode": "the text, as rows of the vocabulary",
        "read": f"the edges of {recipe.data}",
        "graph": "each node's edges, in order",
        "walk": "random walks from every node",
        "train": f"{recipe.learner} under {recipe.parallel}, epochs={recipe.epochs}",
        "evaluate": f"the vectors' scores on {', '.join(map(str, recipe.test))}",
    }
    return work, [_CREW, recipe.parallel.describe()]


def _state(stage: Stage, waits: set[str]) -> str:
    if waits:
        return f"will run after {', '.join(sorted(waits))}"
    if stage.result() is not None:
        return "up to date"
    if stage.folder.exists():
        return "will resume"
    return f"will run: {stage.changes() or 'never built'}"
