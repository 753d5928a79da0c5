"""The stages before an embedding's training, which end in a corpus and its vocabulary."""

import itertools
from pathlib import Path

import numpy as np

from chares import InputError
from chares.learners import console
from chares.learners.console import count
from chares.learners.data import blocks, lexicon
from chares.learners.data.edges import Edges
from chares.learners.data.source import digest_of
from chares.learners.data.store import map_arrays, read_json, write_arrays, write_json
from chares.learners.data.text import Text
from chares.learners.embedding import graph, vocabulary
from chares.learners.embedding.corpus import END_WORD, TokenFiles
from chares.learners.embedding.learners import Node2Vec
from chares.learners.embedding.plan import EmbeddingPlan
from chares.learners.embedding.vectors import Vectors
from chares.learners.embedding.vocabulary import Vocabulary
from chares.learners.engine.input_changes import PiecewiseReading, unchanged
from chares.learners.engine.stages import Plan, Stage, remove_stage
from chares.learners.engine.task_pool import TaskPool
from chares.native.lexicon import Keys

_WALKED_TOKENS = 1 << 19  # in one task


async def prepare(crew: TaskPool, plan: EmbeddingPlan, spool: Path) -> TokenFiles:
    recipe, learner = plan.recipe, plan.recipe.learner
    start: Vectors | None = None if recipe.start is None else recipe.start.trained()
    if start is not None and start.dimension != learner.dimension:
        raise InputError(
            f"{plan.name} has the dimension {learner.dimension}, but the vectors that it starts "
            f"from have {start.dimension}"
        )
    if (
        plan.encode.folder.exists()
        and plan.merge.result() is None
        and isinstance(learner, Node2Vec)
    ):
        await _read_graph_again(crew, plan, start, spool)
    if plan.encode.result() is None:
        pieces, keys = await read_pieces(crew, plan, plan.read, recipe.data, spool)
        if isinstance(learner, Node2Vec):
            await _build_graph(crew, plan, pieces, keys, start)
            files, words = await _walk(crew, plan, learner)
        else:
            await _choose_words(crew, plan, pieces, keys, start, spool)
            files, words = await _encode(crew, plan, pieces)
        words.write(plan.encode.folder / "vocabulary")
        if start is not None:
            _write_start(plan.encode.folder / "start", start, words)
        sizes = [(len(arrays["tokens"]), lines) for arrays, lines in map(map_arrays, files)]
        tokens, lines = zip(*sizes, strict=True)
        plan.encode.finish([[0, *itertools.accumulate(tokens)], sum(lines)])
    return TokenFiles(str(plan.encode.folder.relative_to(plan.directory)), *plan.encode.result())


async def read_pieces(
    crew: TaskPool, plan: Plan, stage: Stage, data: Text | Edges, spool: Path
) -> tuple[list[str], int]:
    """The pieces' files, and the total of their keys."""
    if stage.result() is None:
        folder, is_graph = plan.begin(stage), isinstance(data, Edges)
        with PiecewiseReading(stage, data, spool):
            tasks = [(x, str(folder / f"piece-{at}")) for at, x in enumerate(data.split(spool))]
            await crew.write_missing("read_edges" if is_graph else "count_words", tasks, stage.kind)
        if not (keys := sum(len(blocks.counted_keys(Path(path))[0]) for _, path in tasks)):
            raise InputError(f"{data} has no {'edges' if is_graph else 'words'}")
        stage.finish([len(tasks), keys])
    pieces, keys = stage.result()
    return [str(stage.folder / f"piece-{at}") for at in range(pieces)], keys


async def _read_graph_again(
    crew: TaskPool, plan: EmbeddingPlan, start: Vectors | None, spool: Path
) -> None:
    """Drops what was built on a graph that another version of the reader read differently."""
    files, record = (
        [plan.merge.folder / x for x in ("graph", "nodes")],
        plan.encode.folder / "graph.json",
    )
    if not record.exists():
        write_json(record, [digest_of(each) for each in files if each.exists()])
    pieces, keys = await read_pieces(crew, plan, plan.read, plan.recipe.data, spool)
    await _build_graph(crew, plan, pieces, keys, start)
    if read_json(record) != list(map(digest_of, files)):
        for stage in filter(None, [plan.evaluate, plan.train, plan.encode]):
            remove_stage(stage.folder)


async def _choose_words(
    crew: TaskPool,
    plan: EmbeddingPlan,
    pieces: list[str],
    keys: int,
    start: Vectors | None,
    spool: Path,
) -> None:
    if plan.merge.result() is not None:
        return
    folder, recipe, least = plan.begin(plan.merge), plan.recipe, plan.recipe.learner.min_count
    if recipe.counts:
        with unchanged(plan.merge, [recipe.counts], spool):
            parts, counted = [], iter([vocabulary.read_counts(recipe.counts.spans(spool))])
    else:  # a word that is known already is trained however rare it is here
        parts = await crew.merge_keys(pieces, keys, 1 if start else least, folder, plan.merge.kind)
        counted = ((lexicon.open_keys(part), lexicon.open_numbers(part)) for part in parts)
    chosen, counts = vocabulary.choose(
        counted, least, recipe.learner.max_vocab, vocabulary.sorted_keys(start), never=END_WORD
    )
    if not counts.any():
        raise InputError(
            f"no word of {recipe.counts or recipe.data} occurs {count(least, 'time')}; lower the "
            "minimum count"
        )
    _check_size(chosen)
    Vocabulary.of(chosen, counts).write(folder / "vocabulary")
    plan.merge.finish(len(chosen))
    for part in parts:
        part.unlink()


async def _encode(
    crew: TaskPool, plan: EmbeddingPlan, pieces: list[str]
) -> tuple[list[Path], Vocabulary]:
    folder, chosen = plan.begin(plan.encode), plan.merge.folder / "vocabulary"
    files = [TokenFiles.file(folder, at) for at in range(len(pieces))]
    tasks = [(str(chosen), piece, str(file)) for piece, file in zip(pieces, files, strict=True)]
    await crew.write_missing("encode_words", tasks, plan.encode.kind)
    return files, Vocabulary.open(chosen)


async def _build_graph(
    crew: TaskPool, plan: EmbeddingPlan, pieces: list[str], keys: int, start: Vectors | None
) -> None:
    if plan.merge.result() is not None:
        return
    folder, data = plan.begin(plan.merge), plan.recipe.data
    assert isinstance(data, Edges)
    parts = await crew.merge_keys(pieces, keys, 1, folder, plan.merge.kind)
    counted = ((lexicon.open_keys(part), lexicon.open_numbers(part)) for part in parts)
    nodes, counts = vocabulary.choose(counted, 1, None, vocabulary.sorted_keys(start))
    _check_size(nodes)
    edges, left_out = graph.write_graph(folder / "graph", nodes, pieces, data.directed)
    if not edges:
        raise InputError(f"{data} has no edge between two different nodes")
    console.note(
        f"{data}: {count(int(counts.astype(bool).sum()), 'node')}, {count(edges, 'edge')}{left_out}"
    )
    lexicon.write_keys(folder / "nodes", nodes, counts)
    plan.merge.finish(edges)
    for part in parts:
        part.unlink()


async def _walk(
    crew: TaskPool, plan: EmbeddingPlan, learner: Node2Vec
) -> tuple[list[Path], Vocabulary]:
    folder, nodes = plan.begin(plan.encode), lexicon.open_keys(plan.merge.folder / "nodes")
    walks = graph.Walks(learner.length, learner.p, learner.q, plan.recipe.seed)
    total, size = len(nodes) * learner.walks, max(_WALKED_TOKENS // learner.length, 1)
    tasks = [
        (
            str(plan.merge.folder / "graph"),
            walks,
            first,
            min(first + size, total),
            str(TokenFiles.file(folder, at)),
        )
        for at, first in enumerate(range(0, total, size))
    ]
    await crew.write_missing("walk", tasks, plan.encode.kind)
    files, visits = [Path(task[-1]) for task in tasks], np.zeros(len(nodes), np.int64)
    for arrays, _ in map(map_arrays, files):
        visits[arrays["seen"]] += arrays["visits"]
    return files, Vocabulary(nodes, np.arange(len(nodes), dtype=np.int32), visits)


def _write_start(path: Path, start: Vectors, words: Vocabulary) -> None:
    rows = words.rows[words.keys.find(start._keys)].astype(np.int64)
    tables = [start.array] if start._outputs is None else [start.array, start._outputs]
    places = [rows, rows + len(words.rows)][: len(tables)]
    write_arrays(path, {"rows": places, "vectors": (table.reshape(-1) for table in tables)})


def _check_size(keys: Keys) -> None:
    if len(keys) >= 2**31 - 1:
        raise InputError(f"{len(keys):,} words or nodes are past the limit of 2^31")
