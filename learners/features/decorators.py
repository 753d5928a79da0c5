"""`@discrete` and `@real`, which make features of the user's functions."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import EllipsisType
from typing import overload

from chares.learners.console import count
from chares.learners.data.row import Example, Value
from chares.learners.features.feature import (
    BrokenFeatureError,
    Column,
    Feature,
    FeatureValues,
    Files,
    Function,
    Over,
    UserFunction,
    detached,
)
from chares.learners.fingerprints import packages
from chares.learners.settings import whole_number


class BatchSizeError(BrokenFeatureError):
    """A function that takes a list did not give one result for each item."""


class Batched(Function):
    """A function that takes a list of examples, cells or sentences, and gives each one's result."""

    def __init__(
        self,
        function: UserFunction,
        is_real: bool,
        of: str | None,
        over: Over,
        files: Files,
        size: int,
    ) -> None:
        super().__init__(function, is_real, of, over, files)
        self._size = whole_number("batch=", size, 1, 2**31)

    def __call__(self, example: Example) -> Value:
        return self.apply(example)

    def definition(self) -> list[object]:
        return [*super().definition(), "batched"]

    def batch(self, examples: Sequence[Example]) -> list[FeatureValues]:
        items = examples if self.of is None else list(map(Column(self.of), examples))
        return list(map(self.converted, self.apply_to_all(items)))

    def result(self, example: Example) -> Value:
        return self.apply(example if self.of is None else Column(self.of)(example))

    def apply(self, cell: Value) -> Value:
        return self.apply_to_all([cell])[0]

    def apply_to_all(self, cells: Sequence[Value]) -> list[Value]:
        """A missing cell gives nothing, and is kept from the function."""
        present, results = [each for each in cells if each is not None], list[Value]()
        for start in range(0, len(present), self._size):
            items = present[start : start + self._size]
            given = self.function(items)
            is_list = isinstance(given, Iterable) and not isinstance(given, str | Mapping)
            if not is_list or len(given := list(given)) != len(items):
                found = count(len(given), "result") if is_list else f"a {type(given).__name__}"
                raise BatchSizeError(
                    f"the feature {self.name} gave {found} for {count(len(items), 'item')}; with "
                    "batch=, it takes a list and returns one result for each item"
                )
            results += map(detached, given)
        waiting = iter(results)
        return [None if each is None else next(waiting) for each in cells]

    def apply_to_wholes(self, wholes: Sequence[Value]) -> Iterator[Iterable[Value]]:
        for start in range(0, len(wholes), self._size):
            yield from self.apply_to_all(wholes[start : start + self._size])


class _Decorator:
    def __init__(self, is_real: bool, doc: str) -> None:
        self._is_real, self.__doc__ = is_real, doc

    @overload
    def __call__(
        self,
        function: UserFunction,
        *,
        of: str = ...,
        over: Over = ...,
        files: Files = ...,
        batch: int = ...,
    ) -> Feature: ...

    @overload
    def __call__(
        self, *, of: str = ..., over: Over = ..., files: Files = ..., batch: int = ...
    ) -> Callable[[UserFunction], Feature]: ...

    def __call__(
        self,
        function: UserFunction | EllipsisType = ...,
        *,
        of: str | None = None,
        over: Over = None,
        files: Files = (),
        batch: int | None = None,
    ) -> Feature | Callable[[UserFunction], Feature]:
        """Makes a feature of a function. Given `of`, the function takes that column's value. With
        `over`, it takes a whole "sentence" or "document", and gives a result for each token.
        With `batch`, it takes a list of up to so many, and gives a result for each. `files` names
        the files that it reads."""
        packages.register_spec(sys._getframe(1).f_globals.get("__file__"))

        def make(function: UserFunction) -> Feature:
            if batch is None:
                return Function(function, self._is_real, of, over, files)
            return Batched(function, self._is_real, of, over, files, batch)

        return make if isinstance(function, EllipsisType) else make(function)


discrete = _Decorator(False, "Makes a feature that gives one categorical value or several.")
real = _Decorator(True, "Makes a feature that gives numbers, or names with numbers.")
