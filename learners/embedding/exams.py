"""Test data for vectors. Each kind is read into questions, and then scored."""

import itertools
import math
import re
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chares import InputError
from chares.learners.data.cells import CellSource, Sheet, names_in, number_in
from chares.learners.data.edges import Edges
from chares.learners.data.layout import MOST_TITLE_ROWS
from chares.learners.data.source import TextSource
from chares.learners.embedding.probe import logistic_scores
from chares.learners.embedding.vectors import Vectors
from chares.native.arrays import Doubles, Longs

_COSINES_AT_ONCE = 1 << 23
_SPLITS = 3
_NUMBER_START = re.compile(r"[+-]?[.,]?\d")
_NODE = re.compile(r"(node|vertex)(id)?|id|name")
_LABEL = re.compile(r"(labels?|class|classes|groups?|category|community)\d*")


@dataclass(frozen=True)
class Score:
    name: str
    figures: dict[str, float]  # empty if too few of the items have vectors
    used: int
    items: int

    def __str__(self) -> str:
        figures = ", ".join(f"{name} {value:.3f}" for name, value in self.figures.items())
        return f"{self.name}: {figures or 'no score'}, on {self.used:,} of {self.items:,}"


@dataclass(frozen=True)
class Exam(TextSource):
    def questions(self, spool: Path) -> list[Any]:
        if not (found := list(self._read(spool))):
            raise InputError(f"{self} has nothing to test on")
        return found

    def score(self, vectors: Vectors, questions: list[Any]) -> Score:
        """Items with a word that has no vector are left out, and counted."""
        figures, used = self._score(vectors, questions)
        finite = {name: float(value) for name, value in figures.items() if math.isfinite(value)}
        return Score(Path(self.path).name, finite, used, len(questions))

    @abstractmethod
    def _read(self, spool: Path) -> Iterator[Any]: ...

    @abstractmethod
    def _score(self, vectors: Vectors, questions: list[Any]) -> tuple[dict[str, float], int]: ...


@dataclass(frozen=True)
class Similarities(Exam, CellSource):
    def _read(self, spool: Path) -> Iterator[tuple[str, str, float]]:
        for sheet in map(self.sheet, self.spans(spool)):
            first = sheet.first_column()
            # Other columns, such as the part of speech, may come before the rating.
            places = (at for row in sheet.sample() for at, x in enumerate(row) if _is_rating(x))
            column = min((at for at in places if at >= first + 2), default=first + 2)
            for line, cells in sheet.rows():
                rating = number_in(cells[column]) if len(cells) > column else None
                if rating is None or not math.isfinite(rating) or not all(cells[first:][:2]):
                    raise sheet.misfit(line, cells, "two words and a rating such as 7.5")
                yield cells[first], cells[first + 1], rating

    def _header_among(self, rows: list[list[str]]) -> int | None:
        unrated = list(itertools.takewhile(lambda row: not any(map(_is_rating, row[2:])), rows))
        named = [at for at, row in enumerate(unrated) if "".join(row[2:3])[:1].isalpha()]
        return named[-1] if named and len(unrated) <= MOST_TITLE_ROWS else None

    def _score(self, vectors: Vectors, questions: list[Any]) -> tuple[dict[str, float], int]:
        rows, known = _find(vectors.words, [question[:2] for question in questions])
        if len(rows) < 2:
            return {}, len(rows)
        cosines = vectors._units(rows).prod(axis=1).sum(axis=1)
        ratings = np.array([question[2] for question in questions])[known]
        with np.errstate(invalid="ignore"):
            return {"spearman": np.corrcoef(_ranks(cosines), _ranks(ratings))[0, 1]}, len(rows)


@dataclass(frozen=True)
class Analogies(Exam):
    top: int = 30_000

    def _read(self, spool: Path) -> Iterator[list[str]]:
        for span in self.spans(spool):
            for line, cells in Sheet(span, " ", comments=b"#:").rows():
                if len(cells) != 4:
                    raise InputError(
                        f"{span.place(line)}: expected four words, found {len(cells)}; put spaces "
                        "or tabs between them, and : before a heading"
                    )
                yield cells

    def _score(self, vectors: Vectors, questions: list[Any]) -> tuple[dict[str, float], int]:
        words = vectors.words[: self.top]
        rows, _ = _find(words, questions)
        if not len(rows):
            return {}, 0
        units, right = vectors._units(np.arange(len(words))), 0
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
class NodeLabels(Exam, CellSource):
    """As DeepWalk's authors score them: each node is given as many labels as it truly has."""

    share: float = 0.5

    def _read(self, spool: Path) -> Iterator[tuple[str, set[str]]]:
        labels = defaultdict[str, set[str]](set)
        for sheet in map(self.sheet, self.spans(spool)):
            node, others = _node_columns(sheet.header or []) or (sheet.first_column(), {0})
            for line, cells in sheet.rows():
                if len(cells) <= node or not cells[node]:
                    raise sheet.misfit(line, cells, "a node and its labels")
                own = (x for at, x in enumerate(cells) if x and at != node and at not in others)
                labels[cells[node]].update(own)
        return iter([entry for entry in sorted(labels.items()) if entry[1]])

    def _header_among(self, rows: list[list[str]]) -> int | None:
        return next((at for at, x in enumerate(rows[:MOST_TITLE_ROWS]) if _node_columns(x)), None)

    def _score(self, vectors: Vectors, questions: list[Any]) -> tuple[dict[str, float], int]:
        known = [(vectors._rows[node], own) for node, own in questions if node in vectors]
        trained = round(self.share * len(known))
        if not 0 < trained < len(known):
            return {}, len(known)
        names = sorted({label for _, own in known for label in own})
        features = vectors.array[[row for row, _ in known]]
        truth, scores = np.array([[name in own for name in names] for _, own in known]), []
        for split in range(_SPLITS):
            train, test = np.split(np.random.default_rng(split).permutation(len(known)), [trained])
            odds = logistic_scores(features[train], truth[train], features[test])
            places = np.argsort(np.argsort(-odds, axis=1, kind="stable"), axis=1)
            given = places < truth[test].sum(axis=1, keepdims=True)
            hits, both = (
                (given & truth[test]).sum(axis=0),
                given.sum(axis=0) + truth[test].sum(axis=0),
            )
            scores.append([2 * hits.sum() / both.sum(), (2 * hits / np.maximum(both, 1)).mean()])
        return dict(zip(["micro_f1", "macro_f1"], np.mean(scores, axis=0), strict=True)), len(known)


@dataclass(frozen=True)
class Links(Exam):
    """Edges that training did not see, against as many pairs that are in neither graph."""

    header: bool | None = None
    delimiter: str | None = None
    known: Edges | None = None

    def fingerprint(self, spool: Path) -> str:
        return " ".join(each.fingerprint(spool) for each in (self._held(), *self._known()))

    def files(self) -> list[Path]:
        return [path for each in (self._held(), *self._known()) for path in each.files()]

    def after(self, data: TextSource) -> "Links":
        """A spec's training graph is known without being named again."""
        return replace(self, known=data) if isinstance(data, Edges) and not self.known else self

    def _held(self) -> Edges:
        return Edges(
            self.path, self.encoding, self.folder, self.header, self.delimiter, errors=self.errors
        )

    def _known(self) -> list[Edges]:
        return [self.known.beside(self.folder or Path.cwd())] if self.known else []

    def questions(self, spool: Path) -> list[Any]:
        """Each also holds the pairs that are not to be drawn as unlinked."""
        held = sorted(set(super().questions(spool)))
        taken = {*held, *(pair for edges in self._known() for pair in _pairs(edges, spool))}
        return [(*pair, taken) for pair in held]

    def _read(self, spool: Path) -> Iterator[tuple[str, str]]:
        return _pairs(self._held(), spool)

    def _score(self, vectors: Vectors, questions: list[Any]) -> tuple[dict[str, float], int]:
        find, words, random = vectors._rows, vectors.words, np.random.default_rng(0)
        links = [(find[a], find[b]) for a, b, _ in questions if a in find and b in find]
        drawn = random.integers(len(words), size=(4 * len(links) + 99, 2)).tolist()
        taken = questions[0][2]
        gaps = [
            (a, b) for a, b in drawn if a != b and (*sorted([words[a], words[b]]),) not in taken
        ]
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


def _is_rating(cell: str) -> bool:
    """Or is meant as one, as `7,5` is."""
    return bool(_NUMBER_START.match(cell))


def _node_columns(header: list[str]) -> tuple[int, set[int]] | None:
    """If it names both a node and a label: the node's column, and all that hold no label."""
    names = names_in(header)
    nodes = [at for at, name in enumerate(names) if _NODE.fullmatch(name)]
    others = {at for at, x in enumerate(names) if not _LABEL.fullmatch(x) and (x or not at)}
    return (nodes[0], others) if nodes and any(map(_LABEL.fullmatch, names)) else None


def _pairs(edges: Edges, spool: Path) -> Iterator[tuple[str, str]]:
    every = (edge for piece in edges.split(spool) for edge in piece.edges())
    return ((min(a, b), max(a, b)) for a, b, weight in every if a != b and weight)


def _find(words: list[str], items: list[Any]) -> tuple[Longs, NDArray[np.bool_]]:
    """The rows of the items whose words are all there. Case is ignored, and the first form wins."""
    rows = {words[row].lower(): row for row in reversed(range(len(words)))}
    found = np.array([[rows.get(word.lower(), -1) for word in item] for item in items])
    known = found.min(axis=1) >= 0
    return found[known], known


def _ranks(values: NDArray[np.floating]) -> Doubles:
    """From 0. Equal values share the mean of their places."""
    _, groups, sizes = np.unique(values, return_inverse=True, return_counts=True)
    ranks: Doubles = (np.cumsum(sizes) - (sizes + 1) / 2)[groups]
    return ranks
