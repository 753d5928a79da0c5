"""The stages before an embedding's training, which end in token files and their vocabulary."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from chares import InputError
from chares.learners import console
from chares.learners.console import count
from chares.learners.data import lexicon
from chares.learners.data.edges import Edges
from chares.learners.data.store import map_arrays, read_json, write_arrays, write_json
from chares.learners.embedding import corpus, graph
from chares.learners.embedding.corpus import END_WORD, EncodeWords, TokenFiles, Vocabulary
from chares.learners.embedding.learners import Node2Vec
from chares.learners.embedding.settings import EmbeddingSettings
from chares.learners.embedding.vectors import Vectors
from chares.learners.engine.counting import (
    CountWords,
    choose_words,
    count_pieces,
    counted_pieces,
    merge_keys,
    reading_parts,
)
from chares.learners.engine.input_changes import unchanged
from chares.learners.engine.pipeline import Pipeline, PlanContext
from chares.learners.engine.registry import models_of
from chares.learners.engine.stages import Build, Stage, remove_stage, settings_of
from chares.learners.fingerprints.digests import file_digest
from chares.native.lexicon import Keys

_WALKED_TOKENS = 1 << 19  # One task writes about this many.
# Raise this when edge lists or tests come to be read differently. They are then read again, and a
# graph that comes out the same keeps its walks and its training.
READERS = {"the readers' version": "2"}


class CorpusStages(Pipeline):
    """Text is counted, given a vocabulary and encoded. Edges are read, sorted and walked."""

    def __init__(self, recipe: EmbeddingSettings, context: PlanContext) -> None:
        self.recipe, self.context = recipe, context
        data, learner, stage = recipe.data, recipe.learner, context.stage
        self.ingredients = {"the data": context.fingerprint(data)}
        if isinstance(data, Edges):
            read = count_pieces(data, data.split, graph.ReadEdges, "edges")
            # Every point of a grid shares these two stages.
            shared = partial(stage, evidence=READERS, variant="")
            self.read = shared("read", self.ingredients, read, f"the edges of {data}")
            self.ingredients = self.ingredients | context.upstream
            summary = "each node's edges, in order"
            self.merge = shared("graph", self.ingredients, self._sort_edges, summary, [self.read])
            walks = settings_of(learner, "p", "q", "walks", "length") | settings_of(recipe, "seed")
            summary = "random walks from every node"
            self.encode = stage("walk", self.ingredients | walks, self._walk, summary, [self.merge])
        else:
            read = count_pieces(data, data.split, CountWords, "words")
            self.read = stage("count", self.ingredients, read, f"the words of {data}", variant="")
            self.ingredients = self.ingredients | context.upstream
            self.ingredients |= settings_of(learner, "min_count", "max_vocab")
            if recipe.counts:
                self.ingredients["the vocabulary"] = context.fingerprint(recipe.counts)
            summary = f"words with a count of at least {learner.min_count}"
            self.merge = stage(
                "vocabulary", self.ingredients, self._choose_words, summary, [self.read]
            )
            summary = "the text, as rows of the vocabulary"
            self.encode = stage("encode", self.ingredients, self._encode, summary, [self.merge])
        self.reads = [self.read]

    def token_files(self) -> TokenFiles:
        folder = self.encode.folder.relative_to(self.context.directory)
        return TokenFiles(str(folder), *self.encode.result())

    def vocabulary(self) -> Vocabulary:
        return Vocabulary.open(self.encode.folder / "vocabulary")

    def start(self) -> Vectors | None:
        """Returns the vectors that training goes on from, if there are any."""
        if (part := self.recipe.start) is None:
            return None
        context, dimension = self.context, self.recipe.learner.dimension
        start: Vectors = context.once(
            ("start", context.name), lambda: models_of([part], context.built)[part.identity]
        )
        if start.dimension != dimension:
            raise InputError(
                f"{context.name} has the dimension {dimension}, but the vectors that it starts "
                f"from have {start.dimension}"
            )
        return start

    async def prepare(self, build: Build, replan: Callable[[], Sequence[Stage]]) -> None:
        """Notes the graph that walks were made from, if a newer reader is to read it again."""
        record = self.encode.folder / "graph.json"
        is_graph = isinstance(self.recipe.learner, Node2Vec)
        if is_graph and record.parent.exists() and not (self.merge.is_done() or record.exists()):
            write_json(record, self._graph_digests())

    def _graph_digests(self) -> list[str]:
        files = self.merge.folder / "graph", self.merge.folder / "nodes"
        return [file_digest(each) for each in files if each.exists()]

    async def _choose_words(self, build: Build, stage: Stage) -> int:
        recipe, learner, start = self.recipe, self.recipe.learner, self.start()
        least, known = learner.min_count, corpus.sorted_keys(start)
        choose = partial(
            choose_words, least=least, most=learner.max_vocab, known=known, never=END_WORD
        )
        if recipe.counts:
            with unchanged(stage, [recipe.counts], build.spool):
                chosen, counts = choose([corpus.read_counts(recipe.counts.spans(build.spool))])
        else:  # A word that is known already is trained however rare it is here.
            pieces, keys = counted_pieces(self.read)
            parts = await merge_keys(build.pool, stage, pieces, keys, 1 if start else least)
            with reading_parts(parts) as counted:
                chosen, counts = choose(counted)
        if not counts.any():
            raise InputError(
                f"no word of {recipe.counts or recipe.data} occurs {count(least, 'time')}; lower "
                "the minimum count"
            )
        _check_size(chosen)
        Vocabulary.of(chosen, counts).write(stage.folder / "vocabulary")
        return len(chosen)

    async def _encode(self, build: Build, stage: Stage) -> list[object]:
        chosen, (pieces, _) = self.merge.folder / "vocabulary", counted_pieces(self.read)
        files = [TokenFiles.file(stage.folder, at) for at in range(len(pieces))]
        tasks = [EncodeWords(str(chosen), x, str(y)) for x, y in zip(pieces, files, strict=True)]
        await build.pool.write_missing(tasks, stage.kind)
        return self._finish_tokens(files, Vocabulary.open(chosen))

    async def _sort_edges(self, build: Build, stage: Stage) -> int:
        data, (pieces, keys) = self.recipe.data, counted_pieces(self.read)
        assert isinstance(data, Edges)
        with reading_parts(await merge_keys(build.pool, stage, pieces, keys, 1)) as counted:
            nodes, counts = choose_words(counted, 1, None, corpus.sorted_keys(self.start()))
        _check_size(nodes)
        edges, left_out = graph.write_graph(stage.folder / "graph", nodes, pieces, data.directed)
        if not edges:
            raise InputError(f"{data} has no edge between two different nodes")
        sizes = f"{count(int(counts.astype(bool).sum()), 'node')}, {count(edges, 'edge')}"
        console.note(f"{data}: {sizes}{left_out}")
        lexicon.write_keys(stage.folder / "nodes", nodes, counts)
        if read_json(self.encode.folder / "graph.json") not in (None, self._graph_digests()):
            for later in filter(None, [self.evaluate, self.evaluate_dev, self.train, self.encode]):
                remove_stage(later.folder)
        return edges

    async def _walk(self, build: Build, stage: Stage) -> list[object]:
        learner, nodes = self.recipe.learner, lexicon.open_keys(self.merge.folder / "nodes")
        assert isinstance(learner, Node2Vec)
        total, size = len(nodes) * learner.walks, max(_WALKED_TOKENS // learner.length, 1)
        walk = partial(graph.Walk, str(self.merge.folder / "graph"), learner, self.recipe.seed)
        tasks = [
            walk(first, min(first + size, total), str(TokenFiles.file(stage.folder, at)))
            for at, first in enumerate(range(0, total, size))
        ]
        await build.pool.write_missing(tasks, stage.kind)
        files, visits = [Path(task.output) for task in tasks], np.zeros(len(nodes), np.int64)
        for arrays, _ in map(map_arrays, files):
            visits[arrays["seen"]] += arrays["visits"]
        rows = np.arange(len(nodes), dtype=np.int32)
        return self._finish_tokens(files, Vocabulary(nodes, rows, visits))

    def _finish_tokens(self, files: list[Path], words: Vocabulary) -> list[object]:
        """Returns the result that `token_files` reads."""
        words.write(self.encode.folder / "vocabulary")
        if start := self.start():
            _write_start(self.encode.folder / "start", start, words)
        sizes = [(len(arrays["tokens"]), lines) for arrays, lines in map(map_arrays, files)]
        tokens, lines = zip(*sizes, strict=True)
        return [[0, *itertools.accumulate(tokens)], sum(lines)]


def _write_start(path: Path, start: Vectors, words: Vocabulary) -> None:
    rows = words.rows[words.keys.find(start.encoded_words)].astype(np.int64)
    tables, places = [start.array if start.input_weights is None else start.input_weights], [rows]
    if start.output_weights is not None:
        tables.append(start.output_weights)
        places.append(rows + len(words.rows))
    fields, subwords = start.subwords.stored_form() if start.subwords else ({}, {})
    arrays = {"rows": places, "vectors": (table.reshape(-1) for table in tables), **subwords}
    write_arrays(path, arrays, fields.get("subwords"))  # type: ignore[arg-type]


def _check_size(keys: Keys) -> None:
    if len(keys) >= 2**31 - 1:
        raise InputError(f"{len(keys):,} words or nodes are past the limit of 2^31")
