"""The strategies: graphs of chares that spread training over ranks, each written once.

`strategy.py` has their interface, and the two `*_problems.py` say what they ask of a learner.
Each is imported only when it is used.
"""

from chares import InputError
from chares.learners.strategies.strategy import ProblemKind, Strategy


def check_strategy(
    strategy: object, kind: ProblemKind, learner: object, more_kinds: tuple[ProblemKind, ...] = ()
) -> None:
    """Raises unless the strategy that a spec gives accepts a kind that the learner can pose."""
    kinds = {kind, *more_kinds}
    if not isinstance(strategy, Strategy):
        example = _accepting(kinds)[0]
        raise TypeError(f"parallel= takes an object such as {example}, not {strategy!r}")
    if kinds.isdisjoint(strategy.accepts):
        *others, last = _accepting(kinds)
        names = f"{', '.join(others)} or {last}" if others else last
        raise InputError(f"{learner} runs under {names}, not {strategy}")


def _accepting(kinds: set[ProblemKind]) -> list[str]:
    """Lists the strategies that accept any of these. Only an error needs them all imported."""
    from chares.learners.strategies.chain import Chain
    from chares.learners.strategies.columns import Columns
    from chares.learners.strategies.downpour import Downpour
    from chares.learners.strategies.hogwild import Hogwild
    from chares.learners.strategies.merge_weights import Average, CoCoA
    from chares.learners.strategies.nodes import Nodes
    from chares.learners.strategies.sis_sgd import SisSGD
    from chares.learners.strategies.sum_gradients import Sum

    every = Chain, Average, CoCoA, Sum, Hogwild, SisSGD, Downpour, Columns, Nodes
    return [f"{each.__name__}()" for each in every if kinds.intersection(each.accepts)]
