"""The learners of word and node vectors, as a spec declares them."""

import copy
from dataclasses import KW_ONLY, dataclass, fields
from typing import ClassVar, Self

from chares import InputError, saved_as
from chares.learners.data.edges import Edges
from chares.learners.data.source import TextSource
from chares.learners.data.text import Text
from chares.learners.embedding.subwords import LONGEST_SUBWORD, MOST_BUCKETS, Hashing
from chares.learners.grids import Tunable
from chares.learners.settings import check_numbers, listed, whole_number
from chares.native.embedding import MAX_BATCH, MAX_NEGATIVES, MAX_SHARED, MAX_WINDOW

_BUCKETS = 2_000_000
_WHOLE = {
    "dimension": (1, 16_384),
    "window": (1, MAX_WINDOW),
    "negatives": (1, MAX_NEGATIVES),
    "min_count": (0, 2**63 - 1),
    "max_vocab": (1, 2**31 - 2),
    "batch": (4, MAX_BATCH),
    "shared_negatives": (4, MAX_SHARED),
    "buckets": (1, MOST_BUCKETS),
    "walks": (1, 1_000_000),
    "length": (2, 1_000_000),
}
_REAL = {"sample": (0, 1), "rate": (1e-9, 1e3), "p": (1e-9, 1e9), "q": (1e-9, 1e9)}


class EmbeddingLearner(Tunable):
    """The base of embedding learners, each of which is a frozen dataclass. The defaults here stand
    for the settings that a subclass lacks."""

    reads: ClassVar[type[TextSource]] = Text
    reader: ClassVar[str] = "read.text(…)"
    epochs: ClassVar[int] = 5
    dimension: int
    window: int
    negatives: int
    sample: float | None
    rate: float
    min_count: int = 0
    max_vocab: int | None = None
    kernel: str = "bags"
    batch: int | None = None
    shared_negatives: int | None = None
    device: str = "cpu"
    subwords: tuple[int, int] | None = None
    buckets: int = _BUCKETS
    smooth: bool = False

    def __post_init__(self) -> None:
        check_numbers(self, _WHOLE, _REAL)
        kind, given = type(self).__name__, vars(self)
        if given.get("kernel", "batches") not in ("batches", "pairs"):
            raise InputError(f"{kind}'s kernel is 'batches' or 'pairs', not {self.kernel!r}")
        for name in "batch", "shared_negatives":
            if given.get(name) and (given[name] % 4 or self.kernel != "batches"):
                raise InputError(f"{kind}'s {name} is a multiple of 4, for kernel='batches'")
        if self.device not in ("cpu", "cuda"):
            raise InputError(f"{kind}'s device is 'cpu' or 'cuda', not {self.device!r}")
        if self.device == "cuda" and self.kernel != "batches":
            raise InputError(f"{kind} has only kernel='batches' for device='cuda'")
        if self.subwords is not None:
            given["subwords"] = _checked_lengths(kind, self.subwords)
            if self.device == "cuda":
                raise InputError(f"{kind} cannot train subwords with device='cuda'")
        elif self.buckets != _BUCKETS:
            raise InputError(f"{kind}'s buckets are for subwords, which it has not been given")

    def __repr__(self) -> str:
        """It leaves out the settings of subwords if there are none, and smoothing if it is on."""
        left_out = ([] if self.subwords else ["subwords", "buckets"]) + ["smooth"] * self.smooth
        names = (each.name for each in fields(self) if each.name not in left_out)  # type: ignore[arg-type]
        return f"{type(self).__name__}({', '.join(f'{x}={getattr(self, x)!r}' for x in names)})"

    @property
    def hashing(self) -> Hashing | None:
        return Hashing(*self.subwords, self.buckets) if self.subwords else None

    def without_device(self) -> Self:
        """The device is no part of what is learned, so a stopped run can go on with another."""
        portable = copy.copy(self)
        if self.device != "cpu":
            vars(portable)["device"] = "cpu"
        return portable


def _checked_lengths(kind: str, given: object) -> tuple[int, int]:
    if len(lengths := listed(given)) != 2:
        raise InputError(f"{kind}'s subwords are two lengths, such as (3, 6), not {given!r}")
    shortest = whole_number(f"{kind}'s shortest subword", lengths[0], 1, LONGEST_SUBWORD)
    return shortest, whole_number(
        f"{kind}'s longest subword", lengths[1], shortest, LONGEST_SUBWORD
    )


@saved_as("chares:SkipGram")
@dataclass(frozen=True, repr=False)
class SkipGram(EmbeddingLearner):
    """Skip-gram with negative sampling: each word learns to tell its neighbours from noise."""

    dimension: int = 100
    _: KW_ONLY
    window: int = 5
    negatives: int = 5
    sample: float = 1e-3
    rate: float = 0.025
    min_count: int = 5
    max_vocab: int | None = None
    kernel: str = "batches"
    batch: int | None = None
    shared_negatives: int | None = None
    device: str = "cpu"
    subwords: tuple[int, int] | None = None
    buckets: int = _BUCKETS


@saved_as("chares:CBOW")
@dataclass(frozen=True, repr=False)
class CBOW(EmbeddingLearner):
    """Continuous bag of words: the mean of a word's neighbours learns to tell it from noise."""

    dimension: int = 100
    _: KW_ONLY
    window: int = 5
    negatives: int = 5
    sample: float = 1e-3
    rate: float = 0.05
    min_count: int = 5
    max_vocab: int | None = None
    subwords: tuple[int, int] | None = None
    buckets: int = _BUCKETS


@saved_as("chares:Node2Vec")
@dataclass(frozen=True, repr=False)
class Node2Vec(EmbeddingLearner):
    """Skip-gram on random walks. A low `p` makes them turn back, and a low `q` move away."""

    reads = Edges
    reader = "read.edges(…)"
    epochs = 1
    dimension: int = 128
    _: KW_ONLY
    p: float = 1.0
    q: float = 1.0
    walks: int = 10
    length: int = 80
    window: int = 10
    negatives: int = 5
    sample: float | None = None
    rate: float = 0.025
    kernel: str = "batches"
    batch: int | None = None
    shared_negatives: int | None = None
    device: str = "cpu"
    smooth: bool = True
