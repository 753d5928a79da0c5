"""The learners of language models, as a spec declares them."""

from dataclasses import KW_ONLY, dataclass, fields

from chares import InputError, saved_as
from chares.learners.grids import Tunable
from chares.learners.settings import check_numbers

LARGEST_CACHE = 1 << 20
_WHOLE = {
    "cache": (0, LARGEST_CACHE),
    "hidden": (1, 8192),
    "layers": (1, 4),
    "classes": (1, 2**20),
    "bptt": (0, 2**31 - 1),
    "batch": (1, 1024),
    "checks": (1, 10_000),
    "min_count": (0, 2**63 - 1),
    "max_vocab": (3, 2**30),
}
_REAL = {
    "binning": (0, 1),
    "dropout": (0, 0.9),
    "rate": (1e-9, 1e3),
    "input_rate": (0, 1e4),
    "recurrent_rate": (0, 1e3),
    "clip": (1e-6, 1e30),
    "decay": (0, 1),
    "min_improvement": (0, 1e3),
}
CELLS = "sigmoid", "lstm", "gru"
_GATED_ONLY = "layers", "dropout", "tied"


class LanguageLearner(Tunable):
    """The base of the learners of language models, each of which is a frozen dataclass."""

    def __post_init__(self) -> None:
        check_numbers(self, _WHOLE, _REAL)


@saved_as("chares:RNNLM")
@dataclass(frozen=True)
class RNNLM(LanguageLearner):
    """A recurrent network that predicts the next word's class, and then the word within it."""

    hidden: int = 200
    classes: int | None = None
    _: KW_ONLY
    binning: float | None = None
    bptt: int | None = None
    independent: bool = True
    shuffle: bool = True
    batch: int = 32
    rate: float = 0.1
    input_rate: float | None = None
    recurrent_rate: float | None = None
    clip: float = 4.0
    decay: float | None = None
    schedule: str = "linear"
    min_improvement: float = 1.003
    checks: int = 1
    min_count: int = 1
    max_vocab: int | None = None
    cell: str = "sigmoid"
    layers: int = 1
    dropout: float | None = None
    tied: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.schedule not in ("linear", "halving"):
            raise InputError(f"RNNLM's schedule is 'linear' or 'halving', not {self.schedule!r}")
        if self.cell not in CELLS:
            raise InputError(f"RNNLM's cell is 'sigmoid', 'lstm' or 'gru', not {self.cell!r}")
        if self.is_gated and self.bptt is not None:
            raise InputError("RNNLM's bptt is for the sigmoid cell; a gated one has no such limit")
        for name in () if self.is_gated else _GATED_ONLY:
            if getattr(self, name) not in (getattr(RNNLM, name), 0):
                raise InputError(f"RNNLM's {name} needs a gated cell, 'lstm' or 'gru'")

    def __repr__(self) -> str:
        """A sigmoid network leaves out the settings that do not apply to it."""
        left_out = () if self.is_gated else ("cell", *_GATED_ONLY)
        names = (each.name for each in fields(self) if each.name not in left_out)
        return f"RNNLM({', '.join(f'{name}={getattr(self, name)!r}' for name in names)})"

    @property
    def is_gated(self) -> bool:
        return self.cell != "sigmoid"


@dataclass(frozen=True)
class Interpolation(LanguageLearner):
    """Mixes the language models in `data=`, with the weights that are best on `dev=`.

    A `cache` of that many recent words is one more part of the mixture.
    """

    _: KW_ONLY
    cache: int = 0

    def __repr__(self) -> str:
        return f"Interpolation(cache={self.cache})" if self.cache else "Interpolation()"
