"""Settings to choose among."""

import itertools
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from chares import InputError

_MOST_POINTS = 1000


@dataclass(frozen=True)
class Grid:
    points: tuple[Any, ...]
    titles: tuple[str, ...]

    def __repr__(self) -> str:
        return f"grid({', '.join(self.titles)})"


def grid(*values: Any) -> Any:
    """Stands for each of the values in turn, in a setting of a learner or of `learn`."""
    if (
        len(values) == 1
        and isinstance(values[0], Iterable)
        and not isinstance(values[0], str | dict)
    ):
        values = tuple(itertools.islice(values[0], _MOST_POINTS + 1))
    points: dict[str, Any] = {}
    for value in values:
        if isinstance(value, Grid):  # a learner with a grid of its own
            points |= dict(zip(value.titles, value.points, strict=True))
        else:
            plain = value.item() if isinstance(value, np.generic) else value
            points[getattr(plain, "_written", None) or repr(plain)] = plain
    if not points:
        raise InputError("grid needs at least one value")
    _check_size(len(points))
    return Grid(tuple(points.values()), tuple(points))


def points_of(settings: Mapping[Any, Any]) -> Iterator[tuple[dict[Any, Any], dict[Any, str]]]:
    """Each way to choose from the grids among the settings, and the titles of what is chosen."""
    grids = {name: value for name, value in settings.items() if isinstance(value, Grid)}
    _check_size(math.prod(len(each.points) for each in grids.values()))
    for places in itertools.product(*(range(len(each.points)) for each in grids.values())):
        chosen = list(zip(grids.items(), places, strict=True))
        yield (
            {**settings, **{name: each.points[at] for (name, each), at in chosen}},
            {name: each.titles[at] for (name, each), at in chosen},
        )


class Tunable:
    """Made with a grid among its settings, it is a grid of its kind."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        if (args or kwargs) and cls.__init__ is object.__init__:
            raise TypeError(f"{cls.__name__} takes no settings; give it @dataclass, or an __init__")
        settings = dict(zip(getattr(cls, "__match_args__", ()), args, strict=False)) | kwargs
        if len(settings) == len(args) + len(kwargs) and Grid in map(type, settings.values()):
            return grid(*(cls(**point) for point, _ in points_of(settings)))
        made = super().__new__(cls)
        object.__setattr__(made, "_written", written(cls, settings))
        return made


def written(kind: type, settings: Mapping[str, Any]) -> str:
    """As a call that makes one, and the same in every process."""
    parts = (f"{name}={_plain(value)}" for name, value in settings.items())
    return f"{kind.__name__}({', '.join(parts)})"


def _plain(value: Any) -> str:
    if isinstance(value, set | frozenset):
        return f"{{{', '.join(sorted(map(_plain, value)))}}}"
    return re.sub(r" at 0x[0-9a-f]+", "", repr(value))


def _check_size(points: int) -> None:
    if points > _MOST_POINTS:
        raise InputError(f"the grid is past the limit of {_MOST_POINTS:,} points")
