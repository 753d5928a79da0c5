"""Plans a classifier's stages: from extraction, through training and its folds, to evaluation."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import chares
from chares.learners.classifier import calibrating, models, preparation, reuse
from chares.learners.classifier.description import DECLARATION, describe
from chares.learners.classifier.fit_action import FitAction
from chares.learners.classifier.report import ClassifierReport, TrainingSummary
from chares.learners.classifier.settings import (
    ClassifierSettings,
    is_custom,
    settings_named,
    user_functions_in,
)
from chares.learners.classifier.stages import (
    ClassifierStages,
    Extracted,
    checksum_of,
    digests_of,
    joined,
)
from chares.learners.data.blocks import Magnitudes, open_block
from chares.learners.data.lexicon import open_octaves
from chares.learners.data.model_file import StoredModel
from chares.learners.data.targets import Scaling, Targets
from chares.learners.engine.folds import HELD_OUT_FOLDS
from chares.learners.engine.input_changes import unchanged
from chares.learners.engine.pipeline import ROLE_TITLES, ModelFile, Pipeline, PlanContext
from chares.learners.engine.recipe import DeclaredPart
from chares.learners.engine.registry import recipes
from chares.learners.engine.report import CrossValidation, ReportBasics
from chares.learners.engine.stages import Action, Build, Ingredients, Stage, settings_of
from chares.learners.engine.task_pool import Task, TaskWorker
from chares.learners.fingerprints.digests import digest
from chares.learners.linear.learner import advice_for, shortfall
from chares.learners.linear.model import KIND as LINEAR_MODEL
from chares.learners.metrics.scoring import PartialScore, supervised_scores_from_json
from chares.learners.strategies.sharded_problems import DataShape, ShardedStrategy


class ClassifierPipeline(ClassifierStages):
    def __init__(
        self, recipe: ClassifierSettings, context: PlanContext, main: ClassifierStages | None = None
    ) -> None:
        """Plans the stages. Given a `main` pipeline, it plans a second extraction for the folds.

        That one holds out the latent features of the parts below too, such as a network's hidden
        units.
        """
        self.holds_out_latent = main is not None
        self.recipe, self.context, self.digests = recipe, context, digests_of(context.name, context)
        self._code = self.digests.code | context.upstream
        if main:
            self._code |= {"the latent features": "held out"}
        self._plan_extraction(main)
        targets = Targets()  # Until they are known, they are of a size that changes no default.
        if recipe.task == "regression" and self.extract.is_done():
            targets = Targets.of(self.extracted.magnitudes, self.extracted.rows)
        learner, self.scaling = recipe.learner.for_targets(targets)
        if learner is not recipe.learner:
            self.recipe = dataclasses.replace(recipe, learner=learner)
        self._plan_training()
        below = (each for each in recipe.upstream() if isinstance(each, DeclaredPart))
        own = [each.origin for each in recipes.values() if each.has_latent_features]
        if not main and any(each.identity in own for each in below):
            folds = ClassifierPipeline(recipe, context, self)
            self.validate, self.hold_out = folds.validate, folds.hold_out

    def _plan_extraction(self, main: ClassifierStages | None) -> None:
        recipe, stage = self.recipe, self.context.stage
        variant = "held-out features" if main else ""
        self.extracts = {}
        for role, data in self.digests.data.items():
            if main and role == "test":
                continue
            kind, evidence = f"extract {role}", {}
            summary = f"the same, from {getattr(recipe, role)}"
            if role == "data":
                kind = "extract"
                summary = (
                    f"{', '.join(recipe.features)}; label {recipe.label.name}; from {recipe.data}"
                )
            elif images := self.image_fields():
                evidence = {"the shape or scale of the training images": digest(images)}
            action, after = partial(preparation.extract, self, role), [self.extracts.get("data")]
            if main:  # Only the main extraction is checked for changes, so this one follows it.
                after.append(main.extracts[role])
                evidence |= {"the examples": checksum_of(main.extracts[role])}
            self.extracts[role] = stage(
                kind, self._code | data, action, summary, after, evidence, variant
            )
        self.reads = list(self.extracts.values())
        self._keys = self._code | self.digests.data["data"] | settings_of(recipe, "prune")
        if recipe.start:
            self._keys["start="] = recipe.start.checksum
        self.lexicon = stage(
            "lexicon",
            self._keys,
            partial(preparation.build_lexicon, self),
            f"features in at least {max(recipe.prune, 1)} of the examples",
            self.reads,
            self._examples("data"),
            f"prune={recipe.prune} {variant}".strip() if self.context.variant else variant,
        )

    def _plan_training(self) -> None:
        recipe, digests, context = self.recipe, self.digests, self.context
        dev, test = digests.data.get("dev"), digests.data.get("test")
        trained = self._keys | digests.neighbours
        trained |= settings_of(recipe, "learner", "parallel", "shards", "epochs", "seed", "decode")
        if recipe.min_weight is not None:
            trained |= settings_of(recipe, "min_weight")
        if self.scaling != Scaling():
            trained["the scaling of the targets"] = repr(self.scaling)
        learned = self._examples("data") | self._other_code("subject_to=")
        if is_custom(recipe.learner):
            trained["the learner's code"] = digests.learners[recipe.learner.key]
            learned["the learner's code"] = digests.learner_code[recipe.learner.key]
        if recipe.stops_early and dev:
            trained |= dev | digests.metric | settings_of(recipe, "patience")
            learned |= self._examples("dev") | self._other_code("metric=")

        def fits(kind: str, summary: str, more: Ingredients, evidence: Ingredients) -> Stage:
            action: Action = FitAction(self)
            after = [self.lexicon]
            return context.stage(kind, trained | more, action, summary, after, learned | evidence)

        def scores(kind: str, role: str, more: Ingredients, *code: str) -> Stage:
            summary = f"the model's scores on {getattr(recipe, role)}"
            evidence = learned | self._examples(role) | self._other_code("metric=", *code)
            if last := self.completion:
                evidence["the calibration"] = digest([last.ingredients, last.evidence])
            action, after = partial(self._evaluate, role), [self.train, self.completion]
            return context.stage(kind, trained | more, action, summary, after, evidence)

        is_special = recipe.custom_metric or recipe.needs_probabilities or recipe.ranking_depth
        custom = digests.metric if is_special else {}
        strategy = recipe.parallel or "its default strategy"
        summary = f"{recipe.learner} under {strategy}, shards={recipe.shards or 'by size'}"
        self.train = fits(
            "train", summary, {"calibrate=": "set aside"} if self.sets_aside else {}, {}
        )
        if dev and (recipe.calibrates or recipe.tune_thresholds):
            wanted = dev | settings_of(recipe, "calibrate", "tune_thresholds")
            evidence = learned | self._examples("dev")
            if recipe.tune_thresholds:
                wanted |= digests.metric
                evidence |= self._other_code("metric=")
            action, summary = partial(calibrating.on_dev, self), f"on {recipe.dev}"
            self.completion = context.stage(
                "calibrate", trained | wanted, action, summary, [self.train], evidence
            )
        elif recipe.tune_thresholds:
            summary = "on folds of the data, each with a model that has not seen it"
            wanted = digests.groups | digests.metric
            wanted |= settings_of(recipe, "calibrate", "tune_thresholds")
            evidence = self._other_code("groups=", "metric=")
            self.completion = fits("calibrate", summary, wanted, evidence)
        elif recipe.calibrates and not self.sets_aside:
            summary = "on a fifth of the data, with a second model that has not seen it"
            self.completion = fits(
                "calibrate", summary, digests.groups, self._other_code("groups=")
            )
        if dev:
            self.evaluate_dev = scores("evaluate dev", "dev", dev | custom)
        if test and "test" in self.extracts:
            obeyed = digests.constraints | context.partners
            self.evaluate = scores("evaluate", "test", test | custom | obeyed, "a constraint")
        if recipe.cv:
            summary = f"{recipe.cv.count or 'the given'} folds, trained beside the model"
            evidence = self._other_code("metric=", "groups=")
            if recipe.needs_probabilities:
                evidence |= settings_of(recipe, "calibrate")
            self.validate = fits("cross-validate", summary, digests.folds | custom, evidence)
        summary = (
            f"a model for each of {HELD_OUT_FOLDS} folds, for the parts above it to learn from"
        )
        self.hold_out = fits("hold out", summary, *self._grouping())

    def _grouping(self) -> tuple[Ingredients, Ingredients]:
        """Returns the ingredients and the evidence of the groups in its held-out folds."""
        names = [self.name, *self.context.above]
        names = [each for each in names if isinstance(recipes[each], ClassifierSettings)]
        digests = {name: digests_of(name, self.context) for name in names}
        grouped = {name: each for name, each in digests.items() if each.groups}
        self.grouped_by = tuple(grouped)
        groups = joined(sorted({item for each in grouped.values() for item in each.groups.items()}))
        code = sorted({each.other_code.get("groups=", "") for each in grouped.values()})
        return groups, {"the groups": digest(code)} if groups else {}

    def _examples(self, role: str) -> Ingredients:
        return {f"the examples of {ROLE_TITLES[role]}": checksum_of(self.extracts[role])}

    def _other_code(self, *titles: str) -> Ingredients:
        code = self.digests.other_code
        return {title: code[title] for title in titles if title in code}

    def stale_folders(self, stages: Sequence[Stage]) -> dict[Path, str]:
        return reuse.stale_folders(self, stages)

    async def prepare(self, build: Build, replan: Callable[[], Sequence[Stage]]) -> None:
        if start := self.recipe.start:
            from chares.learners.classifier.serving import checked_predictor

            start.check_task(self.recipe.task)
            checked_predictor(self.recipe, start.stored)
        reuse.adopt_format_1(self, replan, build.trainings)
        if own := settings_named(self.name).custom_learners:
            keys = [(each.title, [each.key, self.digests.learners[each.key]]) for each in own]
            await build.pool.on_every_rank(ShareLearnerKeys(self.name, keys))

    def check_reads(self, build: Build) -> None:
        preparation.check_tags(self)
        if self.recipe.start:
            self.recipe.start.check_labels(self.extracted.labels, self.recipe.data)

    async def _evaluate(self, role: str, build: Build, stage: Stage) -> dict[str, object]:
        recipe, model = self.recipe, ModelFile(str(self.model_path), self.added_fields())
        run = partial(build.pool.map_resumably, title=stage.kind, key=stage.folder.name)
        if role == "test" and recipe.test and recipe.constraints:
            from chares.learners.classifier.application import ScorePieces

            with unchanged(stage, [recipe.test], build.spool):
                batches = recipe.batches(self.pieces("test"))
                built = self.context.built
                parts = await run([ScorePieces(self.name, model, built, x) for x in batches])
        else:
            blocks = Extracted.by(self.extracts[role]).blocks
            parts = await run([ScoreBlock(self.name, model, block) for block in blocks])
        figures = recipe.scoring.combine(parts)
        await reuse.record_reads(build.pool, self, stage)
        return dataclasses.asdict(figures)

    def dev_score(self) -> float:
        assert self.evaluate_dev is not None
        return self.recipe.measure.read(supervised_scores_from_json(self.evaluate_dev.result()))

    def shard_count(self) -> int:
        return int(self.train.result()["training"]["shards"])

    def model_to_publish(self, below: Mapping[object, StoredModel]) -> StoredModel:
        """Puts the published classifiers below it into the model, and adds its own probes."""
        recipe, stored = self.recipe, ModelFile(str(self.model_path), self.added_fields()).read()
        stored.fields.update(self.image_fields())  # The first release's cache lacks these.
        inner = [
            below.get(part.identity, old) if "signature" in old.fields else old
            for part, old in zip(recipe.upstream(), stored.held("upstream"), strict=True)
        ]
        stored = stored.holding("upstream", inner)
        if is_custom(recipe.learner) or any(map(user_functions_in, recipe.features.values())):
            from chares.learners.classifier import serving

            stored.fields["probes"] = serving.probes_field(self, stored)
        if declaration := describe(recipe):
            stored.fields[DECLARATION] = declaration
        octaves = open_octaves(self.lexicon_path)
        if stored.kind.endswith(LINEAR_MODEL) and octaves is not None:
            stored = dataclasses.replace(stored, arrays={**stored.arrays, "octaves": octaves})
        return stored

    def answers_digest(self) -> str:
        thresholds = self.added_fields().get("thresholds")
        return digest(thresholds) if thresholds else ""

    def tidy(self, grid: Sequence[Pipeline]) -> None:
        unused = set(self.extract.folder.glob("folds-*")) - {self.folds_file}
        if "dev" in self.extracts:
            shards = {each.dev_shard for each in grid if isinstance(each, ClassifierStages)}
            unused |= set(self.extracts["dev"].folder.glob("for-*")) - shards
        for path in unused:
            path.unlink()

    def describe_chares(self) -> list[str]:
        folds = ", in the model and in each fold" if self.validate else ""
        each = "the trees" if self.recipe.is_tree else "each group of classes"
        return [f"Driver → Fit[{each}{folds}]", self._strategy().describe()]

    def _strategy(self) -> ShardedStrategy:
        """Returns its strategy. Until the data's shape is known, the data is taken to be small."""
        is_known = self.extract.is_done() and self.lexicon.is_done()
        shape = self.shape if is_known else DataShape(2, 1, 1, {0: 1, 1: 1}, Magnitudes())
        return self.recipe.parallel or self.recipe.learner.default_strategy(shape)

    def report(self, basics: ReportBasics) -> ClassifierReport:
        shape, trained = self.shape, self.train.result()
        training = TrainingSummary(**trained["training"])
        warnings = self.recipe.learner.data_warnings(shape)
        warnings += self._convergence_warnings(training, basics["cv"])
        warnings += [f"{self.name}: {each}" for each in trained["faults"]]
        warnings += [
            f"{self.name} reads {name} as it stands, and not out of fold; if they share training "
            "data, declare both in one spec, and load neither"
            for name in self._classifiers_from_elsewhere()
        ]
        seen = list(self.extracted.labels | shape.labels)
        labels = {"classification": seen, "multilabel": shape.classes}
        scored = self.evaluate_dev, self.evaluate
        dev, test = (
            supervised_scores_from_json(stage.result()) if stage else None for stage in scored
        )
        return ClassifierReport(
            **basics,
            warnings=warnings,
            examples=shape.examples,
            features=self.lexicon.result()["keys"],
            nonzeros=shape.nonzeros,
            classes=len(labels.get(shape.task, [])),
            labels=labels.get(shape.task, []),
            training=training,
            test=test,
            dev=dev,
        )

    def _classifiers_from_elsewhere(self) -> list[str]:
        """Names the classifiers below it that were loaded, or that belong to another spec."""
        own = [each.origin for each in recipes.values()]
        declared = (each for each in self.recipe.upstream() if isinstance(each, DeclaredPart))
        return [
            each.name
            for each in declared
            if isinstance(each.recipe, ClassifierSettings) and each.identity not in own
        ]

    def _convergence_warnings(
        self, training: TrainingSummary, cv: CrossValidation | None
    ) -> list[str]:
        advice = advice_for(self.recipe.learner, bool(self.recipe.epochs))
        if not training.converged:
            figures = training.passes, training.criterion, training.gap
            return [shortfall(self.name, *figures, advice)]
        if cv and not cv.converged:
            return [f"a fold of {self.name} stopped short of its tolerance; {advice}"]
        return []


@dataclass(frozen=True)
class ShareLearnerKeys(Task[None]):
    """Registers this rank's copies of the user's learners under rank 0's keys for them.

    A key is a digest of a learner's code and globals, and those may hold such things as the time.
    """

    name: str
    learners: list[tuple[str, list[str]]]  # Each has its title and its keys.

    def run(self, worker: TaskWorker) -> None:
        own = settings_named(self.name).custom_learners
        for learner, (title, keys) in zip(own, self.learners, strict=True):
            if learner.title != title:
                raise chares.InputError(
                    f"{self.name} has the learner {title} on rank 0, and {learner.title} on rank "
                    f"{chares.rank()}; give it the same settings on every rank"
                )
            learner.register(keys)


@dataclass(frozen=True)
class ScoreBlock(Task[PartialScore]):
    name: str
    model: ModelFile
    block: str

    def run(self, worker: TaskWorker) -> PartialScore:
        recipe = settings_named(self.name)
        model = worker.cached(self.model, lambda: models.revive(self.model.read(), recipe))
        return models.score_block(model, recipe.scoring, open_block(Path(self.block)))
