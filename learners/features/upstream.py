"""Tracks which model stands for each learned part while features run.

A model is used with the upstream models that it was trained on, whatever has been trained or loaded
since. Features name those parts in their own code, so the choice cannot be passed as an argument.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from chares.learners.data.row import Example
from chares.learners.fingerprints.upstream import Upstream

# It maps each part's identity to its model, whose type depends on the part's family.
Models = Mapping[object, Any]

_models: ContextVar[Models | None] = ContextVar("models", default=None)


@dataclass
class Extraction:
    """Says which training example the features are running on. A feature may hand a part below
    something that it has made from that example, which must be held out as the example is."""

    example: Example = None


extraction: ContextVar[Extraction | None] = ContextVar("extraction", default=None)


def model_in_use(part: Upstream) -> Any:
    return (_models.get() or {}).get(part.identity)


@contextmanager
def using(models: Models) -> Iterator[None]:
    token = _models.set(models)
    try:
        yield
    finally:
        _models.reset(token)


@contextmanager
def extracting() -> Iterator[Extraction]:
    token = extraction.set(current := Extraction())
    try:
        yield current
    finally:
        extraction.reset(token)
