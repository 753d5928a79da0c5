"""`chares plan SPEC.py`"""

from collections.abc import Callable, Iterator
from pathlib import Path

from chares import refresh
from chares.learners.classifier import reuse
from chares.learners.classifier.plan import ClassifierPlan
from chares.learners.classifier.preparation import known_shape
from chares.learners.commands.specs import Spec, load_spec, parser_for, prints_aside, show
from chares.learners.data.blocks import Magnitudes
from chares.learners.data.source import own_spool
from chares.learners.embedding.clustering import ClustersPlan
from chares.learners.embedding.plan import EmbeddingPlan
from chares.learners.engine.planner import Planner
from chares.learners.engine.stages import Plan, Stage
from chares.learners.language.learners import RNNLM
from chares.learners.language.plan import LanguagePlan
from chares.learners.strategies.problems import DataShape
from chares.learners.strategies.sis_sgd import SisSGD
from chares.learners.vision.plan import VisionPlan

_CREW = "Driver → Hand[every rank], for each stage but training"

# What each stage does, and the chares.
Outline = tuple[Callable[[Stage], str], list[str]]


def main(arguments: list[str]) -> None:
    description = "Shows a spec's stages, which of them would run and why, and their chares."
    options = parser_for("plan", description).parse_args(arguments)
    spec = load_spec(options.spec, options.name)
    refresh(spec.directory / "cache", depth=2)
    figures, lines, doubts = {}, [], {}
    with own_spool() as spool, prints_aside():
        planner = Planner(spec.recipes, spec.directory, spool)
        names = [name for wave in planner.waves() for name in wave]
        for name in names:
            plan = planner.plan(name)
            doubts[name] = _doubts(planner, plan, spec, spool)
            if not doubts[name].keys() - {plan.evaluate and plan.evaluate.folder}:
                planner.note(plan)
        for name in names:
            work, graph = _outline(plan := planner.plan(name))
            stages = [
                {"stage": stage.kind, "state": state, "work": work(stage)}
                for stage, state in _states(planner, plan, doubts[name])
            ]
            figures[name] = {"stages": stages, "chares": graph}
            lines.append(f"{name}, in {spec.directory}")
            for each in stages:
                lines += [f"  {each['stage']:<16}{each['state']}", f"  {'':<16}  {each['work']}"]
            lines += ["  chares", *(f"    {line}" for line in graph), ""]
    show(options.json, figures, "\n".join(lines[:-1]))


def _outline(plan: Plan) -> Outline:
    if isinstance(plan, EmbeddingPlan):
        return _of_embedding(plan)
    if isinstance(plan, LanguagePlan):
        return _of_language(plan)
    if isinstance(plan, VisionPlan):
        return _of_vision(plan)
    if isinstance(plan, ClustersPlan):
        work = f"{plan.recipe.learner} over {plan.recipe.data.title}"
        return lambda stage: work, ["Driver → Hand[every rank], for each count of classes"]
    assert isinstance(plan, ClassifierPlan)
    return _of_classifier(plan)


def _of_classifier(plan: ClassifierPlan) -> Outline:
    recipe = plan.recipe
    # The default goes by the data's shape. Until that is known, it is the one for little data.
    shape = known_shape(plan) or DataShape(2, 1, 1, {0: 1, 1: 1}, Magnitudes())
    strategy = recipe.parallel or recipe.learner.default_strategy(shape)
    folds = recipe.cv and recipe.cv.count
    work = {
        "extract": f"{', '.join(recipe.features)}; label {recipe.label.name}; from {recipe.data}",
        "extract dev": f"the same, from {recipe.dev}",
        "extract test": f"the same, from {recipe.test}",
        "lexicon": f"features in at least {max(recipe.prune, 1)} of the examples",
        "train": f"{recipe.learner} under {strategy}, shards={recipe.shards or 'by size'}",
        "evaluate dev": f"the model's scores on {recipe.dev}",
        "cross-validate": f"{folds or 'the given'} folds, trained beside the model",
        "hold out": "a model for each of 5 folds, whose answers the parts above it learn from",
        "evaluate": f"the model's scores on {recipe.test}",
    }
    fits = "each group of classes" + (", in the model and in each fold" if plan.validate else "")
    trials = {each.folder for point in plan.rivals for each in point.trial()}

    def describe(stage: Stage) -> str:
        if stage.kind == "lexicon" and stage.point:
            return f"the features that {stage.point} keeps"
        if stage.folder in trials:
            return f"the grid's point {stage.point}"
        return "the grid's best point" if stage.kind == "train" and trials else work[stage.kind]

    return describe, [_CREW, f"Driver → Fit[{fits}]", strategy.describe()]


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
    return lambda stage: work[stage.kind], [_CREW, recipe.parallel.describe()]


def _of_language(plan: LanguagePlan) -> Outline:
    recipe, strategy = plan.recipe, plan.recipe.parallel or SisSGD()
    is_rnn = isinstance(recipe.learner, RNNLM)
    work = {
        "count": f"the words of {recipe.data}",
        "encode": "the vocabulary, and the text as its numbers",
        "train": f"{recipe.learner}" + f" under {strategy}, epochs={recipe.most_epochs}" * is_rnn,
        "evaluate": f"the model's scores on {', '.join(map(str, recipe.dev + recipe.test))}",
    }
    others = ["Driver → Hand[every rank], for each stage" if plan.read else "Driver"]
    return lambda stage: work[stage.kind], [_CREW, strategy.describe()] if is_rnn else others


def _of_vision(plan: VisionPlan) -> Outline:
    recipe, sources = plan.recipe, plan.recipe.sources()
    work = {stage.kind: f"the images of {sources[role]}" for role, stage in plan.reads.items()}
    for stage, learner in zip([*plan.pretrain, plan.train], recipe.learners(), strict=True):
        strategy = type(recipe.parallel).__name__
        work[stage.kind] = f"{learner} under {strategy}, epochs={recipe.epochs_of(learner)}"
    work["evaluate"] = f"the model's scores on {', '.join(map(str, recipe.inputs()[1:]))}"
    return lambda stage: work[stage.kind], [_CREW, recipe.parallel.describe()]


def _doubts(planner: Planner, plan: Plan, spec: Spec, spool: Path) -> dict[Path, str]:
    """The features cannot be run until the models that they read have been built."""
    if not isinstance(plan, ClassifierPlan) or planner.awaited(plan.name, with_partners=False):
        return {}
    return reuse.doubts(plan, spec.recipes, spool)


def _states(planner: Planner, plan: Plan, doubts: dict[Path, str]) -> Iterator[tuple[Stage, str]]:
    points = plan.rivals if isinstance(plan, ClassifierPlan) and not plan.is_chosen() else ()
    trials = {stage.folder for point in points for stage in (point.lexicon, *point.trial())}
    extracts_again = isinstance(plan, ClassifierPlan) and plan.extract.folder in doubts
    for stage in plan.stages():
        awaited = planner.awaited(plan.name, with_partners=stage is plan.evaluate)
        if stage.folder in doubts and stage.folder.exists():
            yield stage, f"will run: {doubts[stage.folder]}"
        elif extracts_again and stage.folder.exists():
            yield stage, "may run after extract, if that gives other examples"
        elif not (points and stage.point) or stage.folder in trials:
            yield stage, _state(stage, awaited)
        elif any(  # any of the points may win
            _may_stand(x, awaited) for y in points for x in y.stages() if x.kind == stage.kind
        ):
            yield stage, "may run after the grid, if it gives another model"
        else:
            yield stage, "will run after the grid"


def _state(stage: Stage, awaited: dict[str, str]) -> str:
    reason = stage.changes(ignoring=awaited.values()) or "never built"
    if awaited and _may_stand(stage, awaited):
        return f"may run after {', '.join(awaited)}, if that gives another model"
    if awaited:
        return f"will run after {', '.join(awaited)}: {reason}"
    if stage.result() is not None:
        return "up to date"
    return (
        "will resume" if stage.folder.exists() and not stage.is_stale() else f"will run: {reason}"
    )


def _may_stand(stage: Stage, awaited: dict[str, str]) -> bool:
    """Whether it is done, supposing that the models it awaits come out as they were."""
    last = stage.last() if awaited else stage
    if last is None or (awaited and stage.changes(ignoring=awaited.values())):
        return False
    return last.result() is not None
