"""The stages before training, which extract the blocks and build the lexicon."""

import itertools
from collections import Counter
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

import chares
from chares.learners.classifier import reuse
from chares.learners.classifier.dealing import Deal, MeasureBlock, NumberKeys, numbered_blocks
from chares.learners.classifier.feature_extractor import FeatureExtractor
from chares.learners.classifier.settings import (
    ClassifierSettings,
    settings_named,
    user_functions_in,
)
from chares.learners.classifier.stages import ClassifierStages, Extracted
from chares.learners.console import warn
from chares.learners.data import lexicon
from chares.learners.data.blocks import (
    BlockSummary,
    Label,
    Magnitudes,
    merged_spellings,
    open_block,
    summarise,
    write_block,
)
from chares.learners.data.indexed import Indexed
from chares.learners.data.label_sets import as_set, classes_in, members
from chares.learners.data.sentences import SentenceSource
from chares.learners.data.source import Source
from chares.learners.data.store import unwritten, write_json
from chares.learners.engine.counting import merge_keys
from chares.learners.engine.input_changes import PiecewiseReading
from chares.learners.engine.pipeline import Built
from chares.learners.engine.registry import models_of, observing_if
from chares.learners.engine.stages import Build, Stage
from chares.learners.engine.task_pool import Task, TaskWorker
from chares.learners.features.fitted import Fitted
from chares.learners.features.graph import has_short_keys
from chares.learners.metrics import tag_schemes
from chares.learners.metrics.scoring import span_f1
from chares.native.lexicon import merge

_MOST_CLASSES, _MOST_IN_A_TREE = 10_000, 10_000_000
_TEXT_BLOCK_BYTES, _FEWEST_BLOCKS = 8 << 20, 4


@dataclass(frozen=True)
class Extract(Task[BlockSummary]):
    """Runs the features over some pieces of data, unless their block has been written already."""

    name: str
    role: str
    built: dict[str, Built]
    holds_out_latent: bool
    pieces: list[object]
    output: str

    def run(self, worker: TaskWorker) -> BlockSummary:
        if not chares.refresh(path := Path(self.output)).exists():
            recipe, is_training = settings_named(self.name), self.role == "data"
            extractor = worker.cached(
                [self.name, is_training, self.built, self.holds_out_latent],
                lambda: FeatureExtractor(
                    recipe,
                    models_of(recipe.upstream(), self.built, is_training, self.holds_out_latent),
                ),
            )
            with observing_if(bool(recipe.user_functions() or recipe.upstream())) as reads:
                block = extractor.of_pieces(getattr(recipe, self.role), self.pieces, self.role)
            if reads:
                write_json(Path(f"{path}.reads"), reads)
            write_block(path, block)
        return summarise(path)


@dataclass(frozen=True)
class RenameLabels(Task[BlockSummary]):
    names: dict[Label, Label]
    block: str

    def run(self, worker: TaskWorker) -> BlockSummary:
        block = open_block(path := Path(self.block))
        if block.labels and any(self.names[each] != each for each in block.labels.values):
            write_block(path, replace(block, labels=block.labels.renamed(self.names)))
        return summarise(path)


def check_tags(stages: ClassifierStages) -> None:
    if stages.recipe.is_tagger:
        _check_odd_tags(stages)
    if stages.recipe.measure is span_f1 and not tag_schemes.are_span_tags(stages.extracted.labels):
        raise chares.InputError(f"span_f1 needs tags like B-NP, I-NP and O in {stages.recipe.data}")


def _check_odd_tags(stages: ClassifierStages) -> None:
    """Reports a stray tag, such as `0` for `O`, which would leave no spans to score."""
    known = Extracted.by(stages.extract).labels
    for role, stage in stages.extracts.items():
        tags = [*known, *Extracted.by(stage).labels]
        if tag_schemes.are_meant_as_spans(tags) and (odd := tag_schemes.invalid_tags(tags)):
            fault = (
                f"{getattr(stages.recipe, role)} has the tag {odd[0]!r} among tags such as B-NP, "
                "so spans cannot be scored; correct it, and write O for a token outside any span"
            )
            if stages.recipe.measure is span_f1:
                raise chares.InputError(fault)
            warn(fault)
            return


async def extract(stages: ClassifierStages, role: str, build: Build, stage: Stage) -> list[object]:
    """Extracts the data, the dev or the test, and returns the result that `Extracted.by` reads."""
    source, pool = getattr(stages.recipe, role), build.pool
    with PiecewiseReading(stage, source, build.spool) as reading:
        pieces = stages.pieces(role)
        if role == "data" and source.has_images:
            _record_image_input(stage, pieces[0])
        reuse.record_features(stages, role, pieces, reading)
        runs = _in_blocks(stages.recipe, source, pieces)
        paths = [str(stage.folder / f"block-{number}") for number in range(len(runs))]
        pairs = zip(runs, paths, strict=True)
        tasks = [
            Extract(stages.name, role, stages.context.built, stages.holds_out_latent, *each)
            for each in pairs
        ]
        # Only the blocks that a stopped job has not written count towards the progress shown.
        missing = list(itertools.compress(range(len(tasks)), unwritten(paths)))
        kept = sorted(set(range(len(tasks))) - set(missing))
        found = await pool.map([tasks[at] for at in missing], stage.kind)
        found += await pool.map([tasks[at] for at in kept])
    by_number = dict(zip(missing + kept, found, strict=True))
    summaries = [by_number[at] for at in range(len(tasks))]
    counts, are_sets = _label_counts(summaries), stages.recipe.task == "multilabel"
    names = merged_spellings(classes_in(counts) if are_sets else counts)
    classes = len(set(names.values()))
    if classes < len(names):
        if are_sets:
            names = {each: as_set(map(names.__getitem__, members(each))) for each in counts}
        summaries = await pool.map([RenameLabels(names, path) for path in paths])
        counts = _label_counts(summaries)
    if not (rows := sum(summary.rows for summary in summaries)):
        raise chares.InputError(f"{source} has no examples")
    if role == "data" and stages.recipe.weight:
        weights = (open_block(Path(path)).costs for path in paths)
        if not any(each is not None and each.any() for each in weights):
            raise chares.InputError(f"every example in {source} has the weight 0; check weight=")
    # With a model to start from, `Start.check_labels` says better what is wrong.
    is_one_more = stages.recipe.start and len(counts) == 1
    if role == "data" and stages.recipe.task == "classification" and not is_one_more:
        _check_labels(source, counts, stages.recipe)
    if role == "data" and are_sets:
        _check_classes(source, classes, stages.recipe)
    keys = sum(summary.keys for summary in summaries)
    magnitudes = sum((summary.magnitudes for summary in summaries), Magnitudes())
    units = sum(summary.units for summary in summaries)
    votes = np.sum([summary.votes for summary in summaries], axis=0).tolist()
    reuse.finish_extraction(stage, (summary.checksum for summary in summaries))
    return [len(tasks), rows, keys, [*counts.items()], astuple(magnitudes), units, votes]


def _in_blocks(
    recipe: ClassifierSettings, source: Source, pieces: list[object]
) -> list[list[object]]:
    """Shares out the pieces among the blocks.

    Built-in features of text are quick to extract, and then most of the cost lies in each block's
    own keys. So their blocks are larger.
    """
    is_text = any(map(has_short_keys, recipe.features.values())) and not recipe.is_tagger
    is_slow = recipe.upstream() or any(map(user_functions_in, recipe.features.values()))
    blocks = len(pieces)
    if is_text and not (is_slow or isinstance(source, Indexed)) and (size := source.size()):
        blocks = min(blocks, max(round(size / _TEXT_BLOCK_BYTES), _FEWEST_BLOCKS))
    edges = [len(pieces) * number // (blocks or 1) for number in range(blocks + 1)]
    return [pieces[start:stop] for start, stop in itertools.pairwise(edges)]


def _record_image_input(extraction: Stage, piece: Any) -> None:
    from chares.learners.data.images.model_input import ImageInput

    write_json(extraction.folder / "images.json", ImageInput.of_training(piece).fields())


def _label_counts(summaries: list[BlockSummary]) -> Counter[Label]:
    counts = Counter[Label]()
    for summary in summaries:
        counts.update(summary.label_counts)
    return counts


async def build_lexicon(stages: ClassifierStages, build: Build, stage: Stage) -> dict[str, object]:
    extracted, path, least = stages.extracted, stages.lexicon_path, max(stages.recipe.prune, 1)
    parts = await merge_keys(build.pool, stage, extracted.blocks, extracted.keys, least)
    keys = [lexicon.open_keys(part) for part in parts]
    counts = np.concatenate([lexicon.open_numbers(part) for part in parts])
    if start := stages.recipe.start:
        earlier = start.model.lexicon
        whole, counts = merge(lexicon.join(keys), counts, earlier, np.zeros(len(earlier), np.int64))
        keys = [whole]
    if not len(counts):
        why = f"is in {least} examples; lower prune=" if extracted.keys else "gave any value"
        raise chares.InputError(f"{stages.name} has nothing to learn from: no feature {why}")
    if len(counts) >= 2**31 - 1:
        raise chares.InputError(
            f"{len(counts):,} features are past the limit of 2^31; raise prune="
        )
    places, ends = lexicon.places_by_count(counts), None
    if stages.recipe.is_tagger:
        from chares.learners.tagging.model import places_with_history

        places, ends = places_with_history(lexicon.join(keys), places, len(extracted.labels))
    lexicon.write_lexicon(path, keys, places, counts)
    tasks = [NumberKeys(str(path), *each) for each in numbered_blocks(stages)]
    nonzeros = sum(await build.pool.map(tasks))
    result: dict[str, object] = {"keys": len(counts), "nonzeros": nonzeros, "ends": ends}
    if stages.recipe.has_fitted_features:
        result["magnitudes"] = astuple(await _fitted_magnitudes(stages, build))
    for part in parts:
        part.unlink()
    return result


async def _fitted_magnitudes(stages: ClassifierStages, build: Build) -> Magnitudes:
    """Measures the weighted examples, unless their length is known without that."""
    features, deal = stages.recipe.features.values(), Deal(stages)
    if all(isinstance(each, Fitted) and each.has_unit_length for each in features):
        total = len(features) * stages.extracted.rows
        return replace(stages.extracted.magnitudes, largest=1, longest=len(features), total=total)
    await build.pool.write_missing(deal.fitting_tasks(), None)
    tasks = [MeasureBlock(str(deal.weighting), each) for each in numbered_blocks(stages)]
    return sum(await build.pool.map(tasks), Magnitudes())


def _check_classes(source: Source, count: int, recipe: ClassifierSettings) -> None:
    most = _MOST_IN_A_TREE if recipe.is_tree else _MOST_CLASSES
    if not count:
        raise chares.InputError(f"no example in {source} has a label")
    if count > most:
        advice = "; for more, use LabelTree(), or --tree in chares text"
        raise chares.InputError(
            f"{source} has {count:,} different labels, and the limit is {most:,}"
            + (advice if count <= _MOST_IN_A_TREE else "")
        )


def _check_labels(source: Source, counts: Counter[Label], recipe: ClassifierSettings) -> None:
    first = next(iter(counts))
    if len(counts) == 1:
        raise chares.InputError(
            f"every example in {source} has the label {first!r}; a classifier needs two or more"
        )
    # Mostly distinct labels are suspect only where a spec may have picked the wrong column.
    is_picked = not isinstance(source, Indexed | SentenceSource)
    most = _MOST_IN_A_TREE if recipe.is_tree else _MOST_CLASSES
    if len(counts) > most or (is_picked and len(counts) > max(100, 0.9 * counts.total())):
        raise chares.InputError(
            f"{source} has {len(counts):,} different labels in {counts.total():,} examples, "
            f"such as {str(first)[:40]!r}, and the limit is {most:,} or 9 in 10; "
            "check that the label reads the right column, and for numbers use regression"
            + (
                ", and for many classes LabelTree() or --tree"
                if most < len(counts) <= _MOST_IN_A_TREE
                else ""
            )
        )
    lone = [label for label, count in counts.items() if count == 1]
    rarest_other = min((count for count in counts.values() if count > 1), default=0)
    if not (0 < len(lone) <= 3 and rarest_other >= 5):
        return
    from chares.learners.data.table import Table

    if isinstance(source, Table):
        warn(
            f"only one example in {source} has the label {' or '.join(map(repr, lone))}; "
            "check its spelling and case; if that row is a header, pass header=True, and if a "
            "title or a total, remove it"
        )
