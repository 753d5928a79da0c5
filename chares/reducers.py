"""The functions that a reduction can combine results with."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from chares.runtime.class_names import UnknownClassError
from chares.runtime.codec import value_types
from chares.runtime.protocols.reduction import Combine
from chares.runtime.reductions import plain_reducers, reducers

_NUMPY = np.ndarray, np.generic


class Reducer:
    """A function that combines two results, and the name by which other ranks find it."""

    def __init__(self, name: str, combine: Combine) -> None:
        self.name, self.combine = name, combine

    def __repr__(self) -> str:
        return f"<reducer {self.name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """A reducer that a driver sends to its ranks is registered there too."""
        is_ours = ":" not in self.name
        return (_named, (self.name,)) if is_ours else (_register, (self.name, self.combine))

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
    reducers[name] = combine
    plain_reducers[name] = for_numbers or combine
    _by_name[name] = Reducer(name, combine)
    return _by_name[name]


def _named(name: str) -> Reducer:
    if name not in _by_name:
        raise UnknownClassError(name, "reducer")
    return _by_name[name]


_by_name: dict[str, Reducer] = {}
value_types.define("chares:reducer", Reducer, lambda each: [each.name], _named, str)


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


def _widening(operation: Combine) -> Combine:
    """Wraps an operation so that it counts NumPy's booleans, and widens integers that overflow."""

    def combine(left: Any, right: Any) -> Any:
        if not (isinstance(left, _NUMPY) or isinstance(right, _NUMPY)):
            return operation(left, right)
        if not (_is_integral(left) and _is_integral(right)):
            return operation(left, right)
        own = np.result_type(left, right)
        if own.itemsize == 8:
            return operation(left, right)
        wide = operation(np.asarray(left, np.uint64 if own == np.uint32 else np.int64), right)
        narrow = wide.astype(own)
        is_count = own.kind == "b" and operation is operator.add
        return narrow if np.array_equal(narrow, wide) and not is_count else wide

    return combine


def _is_integral(value: object) -> bool:
    return value.dtype.kind in "biu" if isinstance(value, _NUMPY) else isinstance(value, int)


def _extreme(beats: Callable[[Any, Any], Any]) -> Combine:
    """Returns a reducer that chooses as Python's `min` or `max` does, except that a NaN wins."""

    def combine(left: Any, right: Any) -> Any:
        return right if wins(right, left) else left

    def wins(challenger: Any, holder: Any) -> bool:
        if isinstance(holder, list | tuple) and isinstance(challenger, list | tuple):
            for own, other in zip(challenger, holder, strict=False):
                if own != other:
                    return wins(own, other)
        elif holder != holder or challenger != challenger:
            return bool(holder == holder)
        return bool(beats(challenger, holder))

    return combine


def _either(for_arrays: Combine, for_others: Combine) -> Combine:
    def combine(left: Any, right: Any) -> Any:
        arrays = isinstance(left, np.ndarray) or isinstance(right, np.ndarray)
        return for_arrays(left, right) if arrays else for_others(left, right)

    return combine


# In these two, `x != x` is a quick test for NaN.
def _least(left: Any, right: Any) -> Any:
    return right if right < left or (right != right and left == left) else left


def _greatest(left: Any, right: Any) -> Any:
    return right if right > left or (right != right and left == left) else left


SUM = _register("sum", _itemwise(_widening(operator.add)), operator.add)
PRODUCT = _register("product", _itemwise(_widening(operator.mul)), operator.mul)
MIN = _register("min", _either(np.minimum, _extreme(operator.lt)), _least)
MAX = _register("max", _either(np.maximum, _extreme(operator.gt)), _greatest)
ALL = _register("all", _either(np.logical_and, lambda left, right: bool(left and right)))
ANY = _register("any", _either(np.logical_or, lambda left, right: bool(left or right)))
