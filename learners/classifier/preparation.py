"""The stages before training: extract blocks, build the lexicon, and deal the shards."""

import itertools
from collections import Counter
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

import numpy as np

import chares
from chares.learners.classifier import image_input, reuse
from chares.learners.classifier.plan import ClassifierPlan
from chares.learners.console import warn
from chares.learners.data import lexicon
from chares.learners.data.blocks import Label, Magnitudes, Summary, sorted_labels
from chares.learners.data.indexed import Indexed
from chares.learners.data.sentences import SentenceSource
from chares.learners.data.source import Source
from chares.learners.data.spellings import merged_spellings
from chares.learners.data.store import unwritten
from chares.learners.data.table import Table
from chares.learners.engine.hand import recipes
from chares.learners.engine.input_changes import PiecewiseReading
from chares.learners.engine.stages import Stage
from chares.learners.engine.task_pool import TaskPool
from chares.learners.features.label_sets import as_set, classes_in, members
from chares.learners.metrics import tag_schemes
from chares.learners.metrics.scoring import span_f1
from chares.learners.strategies.problems import DataShape
from chares.learners.tagging.decoding import make_decoder
from chares.learners.tagging.model import MOST_IDS, ends_of, places_by_lags

_MOST_CLASSES = 10_000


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


@dataclass(frozen=True)
class Prepared:
    extracted: Extracted
    lexicon: Path
    shape: DataShape


def known_shape(plan: ClassifierPlan) -> DataShape | None:
    if plan.extract.result() is None or (found := plan.lexicon.result()) is None:
        return None
    recipe, extracted, ends = plan.recipe, Extracted.by(plan.extract), found["ends"]
    labels = {label: extracted.labels[label] for label in sorted_labels(extracted.labels)}
    scheme = tag_schemes.elected(extracted.votes) if extracted.votes else None
    is_local = ends and ends[0] < ends[-1] and not recipe.learner.traits.sums_over_tokens
    decode = recipe.decode or ("greedy" if is_local else None)
    decoder = ends and make_decoder(decode, ends, list(labels), recipe.neighbours, scheme)
    sizes = extracted.rows, ends[-1] if ends else found["keys"], found["nonzeros"]
    magnitudes = plan.scaling.of_magnitudes(extracted.magnitudes, extracted.rows)
    return DataShape(*sizes, labels, magnitudes, recipe.task, decoder, scheme, plan.scaling)


async def extract(crew: TaskPool, plan: ClassifierPlan, spool: Path) -> None:
    """Extracts every source now, so that a fault is found before training and not after.

    The later stages depend on the examples, so the plan must be made again afterwards.
    """
    for role, stage in plan.extracts.items():
        if image_input.is_outdated(plan, role):
            stage.clear()
        if stage.result() is None:
            await _extract(crew, plan, role, spool)


def _check_odd_tags(plan: ClassifierPlan) -> None:
    """One stray tag, such as `0` for `O`, leaves the data with no spans to score."""
    known = Extracted.by(plan.extract).labels
    for role, stage in plan.extracts.items():
        tags = [*known, *Extracted.by(stage).labels]
        if tag_schemes.are_meant_as_spans(tags) and (odd := tag_schemes.odd_tags(tags)):
            fault = (
                f"{getattr(plan.recipe, role)} has the tag {odd[0]!r} among tags such as B-NP, so "
                "spans cannot be scored; correct it, and write O for a token outside any span"
            )
            if plan.recipe.measure is span_f1:
                raise chares.InputError(fault)
            warn(fault)
            return


async def prepare(crew: TaskPool, plan: ClassifierPlan) -> Prepared:
    extracted, path = Extracted.by(plan.extract), plan.lexicon.folder / "lexicon"
    if plan.recipe.is_tagger:
        _check_odd_tags(plan)
    if plan.recipe.measure is span_f1 and not tag_schemes.are_span_tags(extracted.labels):
        raise chares.InputError(f"span_f1 needs tags like B-NP, I-NP and O in {plan.recipe.data}")
    if plan.lexicon.result() is None:
        plan.begin(plan.lexicon)
        plan.lexicon.finish(await _build_lexicon(crew, plan, extracted, path))
    shape = known_shape(plan)
    assert shape is not None
    return Prepared(extracted, path, shape)


async def _extract(crew: TaskPool, plan: ClassifierPlan, role: str, spool: Path) -> None:
    stage, source = plan.extracts[role], getattr(plan.recipe, role)
    folder = plan.begin(stage)
    with PiecewiseReading(stage, source, spool) as reading:
        pieces = image_input.split(plan, role, spool)
        image_input.record(plan, role, pieces)
        reuse.record_features(plan, role, pieces, recipes, reading, spool)
        paths = [str(folder / f"block-{number}") for number in range(len(pieces))]
        tasks = [(plan.name, role, plan.built, *each) for each in zip(pieces, paths, strict=True)]
        fresh = dict(itertools.compress(enumerate(tasks), unwritten(paths)))
        kept = {at: task for at, task in enumerate(tasks) if at not in fresh}
        found = await crew.share_out("extract", [*fresh.values()], stage.kind)
        found += await crew.share_out("extract", [*kept.values()])
    summaries: list[Summary] = [found[at] for at in np.argsort([*fresh, *kept])]
    names = _one_spelling_each(list(_label_counts(summaries)), plan.recipe.task == "multilabel")
    if any(old != new for old, new in names.items()):
        summaries = await crew.share_out("rename_labels", [(names, path) for path in paths])
    counts = _label_counts(summaries)
    if not (rows := sum(summary.rows for summary in summaries)):
        raise chares.InputError(f"{source} has no examples")
    if role == "data" and plan.recipe.task == "classification":
        _check_labels(source, counts)
    if role == "data" and plan.recipe.task == "multilabel":
        _check_classes(source, len(classes_in(counts)))
    keys = sum(summary.keys for summary in summaries)
    magnitudes = sum((summary.magnitudes for summary in summaries), Magnitudes())
    units = sum(summary.units for summary in summaries)
    votes = np.sum([summary.votes for summary in summaries], axis=0).tolist()
    reuse.finish_extraction(stage, (summary.checksum for summary in summaries))
    stage.finish([len(tasks), rows, keys, [*counts.items()], astuple(magnitudes), units, votes])


def _label_counts(summaries: list[Summary]) -> Counter[Label]:
    counts = Counter[Label]()
    for summary in summaries:
        counts.update(dict(summary.label_counts))
    return counts


def _one_spelling_each(labels: list[Label], are_sets: bool) -> dict[Label, Label]:
    if not are_sets:
        return merged_spellings(labels)
    names = merged_spellings(classes_in(labels))
    return {each: as_set(names[member] for member in members(each)) for each in labels}


def shard_paths(prepared: Prepared, shards: int, by_columns: bool) -> list[Path]:
    kind = "columns" if by_columns else "shard"
    return [prepared.lexicon.with_name(f"{kind}-{number}-of-{shards}") for number in range(shards)]


async def deal(
    crew: TaskPool, prepared: Prepared, shards: int, by_columns: bool, title: str | None = "deal"
) -> list[Path]:
    folder, shape = prepared.lexicon.parent, prepared.shape
    paths, columns = (
        shard_paths(prepared, shards, by_columns),
        shape.features if by_columns else None,
    )
    blocks = prepared.extracted.blocks
    numbered = [[block, str(folder / f"ids-{at}")] for at, block in enumerate(blocks)]
    tasks = [
        (number, shards, numbered, list(shape.labels), columns, str(path))
        for number, path in itertools.compress(enumerate(paths), unwritten(paths))
    ]
    await crew.share_out("deal", tasks, title)
    return paths


def drop_other_shards(prepared: Prepared, counts: set[int]) -> None:
    for path in prepared.lexicon.parent.glob("[cs]*-of-*"):
        if int(path.name.rpartition("-")[2]) not in counts:
            path.unlink()


async def deal_dev(
    crew: TaskPool, plan: ClassifierPlan, prepared: Prepared
) -> tuple[Path, list[Label]]:
    """The development data as one shard, and its labels."""
    dev, path = Extracted.by(plan.extracts["dev"]), plan.dev_shard
    lexicon_path = str(prepared.lexicon)
    if any(unwritten([path])):
        numbered = [[block, f"{path}-ids-{at}"] for at, block in enumerate(dev.blocks)]
        await crew.share_out("number_keys", [(lexicon_path, *each) for each in numbered])
        await crew.share_out("deal", [(0, 1, numbered, list(dev.labels), None, str(path))])
    return path, list(dev.labels)


async def _build_lexicon(
    crew: TaskPool, plan: ClassifierPlan, extracted: Extracted, path: Path
) -> dict[str, Any]:
    blocks, least = extracted.blocks, max(plan.recipe.prune, 1)
    parts = await crew.merge_keys(blocks, extracted.keys, least, path.parent, "lexicon")
    keys = lexicon.join([lexicon.open_keys(part) for part in parts])
    if not keys:
        why = f"is in {least} examples; lower prune=" if extracted.keys else "gave any value"
        raise chares.InputError(f"{plan.name} has nothing to learn from: no feature {why}")
    if len(keys) >= 2**31 - 1:
        raise chares.InputError(f"{len(keys):,} features are past the limit of 2^31; raise prune=")
    counts = np.concatenate([lexicon.open_numbers(part) for part in parts])
    places, labels = lexicon.places_by_count(counts), len(extracted.labels)
    if ends := ends_of(keys, labels) if plan.recipe.is_tagger else None:
        if ends[-1] > MOST_IDS:
            raise chares.InputError(
                f"with {labels} tags, the features and their histories come to {ends[-1]:,}, and "
                f"the limit is {MOST_IDS:,}; join history with less, or raise prune="
            )
        places = places_by_lags(keys, places, labels)
    lexicon.write_keys(path, keys, places)
    tasks = [
        (str(path), block, str(path.with_name(f"ids-{at}"))) for at, block in enumerate(blocks)
    ]
    nonzeros = sum(await crew.share_out("number_keys", tasks))
    for part in parts:
        part.unlink()
    return {"keys": len(keys), "nonzeros": nonzeros, "ends": ends}


def _check_classes(source: Source, count: int) -> None:
    if not 0 < count <= _MOST_CLASSES:
        raise chares.InputError(
            f"{source} has {count:,} different labels, and needs from 1 to {_MOST_CLASSES:,}"
        )


def _check_labels(source: Source, counts: Counter[Label]) -> None:
    first = next(iter(counts))
    if len(counts) == 1:
        raise chares.InputError(
            f"every example in {source} has the label {first!r}; a classifier needs two or more"
        )
    # Only where a spec picks the label, and may have picked the wrong column.
    is_picked = not isinstance(source, Indexed | SentenceSource)
    if len(counts) > _MOST_CLASSES or (is_picked and len(counts) > max(100, 0.9 * counts.total())):
        raise chares.InputError(
            f"{source} has {len(counts):,} different labels in {counts.total():,} examples, "
            f"such as {str(first)[:40]!r}, and the limit is {_MOST_CLASSES:,} or 9 in 10; "
            "check that the label reads the right column, and for numbers use regression"
        )
    lone = [label for label, count in counts.items() if count == 1]
    if (
        isinstance(source, Table)
        and 0 < len(lone) <= 3
        and min((n for n in counts.values() if n > 1), default=0) >= 5
    ):
        warn(
            f"only one example in {source} has the label {' or '.join(map(repr, lone))}; "
            "check its spelling and case; if that row is a header, pass header=True, and if a "
            "title or a total, remove it"
        )
