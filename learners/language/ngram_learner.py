"""The learner of n-gram models, as a spec declares it."""

import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import chares
from chares import InputError
from chares.learners.language.learners import LanguageLearner
from chares.learners.settings import check_numbers, listed, whole_number
from chares.native.ngram import MAX_ORDER

LEAST_RANK_BYTES = 128 << 20  # A rank cannot keep to less memory than this.
_SIZE = re.compile(r"(\d+\.?\d*) ?(%|b|[kmgt](?:i?b)?)", re.IGNORECASE)


@dataclass(frozen=True)
class KneserNey(LanguageLearner):
    """An n-gram model with interpolated modified Kneser-Ney smoothing."""

    order: int = 5
    _: KW_ONLY
    min_count: int = 1
    max_vocab: int | None = None
    prune: int | Sequence[int] = 0
    quantise: bool = False
    memory: int | str = "50%"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_numbers(self, {"order": (1, MAX_ORDER)}, {})
        given = [whole_number("KneserNey's prune", x, 0, 2**63 - 1) for x in listed(self.prune)]
        if len(given) > self.order or given != sorted(given):
            raise InputError(
                f"KneserNey's prune has a count for each of up to {self.order} orders, and none "
                f"below the one before; it cannot be {' '.join(map(str, given))}"
            )
        vars(self)["prune"] = tuple(given or [0])
        if self.memory != KneserNey.memory and bytes_of(self.memory) < LEAST_RANK_BYTES:
            raise InputError(
                f"KneserNey's memory must be at least {LEAST_RANK_BYTES >> 20}M, not {self.memory}"
            )

    def __repr__(self) -> str:
        """It has the settings that affect the model, since the cache goes by it."""
        names = ["order", "min_count", "max_vocab"]
        names += ["prune"] * any(self.thresholds) + ["quantise"] * bool(self.quantise)
        return f"KneserNey({', '.join(f'{name}={getattr(self, name)!r}' for name in names)})"

    @property
    def thresholds(self) -> list[int]:
        """An n-gram that is seen no more often than its order's threshold is pruned."""
        given = listed(self.prune)
        return given + given[-1:] * (self.order - len(given))


def bytes_of(memory: int | str) -> int:
    """Returns a memory limit in bytes. A percentage is of this host's memory."""
    if not isinstance(memory, str):
        return whole_number("KneserNey's memory", memory, 0, 2**63 - 1)
    if not (size := _SIZE.fullmatch(memory)):
        raise InputError(f"KneserNey's memory is a size such as 500M, 2G or 50%, not {memory!r}")
    name = size[2][0].lower()
    unit = chares.usable_memory() / 100 if name == "%" else 1024 ** "bkmgt".index(name)
    return int(float(size[1]) * unit)
