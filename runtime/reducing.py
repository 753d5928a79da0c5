"""Carries the results of a broadcast up the reduction tree to whoever called."""

from collections.abc import Callable
from functools import partial
from typing import Any

from chares.runtime.errors import Failure, capture
from chares.runtime.futures import Site, describe
from chares.runtime.placement import Family, Placement
from chares.runtime.protocols.reduction import Node, Reductions
from chares.runtime.values import pack_result, unpack_result

# Every result in index order, which is a reduction that joins lists.
COLLECT = "collect"

# By name, because only the name travels.
reducers: dict[str, Callable[[Any, Any], Any]] = {COLLECT: list.__iadd__}

# One reduction: the family, its method, the reducer's name and the caller's token.
Reduction = tuple[Family, str, str, int]


class Reducing:
    def __init__(
        self,
        rank: int,
        placement: Placement,
        send_node: Callable[[int, Reduction, Node], None],
        reply: Callable[[int, object], None],
    ) -> None:
        self._tree = Reductions(rank)
        self._placement, self._send_node, self._reply = placement, send_node, reply

    def contribute(self, reduction: Reduction, index: int, packed: object) -> None:
        self.add(reduction, Node(0, index, packed), alone=reduction[2] == COLLECT)

    def add(self, reduction: Reduction, node: Node, alone: bool = False) -> None:
        """Takes a node whose value is packed. A value that stands `alone` becomes a list."""
        family, method, reducer, token = reduction
        site = family, None, method
        try:
            value = unpack_result(node.value)
            if alone and type(value) is not Failure:
                value = [value]
        except Exception as error:
            value = capture(error, f"the reduction of {describe(site)}")
        outcome = self._tree.add(
            token,
            Node(node.level, node.number, value),
            self._placement.size(family),
            partial(self._placement.rank_of, family),
            partial(_combine, site, reducer),
        )
        if outcome is None:
            return
        destination, (level, number, value) = outcome
        try:
            packed = value if type(value) is Failure else pack_result(site, value, copy=False)
        except TypeError as error:
            packed = capture(error, f"the reducer {reducer}")
        if destination is None:
            self._reply(token, packed)
        else:
            self._send_node(destination, reduction, Node(level, number, packed))


def _combine(site: Site, reducer: str, left: Any, right: Any) -> Any:
    """The failure with the lowest index wins, so that errors repeat as exactly as results do."""
    if type(left) is Failure:
        return left
    if type(right) is Failure:
        return right
    try:
        if reducer not in reducers:
            raise LookupError(
                f"the reducer {reducer} is not defined on this rank; "
                "define it at the top level of the program"
            )
        return reducers[reducer](left, right)
    except Exception as error:
        return capture(error, f"the reduction of {describe(site)}")
