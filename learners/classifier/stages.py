"""The state that a classifier's stages share, and the digests from which they are planned.

`pipeline` creates the stages, and `preparation` and `fitting` have their actions.
"""

import dataclasses
import functools
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path
from typing import NamedTuple, TypeVar

from chares.learners.classifier.settings import ClassifierSettings, settings_named
from chares.learners.classifier.signature import contents_of, signature_of
from chares.learners.data.blocks import Label, Magnitudes, sorted_labels
from chares.learners.data.model_file import StoredModel
from chares.learners.data.store import Json, read_json, write_json
from chares.learners.data.targets import Scaling
from chares.learners.engine.pipeline import ROLE_TITLES, ROLES, Pipeline, PlanContext
from chares.learners.engine.recipe import DeclaredPart
from chares.learners.engine.stages import Ingredients, Stage
from chares.learners.features.upstream import Upstream
from chares.learners.fingerprints.definition import Definition, definition_for_caching
from chares.learners.fingerprints.digests import dependencies_of, digest, file_stamp
from chares.learners.fingerprints.packages import as_in_format_1
from chares.learners.metrics import tag_schemes
from chares.learners.strategies.sharded_problems import DataShape

_ENOUGH_TO_SPARE = 20_000

T = TypeVar("T")


class Extracted(NamedTuple):
    """The result of an extraction stage."""

    blocks: list[str]
    rows: int
    keys: int
    labels: dict[Label, int]  # Each has its count, in the order first seen.
    magnitudes: Magnitudes
    units: int
    votes: list[int]

    @staticmethod
    def by(stage: Stage) -> "Extracted":
        blocks, rows, keys, labels, magnitudes, *rest = stage.result()
        paths = [str(stage.folder / f"block-{number}") for number in range(blocks)]
        return Extracted(paths, rows, keys, dict(labels), Magnitudes(*magnitudes), *rest)


class ClassifierStages(Pipeline):
    recipe: ClassifierSettings
    digests: "RecipeDigests"
    extracts: dict[str, Stage]  # They are keyed by their roles.
    lexicon: Stage
    scaling: Scaling
    holds_out_latent: bool  # If so, it is only for the folds of a pipeline that does not.
    # The groups= of these parts must stay together in its held-out folds: itself, and those above.
    grouped_by: tuple[str, ...]

    @property
    def name(self) -> str:
        return self.context.name

    @property
    def extract(self) -> Stage:
        return self.extracts["data"]

    @property
    def lexicon_path(self) -> Path:
        return self.lexicon.folder / "lexicon"

    @property
    def folds_file(self) -> Path:
        """The file of each example's fold, which all the points of a grid share."""
        return self.extract.folder / f"folds-{digest([self.digests.folds, self.recipe.seed])}"

    @property
    def dev_shard(self) -> Path:
        return self.extracts["dev"].folder / f"for-{self.lexicon.folder.name}"

    def image_fields(self) -> dict[str, Json]:
        """Returns the shape and scale of the training images, or nothing for other data."""
        return read_json(self.extract.folder / "images.json") or {}

    def pieces(self, role: str) -> list[object]:
        """Splits the data, the dev or the test. All images are read as the training ones were."""
        source = getattr(self.recipe, role)
        if role != "data":
            source = self.recipe.as_read_by(StoredModel("", self.image_fields(), {}), source)
        return list(source.split(self.context.spool))

    @functools.cached_property
    def extracted(self) -> Extracted:
        return self._once_for(self.extract, "result", lambda: Extracted.by(self.extract))

    @functools.cached_property
    def label_counts(self) -> dict[Label, int]:
        """The labels in sorted order, with those that only the model of `start=` has."""
        counts, start = self.extracted.labels, self.recipe.start
        absent = start.absent_labels(list(counts)) if start else []
        return {label: counts.get(label, 0) for label in sorted_labels([*counts, *absent])}

    @property
    def sets_aside(self) -> bool:
        """Whether its one model leaves out some examples, to be calibrated on those."""
        recipe = self.recipe
        is_allowed = recipe.may_set_aside and recipe.calibrates
        is_allowed &= not (recipe.dev or recipe.tune_thresholds)
        return is_allowed and self.extract.is_done() and self.extracted.rows >= _ENOUGH_TO_SPARE

    @property
    def start_path(self) -> Path:
        return self.lexicon.folder / "start"

    @property
    def label_sets_path(self) -> Path | None:
        return self.lexicon.folder / "label-sets" if self.recipe.task == "multilabel" else None

    @functools.cached_property
    def shape(self) -> DataShape:
        """The size of the training data, which is known once the lexicon is done."""
        if self.recipe.is_tagger:  # Its decoder depends on more than the lexicon does.
            return self._shape()
        return self._once_for(self.lexicon, self.scaling, self._shape)

    def _once_for(self, stage: Stage, key: Hashable, make: Callable[[], T]) -> T:
        """Shares something among all the plans of a build, since a million sets of labels take
        seconds to read. It is made again if the stage has run again."""
        return self.context.once(
            (stage.folder, file_stamp(stage.folder / "result.json"), key), make
        )

    def _shape(self) -> DataShape:
        recipe, extracted, found = self.recipe, self.extracted, self.lexicon.result()
        labels = self.label_counts
        scheme = tag_schemes.majority_scheme(extracted.votes) if extracted.votes else None
        features, decoder = found["keys"], None
        if ends := found["ends"]:
            from chares.learners.tagging.decoding import make_decoder

            is_local = ends[0] < ends[-1] and not recipe.learner.traits.sums_over_tokens
            decode = recipe.decode or ("greedy" if is_local else None)
            features = ends[-1]
            decoder = make_decoder(decode, ends, list(labels), recipe.neighbours, scheme)
        sizes = extracted.rows, features, found["nonzeros"]
        fitted = found.get("magnitudes")
        magnitudes = Magnitudes(*fitted) if fitted else extracted.magnitudes
        magnitudes = self.scaling.of_magnitudes(magnitudes, extracted.rows)
        shape = DataShape(*sizes, labels, magnitudes, recipe.task, decoder, scheme, self.scaling)
        start = str(self.start_path.relative_to(self.context.directory))
        return dataclasses.replace(shape, start=start) if recipe.start else shape


def store_checksum(extraction: Stage, checksum: str) -> None:
    write_json(extraction.folder / "checksum.json", checksum)


def checksum_of(extraction: Stage) -> str:
    return read_json(extraction.folder / "checksum.json") or "not extracted"


class RecipeDigests(NamedTuple):
    """The digests of a recipe's code and data.

    They are taken before any feature has run, since a feature can change what it refers to.
    """

    signature: dict[str, Json]
    code: Ingredients
    data: dict[str, Ingredients]  # It is keyed by role.
    neighbours: Ingredients
    constraints: Ingredients
    metric: Ingredients
    folds: Ingredients
    learners: Ingredients  # These are the user's own, by their keys.
    groups: Ingredients
    # The rest is evidence, and is not part of the folders' names.
    definitions: dict[str, Definition]  # It has the features and the label, by title.
    other_code: Ingredients
    learner_code: Ingredients  # It is keyed as `learners` is.

    @staticmethod
    def of(recipe: ClassifierSettings, spool: Path, is_format_1: bool = False) -> "RecipeDigests":
        """Takes the digests. With `is_format_1`, they name stages as that checkpoint format did."""
        features, own, cv = recipe.features_and_label(), recipe.custom_learners, recipe.cv
        definitions = {title: definition_for_caching(each) for title, each in features.items()}
        other = {x: definition_for_caching(y).digest for x, y in recipe.other_code().items()}
        learner_code = {each.key: definition_for_caching(each.sweep).digest for each in own}
        with as_in_format_1(is_format_1):
            code = {title: digest(each) for title, each in features.items()}
            # Their models may come out the same from features that treat this data differently.
            code |= _files_of(features.values()) | _code_of(recipe.upstream())
            rules = joined((f"the constraint {x.name}", digest(x)) for x in recipe.constraints)
            folds, groups = Ingredients(), Ingredients()
            if cv:
                folds["cv="] = digest([cv.count, cv.split, cv.groups])
            if cv and cv.groups:
                files = _files_of([cv.groups])
                folds |= files
                groups[f"the groups by {cv.groups.name}"] = digest([cv.groups, files])
            return RecipeDigests(
                signature=signature_of(recipe),
                code=code,
                data={x: _data(recipe, x, spool) for x in ROLES if getattr(recipe, x)},
                neighbours={"subject_to=": digest(recipe.neighbours)} if recipe.neighbours else {},
                constraints=rules | _files_of(recipe.constraints) | _code_of(recipe.partners()),
                metric={"metric=": recipe.metric_digest()},
                folds=folds,
                learners={each.key: digest(each.sweep) for each in own},
                groups=groups,
                definitions=definitions,
                other_code=other,
                learner_code=learner_code,
            )


def _data(recipe: ClassifierSettings, role: str, spool: Path) -> Ingredients:
    kind = [recipe.task, recipe.labelling(role), recipe.learns_spans]
    return {
        ROLE_TITLES[role]: getattr(recipe, role).fingerprint(spool),
        f"the kind of label in {ROLE_TITLES[role]}": repr(kind),
    }


def digests_of(name: str, context: PlanContext) -> RecipeDigests:
    """Returns the digests of a classifier in this build, which cover all the points of its grid."""

    def take() -> RecipeDigests:
        return RecipeDigests.of(settings_named(name), context.spool, context.is_format_1)

    return context.once(("survey", name), take)


def _files_of(declared: Iterable[object]) -> Ingredients:
    return joined(
        (f"the file {file}", contents_of(file)) for file in dependencies_of(declared).files
    )


def _code_of(parts: list[Upstream]) -> Ingredients:
    """Returns digests of the features of the classifiers among the parts, and of those below."""
    found, below = [], {part.identity: part for part in parts}
    for part in (waiting := list(parts)):
        if isinstance(part, DeclaredPart) and isinstance(recipe := part.recipe, ClassifierSettings):
            code = digest([recipe.features, _files_of(recipe.features.values())])
            found.append((f"a feature of {part.name}", code))
            new = {each.identity: each for each in recipe.upstream() if each.identity not in below}
            below |= new
            waiting += new.values()
    return joined(found)


def joined(digests: Iterable[tuple[str, str]]) -> Ingredients:
    """Makes a dict of digests. Those with one name, as lambdas have, are concatenated."""
    joined: Ingredients = {}
    for name, each in digests:
        joined[name] = joined.get(name, "") + each
    return joined
