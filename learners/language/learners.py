"""The learners of language models, as a spec declares them."""

from dataclasses import KW_ONLY, dataclass

from chares import InputError, saved_as
from chares.learners.grids import Tunable
from chares.learners.settings import check_numbers

_WHOLE = {
    "hidden": (1, 8192),
    "classes": (1, 2**20),
    "bptt": (0, 2**31 - 1),
    "batch": (1, 1024),
    "checks": (1, 10_000),
    "min_count": (0, 2**63 - 1),
    "max_vocab": (3, 2**30),
}
_REAL = {
    "binning": (0, 1),
    "rate": (1e-9, 1e3),
    "input_rate": (0, 1e4),
    "recurrent_rate": (0, 1e3),
    "clip": (1e-6, 1e30),
    "decay": (0, 1),
    "min_improvement": (0, 1e3),
}


class LanguageLearner(Tunable):
    """The base of the learners of language models, each of which is a frozen dataclass."""

    def __post_init__(self) -> None:
        check_numbers(self, _WHOLE, _REAL)


@saved_as("chares:RNNLM")
@dataclass(frozen=True)
class RNNLM(LanguageLearner):
    """An Elman network that predicts the next word's class, and then the word within it."""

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

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.schedule not in ("linear", "halving"):
            raise InputError(f"RNNLM's schedule is 'linear' or 'halving', not {self.schedule!r}")


@dataclass(frozen=True)
class Interpolation(LanguageLearner):
    """Mixes the language models in `data=`, with the weights that are best on `dev=`."""
