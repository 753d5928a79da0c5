"""The stages before training: extract blocks, build the lexicon, and deal the shards."""

import dataclasses
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import chares
from chares.learners.console import warn
from chares.learners.crew import Crew
from chares.learners.data import lexicon
from chares.learners.data.blocks import Label, Magnitudes, Summary, sorted_labels
from chares.learners.data.indexed import Indexed
from chares.learners.data.source import Source
from chares.learners.protocols import Shape
from chares.learners.spec.plan import ClassifierPlan, Stage

_MOST_CLASSES = 10_000


@dataclass(frozen=True)
class Extracted:
    blocks: list[str]
    rows: int
    keys: int
    labels: dict[Label, int]  # in the order first met, each with its count
    magnitudes: Magnitudes

    @staticmethod
    def by(stage: Stage) -> "Extracted":
        blocks, rows, keys, labels, magnitudes = stage.result()
        paths = [str(stage.folder / f"block-{number}") for number in range(blocks)]
        return Extracted(paths, rows, keys, dict(labels), Magnitudes(*magnitudes))


@dataclass(frozen=True)
class Prepared:
    extracted: Extracted
    lexicon: Path
    shape: Shape


def known_shape(plan: ClassifierPlan) -> Shape | None:
    if plan.extract.result() is None or plan.lexicon.result() is None:
        return None
    extracted = Extracted.by(plan.extract)
    labels = {label: extracted.labels[label] for label in sorted_labels(extracted.labels)}
    features, nonzeros = plan.lexicon.result()
    return Shape(extracted.rows, features, nonzeros, labels, extracted.magnitudes)


async def prepare(crew: Crew, plan: ClassifierPlan, spool: Path) -> Prepared:
    extracted = await extract(crew, plan, plan.extract, "data", spool)
    if plan.recipe.cv and plan.recipe.cv > extracted.rows:
        raise chares.InputError(
            f"{plan.recipe.cv} folds are too many for {extracted.rows} examples"
        )
    if plan.extract_test:  # now, so that a fault in it is found before the training and not after
        await extract(crew, plan, plan.extract_test, "test", spool)
    path = plan.lexicon.folder / "lexicon"
    if plan.lexicon.result() is None:
        plan.begin(plan.lexicon)
        plan.lexicon.finish(await _build_lexicon(crew, plan, extracted, path))
    shape = known_shape(plan)
    assert shape is not None
    for doubt in plan.recipe.learner.doubts(shape):
        warn(doubt)
    return Prepared(extracted, path, shape)


async def extract(
    crew: Crew, plan: ClassifierPlan, stage: Stage, role: str, spool: Path
) -> Extracted:
    if stage.result() is None:
        source: Source = getattr(plan.recipe, role)
        folder = plan.begin(stage)
        tasks = [
            (plan.name, role, piece, str(folder / f"block-{number}"))
            for number, piece in enumerate(source.split(spool))
        ]
        fresh = {at: task for at, task in enumerate(tasks) if not Path(task[-1]).exists()}
        kept = {at: task for at, task in enumerate(tasks) if at not in fresh}
        found = await crew.share_out("extract", [*fresh.values()], stage.kind)
        found += await crew.share_out("extract", [*kept.values()])
        summaries: list[Summary] = [found[at] for at in np.argsort([*fresh, *kept])]
        counts = Counter[Label]()
        for summary in summaries:
            counts.update(dict(summary.label_counts))
        if not (rows := sum(summary.rows for summary in summaries)):
            raise chares.InputError(f"{source} has no examples")
        if role == "data" and plan.recipe.learner.traits.task == "classification":
            _check_labels(source, counts)
        keys = sum(summary.keys for summary in summaries)
        magnitudes = sum((summary.magnitudes for summary in summaries), Magnitudes())
        stage.finish([len(tasks), rows, keys, [*counts.items()], dataclasses.astuple(magnitudes)])
    return Extracted.by(stage)


def shard_paths(prepared: Prepared, shards: int, by_columns: bool) -> list[Path]:
    kind = "columns" if by_columns else "shard"
    return [prepared.lexicon.with_name(f"{kind}-{number}-of-{shards}") for number in range(shards)]


async def deal(
    crew: Crew, prepared: Prepared, shards: int, by_columns: bool, title: str | None = "deal"
) -> list[Path]:
    folder, shape = prepared.lexicon.parent, prepared.shape
    paths, columns = (
        shard_paths(prepared, shards, by_columns),
        shape.features if by_columns else None,
    )
    for stale in set(folder.glob("columns-*" if by_columns else "shard-*")) - set(paths):
        stale.unlink()
    blocks = prepared.extracted.blocks
    numbered = [[block, str(folder / f"ids-{at}")] for at, block in enumerate(blocks)]
    tasks = [
        (number, shards, numbered, list(shape.labels), columns, str(path))
        for number, path in enumerate(paths)
        if not path.exists()
    ]
    await crew.share_out("deal", tasks, title)
    return paths


async def _build_lexicon(
    crew: Crew, plan: ClassifierPlan, extracted: Extracted, path: Path
) -> list[int]:
    blocks, least = extracted.blocks, max(plan.recipe.prune, 1)
    parts = await crew.merge_keys(blocks, extracted.keys, least, path.parent, "lexicon")
    keys = lexicon.join([lexicon.open_keys(part) for part in parts])
    if not keys:
        why = f"is in {least} examples; lower prune=" if extracted.keys else "gave any value"
        raise chares.InputError(f"{plan.name} has nothing to learn from: no feature {why}")
    if len(keys) >= 2**31 - 1:
        raise chares.InputError(f"{len(keys):,} features are past the limit of 2^31; raise prune=")
    counts = np.concatenate([lexicon.open_numbers(part) for part in parts])
    lexicon.write_keys(path, keys, lexicon.places_by_count(counts))
    tasks = [
        (str(path), block, str(path.with_name(f"ids-{at}"))) for at, block in enumerate(blocks)
    ]
    nonzeros = sum(await crew.share_out("number_keys", tasks))
    for part in parts:
        part.unlink()
    return [len(keys), nonzeros]


def _check_labels(source: Source, counts: Counter[Label]) -> None:
    first = next(iter(counts))
    if len(counts) == 1:
        raise chares.InputError(
            f"every example in {source} has the label {first!r}; a classifier needs two or more"
        )
    # Only where a spec picks the label, and may have picked the wrong column.
    is_picked = not isinstance(source, Indexed)
    if len(counts) > _MOST_CLASSES or (is_picked and len(counts) > max(100, 0.9 * counts.total())):
        raise chares.InputError(
            f"{source} has {len(counts):,} different labels in {counts.total():,} examples, "
            f"such as {str(first)[:40]!r}, and the limit is {_MOST_CLASSES:,} or 9 in 10; "
            "check that the label reads the right column, and for numbers use regression"
        )
    lone = [label for label, count in counts.items() if count == 1]
    if (
        is_picked
        and 0 < len(lone) <= 3
        and min((n for n in counts.values() if n > 1), default=0) >= 5
    ):
        warn(
            f"only one example in {source} has the label {' or '.join(map(repr, lone))}; "
            "if that row is a header, pass header=True, and if a title or a total, remove it"
        )
