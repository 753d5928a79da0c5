"""Pickles a learned part's features and model for another process of the same program.

No model or checkpoint is ever pickled. The data that a part was trained on stays behind.
"""

import functools
import io
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import cloudpickle

from chares import InputError
from chares.learners.data.model_file import StoredModel
from chares.learners.data.source import Input, PathSource, Source
from chares.learners.engine.recipe import DeclaredPart

_CACHED_FUNCTION = type(functools.cache(len))


@dataclass(frozen=True)
class LeftBehind(Source):
    """Stands for data that is in another process's memory."""

    title: str

    def __str__(self) -> str:
        return self.title

    def size(self) -> int:
        return 0

    def fingerprint(self, spool: Path) -> NoReturn:
        self._refuse()

    def split(self, spool: Path) -> NoReturn:
        self._refuse()

    def examples(self, piece: object) -> NoReturn:
        self._refuse()

    def place(self, piece: object, position: int) -> NoReturn:
        self._refuse()

    def at(self, path: str) -> NoReturn:
        self._refuse()

    def _refuse(self) -> NoReturn:
        raise InputError(f"a pickled part does not carry {self}; train the part that was declared")


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: object) -> object:
        if isinstance(value, DeclaredPart):
            return object.__new__, (type(value),), value.state_without_model()
        is_wrapper = isinstance(value, Input) and any(
            isinstance(each, Input) for each in vars(value).values()
        )
        if isinstance(value, Input) and not (is_wrapper or isinstance(value, PathSource)):
            return LeftBehind, (str(value),)
        if isinstance(value, StoredModel):
            value = plain(value)
            return StoredModel, (value.kind, value.fields, value.arrays)
        if isinstance(value, functools.cached_property):  # It holds a lock before Python 3.12.
            return functools.cached_property, (value.func,), {"attrname": value.attrname}
        if isinstance(value, _CACHED_FUNCTION) and value.__module__ == "__main__":
            options = value.cache_parameters()
            return _cached, (value.__wrapped__, options["maxsize"], options["typed"])
        return super().reducer_override(value)


def plain(stored: StoredModel) -> StoredModel:
    """Returns the model with JSON's types in its fields, as it would be when read from a file."""
    return StoredModel(stored.kind, json.loads(json.dumps(stored.fields)), dict(stored.arrays))


def dumps(value: object) -> bytes:
    """Functions that another process cannot import, such as a notebook's, travel as code."""
    _Pickler(file := io.BytesIO()).dump(value)
    return file.getvalue()


def loads(contents: bytes) -> Any:
    return cloudpickle.loads(contents)


def _cached(function: Callable[..., object], maxsize: int | None, typed: bool) -> object:
    return functools.lru_cache(maxsize, typed)(function)
