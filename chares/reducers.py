"""The functions that a reduction can combine results with."""

import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from chares.runtime.protocols.reduction import Combine
from chares.runtime.reducing import plain_reducers, reducers


@dataclass(frozen=True)
class Reducer:
    name: str
    combine: Combine

    def __call__(self, left: Any, right: Any) -> Any:
        return self.combine(left, right)


def reducer(combine: Combine, /) -> Reducer:
    """Makes `combine(left, right)` usable in `reduce`. Define it at the top level of a module.

    It should be associative. It need not commute, as `left` always covers the lower indices, and
    it may change and return either argument.
    """
    name = f"{combine.__module__}:{combine.__qualname__}"
    if "<lambda>" in name:
        raise TypeError("a reducer travels by name, so it cannot be a lambda; write it with def")
    return _register(name, combine)


def _register(name: str, combine: Combine, for_numbers: Combine | None = None) -> Reducer:
    reducers[name], plain_reducers[name] = combine, for_numbers or combine
    return Reducer(name, combine)


def _itemwise(operation: Combine) -> Combine:
    def combine(left: Any, right: Any) -> Any:
        if isinstance(left, dict):
            for key, value in right.items():
                left[key] = combine(left[key], value) if key in left else value
            return left
        if isinstance(left, list | tuple):
            if len(left) != len(right):
                raise ValueError(f"cannot combine results of {len(left)} and {len(right)} items")
            return getattr(left, "_make", type(left))(map(combine, left, right))
        return operation(left, right)

    return combine


def _either(for_arrays: Combine, for_others: Combine) -> Combine:
    def combine(left: Any, right: Any) -> Any:
        arrays = isinstance(left, np.ndarray) or isinstance(right, np.ndarray)
        return (for_arrays if arrays else for_others)(left, right)

    return combine


SUM = _register("sum", _itemwise(operator.add), operator.add)
PRODUCT = _register("product", _itemwise(operator.mul), operator.mul)
MIN = _register("min", _either(np.minimum, min), min)
MAX = _register("max", _either(np.maximum, max), max)
ALL = _register("all", _either(np.logical_and, lambda left, right: bool(left and right)))
ANY = _register("any", _either(np.logical_or, lambda left, right: bool(left or right)))
