"""`chares plan SPEC.py`"""

import tempfile
from pathlib import Path

from chares.learners.commands.specs import load_spec, parser_for, show
from chares.learners.data.blocks import Magnitudes
from chares.learners.preparation import known_shape
from chares.learners.protocols import Shape, Strategy
from chares.learners.spec.plan import Plan, Stage, compile_plan


def main(arguments: list[str]) -> None:
    description = "Shows a spec's stages, which of them would run and why, and their chares."
    options = parser_for("plan", description).parse_args(arguments)
    spec = load_spec(options.spec, options.name)
    with tempfile.TemporaryDirectory() as spool:
        plans = [
            compile_plan(name, recipe, spec.directory, Path(spool))
            for name, recipe in spec.recipes.items()
        ]
    figures = {plan.name: {"stages": _stages(plan), "chares": _chares(plan)} for plan in plans}
    show(options.json, figures, "\n\n".join(map(_text, plans)))


def _text(plan: Plan) -> str:
    lines = [f"{plan.name}, in {plan.directory}"]
    for stage in _stages(plan):
        lines += [f"  {stage['stage']:<16}{stage['state']}", f"  {'':<16}  {stage['work']}"]
    return "\n".join([*lines, "  chares", *(f"    {line}" for line in _chares(plan))])


def _stages(plan: Plan) -> list[dict[str, str]]:
    recipe = plan.recipe
    work = {
        "extract": f"{', '.join(recipe.features)}; label {recipe.label.name}; from {recipe.data}",
        "extract test": f"the same, from {recipe.test}",
        "lexicon": f"features in at least {max(recipe.prune, 1)} of the examples",
        "train": f"{recipe.learner} under {_strategy(plan)}, shards={recipe.shards or 'by size'}",
        "cross-validate": f"{recipe.cv} folds, trained beside the model",
        "evaluate": f"the model's scores on {recipe.test}",
    }
    return [
        {"stage": stage.kind, "state": _state(stage), "work": work[stage.kind]}
        for stage in plan.stages()
    ]


def _state(stage: Stage) -> str:
    if stage.result() is not None:
        return "up to date"
    if stage.folder.exists():
        return "will resume"
    return f"will run: {stage.changes() or 'never built'}"


def _chares(plan: Plan) -> list[str]:
    fits = "each group of classes" + (", in the model and in each fold" if plan.validate else "")
    return [
        "Driver → Hand[every rank], for each stage but training",
        f"Driver → Fit[{fits}]",
        _strategy(plan).describe(),
    ]


def _strategy(plan: Plan) -> Strategy:
    """The default goes by the data's shape. Until that is known, it is the one for little data."""
    shape = known_shape(plan) or Shape(2, 1, 1, {0: 1, 1: 1}, Magnitudes())
    return plan.recipe.parallel or plan.recipe.learner.default_strategy(shape)
