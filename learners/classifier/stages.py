"""The stages of a classifier, as their actions see them. `pipeline` plans them."""

import functools
from dataclasses import dataclass
from pathlib import Path

from chares.learners.classifier.settings import ClassifierSettings
from chares.learners.classifier.survey import Survey
from chares.learners.data.blocks import Label, Magnitudes, sorted_labels
from chares.learners.data.store import read_json, write_json
from chares.learners.data.targets import Scaling
from chares.learners.engine.pipeline import Pipeline
from chares.learners.engine.stages import Stage
from chares.learners.fingerprints.digests import digest
from chares.learners.metrics import tag_schemes
from chares.learners.strategies.sharded_problems import DataShape
from chares.learners.tagging.decoding import make_decoder


@dataclass(frozen=True)
class Extracted:
    blocks: list[str]
    rows: int
    keys: int
    labels: dict[Label, int]  # in the order first met, each with its count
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
    survey: Survey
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
        """All the points of a grid share it."""
        return self.extract.folder / f"folds-{digest([self.survey.folds, self.recipe.seed])}"

    @property
    def dev_shard(self) -> Path:
        return self.extracts["dev"].folder / f"for-{self.lexicon.folder.name}"

    @functools.cached_property
    def extracted(self) -> Extracted:
        return Extracted.by(self.extract)

    @functools.cached_property
    def shape(self) -> DataShape:
        """The size of the training data, which is known once the lexicon is done."""
        recipe, extracted, found = self.recipe, self.extracted, self.lexicon.result()
        labels = {label: extracted.labels[label] for label in sorted_labels(extracted.labels)}
        scheme = tag_schemes.majority_scheme(extracted.votes) if extracted.votes else None
        features, decoder = found["keys"], None
        if ends := found["ends"]:
            is_local = ends[0] < ends[-1] and not recipe.learner.traits.sums_over_tokens
            decode = recipe.decode or ("greedy" if is_local else None)
            features = ends[-1]
            decoder = make_decoder(decode, ends, list(labels), recipe.neighbours, scheme)
        sizes = extracted.rows, features, found["nonzeros"]
        magnitudes = self.scaling.of_magnitudes(extracted.magnitudes, extracted.rows)
        return DataShape(*sizes, labels, magnitudes, recipe.task, decoder, scheme, self.scaling)


def store_checksum(extraction: Stage, checksum: str) -> None:
    write_json(extraction.folder / "checksum.json", checksum)


def checksum_of(extraction: Stage) -> str:
    return read_json(extraction.folder / "checksum.json") or "not extracted"
