"""Evaluation sets for vectors: word similarities, analogies, node labels and link prediction."""

import itertools
import math
import re
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from chares import InputError, temporary_directory
from chares.learners import console
from chares.learners.data.cells import CellRows, CellSource, heads_numbers, is_numeral, plain_names
from chares.learners.data.edges import EdgePiece, Edges
from chares.learners.data.layout import SAMPLE_BYTES, FileLayout, SampledRow, split_rows
from chares.learners.data.shards import Shard
from chares.learners.data.source import TextSource
from chares.learners.embedding.vectors import Vectors
from chares.learners.linear.newton import NewtonProblem
from chares.learners.linear.objective import Objective
from chares.learners.strategies.sharded_problems import SolverStatus
from chares.native.arrays import Doubles, Floats, Longs, Rows

_COSINES_AT_ONCE = 1 << 23
_TOLERANCE = 1e-3
# A line of four words is a question even if it starts with a mark, as in `:) :( good bad`.
_HEADING = r"(?m)^[ \t]*[#:](?!\S+(?:[ \t]+\S+){3}[ \t]*$).*"
_WORDS = re.compile(r"(word|w|term|concept|token)[12ab]")
_RATINGS = r"(similarity|relatedness|sim|rating|score|gold)(score)?|simlex\d*", r".*(mean|average)"
_NODE = re.compile(r"(node|vertex|user)(id)?|id|name")
_LABEL = re.compile(r"(labels?|class|classes|groups?|category|categories|community|target)\d*")

QuestionT = TypeVar("QuestionT")
_Pair = tuple[str, str]
_RatedPair = tuple[str, str, float]
_LabelledNode = tuple[str, set[str]]
_Link = tuple[str, str, set[_Pair]]
_Result = tuple[dict[str, float], int]  # It has the figures, and the number of questions used.


@dataclass(frozen=True)
class Score:
    name: str
    figures: dict[str, float]  # It is empty if too few of the items have vectors.
    used: int
    items: int

    @staticmethod
    def total(parts: list["Score"]) -> "Score":
        """Joins the scores of some questions each, whose figures are means over those used."""
        if len(parts) == 1:
            return parts[0]
        used, figures = sum(each.used for each in parts), defaultdict[str, float](float)
        for each in parts:
            for name, value in each.figures.items():
                figures[name] += value * each.used / used
        return Score(parts[0].name, dict(figures), used, sum(each.items for each in parts))

    def __str__(self) -> str:
        figures = ", ".join(f"{name} {value:.3f}" for name, value in self.figures.items())
        return f"{self.name}: {figures or 'no score'}, on {self.used:,} of {self.items:,}"


@dataclass(frozen=True)
class EvaluationSet(TextSource, Generic[QuestionT]):
    """A file of questions, on which vectors are scored."""

    def evaluate(self, vectors: Vectors) -> Score:
        with temporary_directory() as spool:
            return self.score(vectors, self.questions(spool))

    def questions(self, spool: Path) -> list[QuestionT]:
        if not (found := list(self._read(spool))):
            raise InputError(f"{self} has nothing to test on")
        return found

    def score(self, vectors: Vectors, questions: list[QuestionT]) -> Score:
        """Items with a word that has no vector are left out, and counted."""
        figures, used = self._score(vectors, questions)
        finite = {name: float(value) for name, value in figures.items() if math.isfinite(value)}
        return Score(Path(self.path).name, finite, used, len(questions))

    @abstractmethod
    def _read(self, spool: Path) -> Iterator[QuestionT]: ...

    @abstractmethod
    def _score(self, vectors: Vectors, questions: list[QuestionT]) -> _Result: ...


AnyEvaluationSet = EvaluationSet[Any]


@dataclass(frozen=True)
class Similarities(EvaluationSet[_RatedPair], CellSource):
    def _read(self, spool: Path) -> Iterator[_RatedPair]:
        for table in map(self.cell_rows, self.spans(spool)):
            first, second, column = _pair_columns(table)
            for part, line, cells in table.rows():
                rating = None
                if len(cells) > max(first, second, column) and cells[first] and cells[second]:
                    rating = table.number(part, line, column, cells[column])
                if rating is None or not math.isfinite(rating):
                    raise table.row_error(part, line, cells, "two words and a rating such as 7.5")
                yield cells[first], cells[second], rating

    def _names_columns(self, names: list[str]) -> bool:
        return _named_words(names) is not None

    def _is_header(self, rows: list[SampledRow], at: int) -> bool:
        """The header is the last row that has a word in its third cell, before any rating."""
        cells = [row.names for row in rows]
        if self._names_columns(cells[at]) and not any(map(is_numeral, cells[at])):
            return not any(is_numeral(cell) for each in cells[:at] for cell in each[2:])
        unrated = itertools.takewhile(lambda each: not any(map(is_numeral, each[2:])), cells)
        named = [place for place, each in enumerate(unrated) if "".join(each[2:3])[:1].isalpha()]
        return named[-1:] == [at]

    def _score(self, vectors: Vectors, questions: list[_RatedPair]) -> _Result:
        forms = {word.lower(): word for word in reversed(vectors.words)}
        pairs = [[forms.get(word.lower(), word) for word in each[:2]] for each in questions]
        known = [bool(vectors.subwords) or all(x in vectors for x in pair) for pair in pairs]
        if (used := sum(known)) < 2:
            return {}, used
        cosines = np.array([vectors.similarity(*x) for x in itertools.compress(pairs, known)])
        ratings = np.array([question[2] for question in questions])[known]
        with np.errstate(invalid="ignore"):
            return {"spearman": np.corrcoef(_ranks(cosines), _ranks(ratings))[0, 1]}, used


@dataclass(frozen=True)
class Analogies(EvaluationSet[list[str]]):
    top: int = 30_000

    def _read(self, spool: Path) -> Iterator[list[str]]:
        for span in self.spans(spool):
            layout = FileLayout([], " ", ragged=True, marks="#:", comment=_HEADING)
            layout, parts = split_rows(span, layout, None, SAMPLE_BYTES)
            for part, line, cells in CellRows(parts, layout).rows():
                if len(cells) != 4:
                    raise InputError(
                        f"{part.place(line)}: expected four words, found {len(cells)}; put spaces "
                        "or tabs between them, and : before a heading"
                    )
                yield cells

    def _score(self, vectors: Vectors, questions: list[list[str]]) -> _Result:
        words = vectors.words[: self.top]
        rows, _ = _find(words, questions)
        if not len(rows):
            return {}, 0
        units, right = vectors.unit_vectors(np.arange(len(words))), 0
        forms = _find(words, [[word] for word in words])[0][:, 0]
        variants = np.flatnonzero(forms != np.arange(len(words)))
        for some in np.array_split(rows, len(rows) * len(words) // _COSINES_AT_ONCE + 1):
            a, b, c, answers = some.T
            cosines = (units[b] - units[a] + units[c]) @ units.T
            np.put_along_axis(cosines, some[:, :3], -np.inf, axis=1)
            for asked in a, b, c:
                lines, places = np.nonzero(asked[:, None] == forms[variants])
                cosines[lines, variants[places]] = -np.inf
            right += int((forms[cosines.argmax(axis=1)] == answers).sum())
        return {"accuracy": right / len(rows)}, len(rows)


@dataclass(frozen=True)
class NodeLabels(EvaluationSet[_LabelledNode], CellSource):
    """Node classification as in DeepWalk: each node is given as many labels as it truly has."""

    share: float = 0.5
    splits: int = field(default=3, kw_only=True)

    def _read(self, spool: Path) -> Iterator[_LabelledNode]:
        labels = defaultdict[str, set[str]](set)
        for table in map(self.cell_rows, self.spans(spool)):
            names = table.layout.names
            node, others = _node_columns(names) or (table.first_column(), {0})
            rows = []
            for part, line, cells in table.rows():
                if len(cells) <= node or not cells[node]:
                    raise table.row_error(part, line, cells, "a node and its labels")
                own = {at: x for at, x in enumerate(cells) if x and at != node and at not in others}
                rows.append((cells[node], own))
            is_one_hot = _are_indicators([own for _, own in rows], names)
            for name, own in rows:
                labels[name].update(
                    [names[x] for x in own if own[x] == "1"] if is_one_hot else own.values()
                )
        bare = sorted(node for node, own in labels.items() if not own)
        console.note_skipped(self, bare, "node with no label", "nodes with no label")
        return iter([entry for entry in sorted(labels.items()) if entry[1]])

    def _names_columns(self, names: list[str]) -> bool:
        return _node_columns(names) is not None

    def _is_header(self, rows: list[SampledRow], at: int) -> bool:
        return self._names_columns(rows[at].names) or heads_numbers(rows, at, 1)

    def _score(self, vectors: Vectors, questions: list[_LabelledNode]) -> _Result:
        known = [(vectors.word_rows[node], own) for node, own in questions if node in vectors]
        trained = round(self.share * len(known))
        if not 0 < trained < len(known):
            return {}, len(known)
        names = sorted({label for _, own in known for label in own})
        features = vectors.array[[row for row, _ in known]]
        truth, scores = np.array([[name in own for name in names] for _, own in known]), []
        for split in range(self.splits):
            train, test = np.split(np.random.default_rng(split).permutation(len(known)), [trained])
            odds = logistic_scores(features[train], truth[train], features[test])
            places = np.argsort(np.argsort(-odds, axis=1, kind="stable"), axis=1)
            given = places < truth[test].sum(axis=1, keepdims=True)
            hits = (given & truth[test]).sum(axis=0)
            both = given.sum(axis=0) + truth[test].sum(axis=0)
            scores.append([2 * hits.sum() / both.sum(), (2 * hits / np.maximum(both, 1)).mean()])
        return dict(zip(["micro_f1", "macro_f1"], np.mean(scores, axis=0), strict=True)), len(known)


@dataclass(frozen=True)
class Links(EvaluationSet[_Link]):
    """Link prediction: held-out edges are told from as many pairs that are in neither graph."""

    header: bool | None = None
    delimiter: str | None = None
    known: Edges | None = None
    comments: str | None = field(default=None, kw_only=True)

    def fingerprint(self, spool: Path) -> str:
        return " ".join(each.fingerprint(spool) for each in (self._held(), *self._known()))

    def files(self) -> list[Path]:
        return [path for each in (self._held(), *self._known()) for path in each.files()]

    def after(self, data: TextSource) -> "Links":
        """Returns the set with the spec's training graph as `known`, unless it has its own."""
        return replace(self, known=data) if isinstance(data, Edges) and not self.known else self

    def _held(self) -> Edges:
        held = Edges(self.path, self.encoding, self.folder, self.header, self.delimiter)
        return replace(held, errors=self.errors, comments=self.comments)

    def _known(self) -> list[Edges]:
        return [self.known.beside(self.folder or Path.cwd())] if self.known else []

    def _read(self, spool: Path) -> Iterator[_Link]:
        """Each link comes with the set of pairs that must not be drawn as negatives."""
        known = [piece for edges in self._known() for piece in edges.split(spool)]
        # The held-out edges of a file that declares itself bipartite seldom repeat that.
        is_bipartite = any(piece.is_bipartite for piece in known)
        reader = replace(self._held(), bipartite=True) if is_bipartite else self._held()
        held = sorted(set(_pairs(reader.split(spool))))
        taken = {*held, *_pairs(known)}
        return ((*pair, taken) for pair in held)

    def _score(self, vectors: Vectors, questions: list[_Link]) -> _Result:
        find, words, random = vectors.word_rows, vectors.words, np.random.default_rng(0)
        links = [(find[a], find[b]) for a, b, _ in questions if a in find and b in find]
        drawn = random.integers(len(words), size=(4 * len(links) + 99, 2)).tolist()
        taken = questions[0][2]
        gaps = [(a, b) for a, b in drawn if a != b and _ordered(words[a], words[b]) not in taken]
        size = min(len(links), len(gaps))
        if size < 4:
            return {}, size
        pairs = np.stack([random.permutation(links)[:size], gaps[:size]], axis=1).reshape(-1, 2)
        features = vectors.array[pairs[:, 0]] * vectors.array[pairs[:, 1]]
        truth, half = np.arange(2 * size) % 2 == 0, size // 2 * 2
        odds = logistic_scores(features[:half], truth[:half, None], features[half:])[:, 0]
        truth, count = truth[half:], size - half // 2
        area = (_ranks(odds)[truth].mean() - (count - 1) / 2) / count
        return {"auc": area, "accuracy": ((odds > 0) == truth).mean()}, size


def _named_words(header: list[str]) -> list[int] | None:
    """Returns the columns of the two words, if the header names them."""
    names = sorted((name, at) for at, name in enumerate(plain_names(header)))
    columns = [at for name, at in names if _WORDS.fullmatch(name)]
    return columns if len(columns) == 2 else None


def _pair_columns(table: CellRows) -> tuple[int, int, int]:
    """Returns the columns of the two words and of the rating."""
    start, names = table.first_column(), plain_names(table.layout.names)
    first, second = _named_words(names) or (start, start + 1)
    last = max(first, second)
    named = (at for each in _RATINGS for at, x in enumerate(names) if re.fullmatch(each, x))
    # Other columns, such as the part of speech, may come before the rating.
    places = (at for row in table.sample() for at, cell in enumerate(row) if is_numeral(cell))
    numeric = min((at for at in places if at > last), default=last + 1)
    return first, second, next((at for at in named if at not in (first, second)), numeric)


def _are_indicators(rows: list[dict[int, str]], header: list[str]) -> bool:
    """Says whether each label has a named column of its own, with 1 for the nodes that have it."""
    is_binary = all({*own.values()} <= {"0", "1"} for own in rows)
    is_full = all(len(own) > 1 and max(own) < len(header) for own in rows)
    return is_binary and is_full


def _node_columns(header: list[str]) -> tuple[int, set[int]] | None:
    """Returns the node's column and all that hold no label, if the header names both kinds."""
    names = plain_names(header)
    nodes = [at for at, name in enumerate(names) if _NODE.fullmatch(name)]
    others = {at for at, x in enumerate(names) if not _LABEL.fullmatch(x) and (x or not at)}
    return (nodes[0], others) if nodes and any(map(_LABEL.fullmatch, names)) else None


def _ordered(a: str, b: str) -> _Pair:
    return (a, b) if a <= b else (b, a)


def _pairs(pieces: list[EdgePiece]) -> Iterator[_Pair]:
    every = (edge for piece in pieces for edge in piece.edges())
    return (_ordered(a, b) for a, b, weight in every if a != b and weight)


def _find(words: list[str], items: Sequence[Sequence[str]]) -> tuple[Longs, NDArray[np.bool_]]:
    """Returns the rows of the items whose words are all known, and which items those are.

    Case is ignored, and a word stands for its first form in the vocabulary.
    """
    rows = {words[row].lower(): row for row in reversed(range(len(words)))}
    found = np.array([[rows.get(word.lower(), -1) for word in item] for item in items])
    known = found.min(axis=1) >= 0
    return found[known], known


def _ranks(values: NDArray[np.floating]) -> Doubles:
    """Returns ranks that count from 0. Equal values share the mean of their ranks."""
    _, groups, sizes = np.unique(values, return_inverse=True, return_counts=True)
    ranks: Doubles = (np.cumsum(sizes) - (sizes + 1) / 2)[groups]
    return ranks


def logistic_scores(train: Floats, truth: NDArray[np.bool_], test: Floats) -> Floats:
    """Fits a logistic regression to each column of `truth`, with C = 1 and a bias, in this process.
    Returns the log-odds of the test rows."""
    count, dimension = train.shape
    ids = np.tile(np.arange(dimension, dtype=np.int32), count)
    every = np.arange(count, dtype=np.int32)
    rows = Rows(np.arange(count + 1) * dimension, ids, train.ravel())
    objective = Objective("logistic", dimension, 1, 1, [1], [1], first_class=1)
    problem, columns = NewtonProblem(objective, _TOLERANCE, [1]), []
    for labels in np.ascontiguousarray(truth.T, np.int32):
        shard = Shard(0, 1, count, False, rows, labels, None, None, None)
        summand = problem.open(shard, every, 0, None)
        method, status = problem.optimiser(None), SolverStatus()
        while not status.stopped:
            steps = summand.partial_sum(method.query())
            try:
                while True:
                    next(steps)
            except StopIteration as stop:
                method.advance(stop.value, status)
        columns.append(method.solution())
    weights = np.hstack(columns)
    scores: Floats = test @ weights[:-1] + weights[-1]
    return scores
