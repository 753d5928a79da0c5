"""The learner of n-gram models, as a spec declares it."""

from dataclasses import KW_ONLY, dataclass

from chares.learners.language.arpa import MAX_ORDER
from chares.learners.language.learners import LanguageLearner
from chares.learners.settings import check_numbers


@dataclass(frozen=True)
class KneserNey(LanguageLearner):
    """An n-gram model with interpolated modified Kneser-Ney smoothing."""

    order: int = 5
    _: KW_ONLY
    min_count: int = 1
    max_vocab: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_numbers(self, {"order": (1, MAX_ORDER)}, {})
