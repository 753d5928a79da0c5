"""A grid stands for several values of a setting, among which model selection chooses."""

import itertools
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from chares import InputError

_MOST_POINTS = 1000
_CALL = "_written"  # The fingerprint of a user's learner includes this attribute, by its name.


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
        if isinstance(value, Grid):  # This is a learner with a grid of its own.
            points |= dict(zip(value.titles, value.points, strict=True))
        else:
            plain = value.item() if isinstance(value, np.generic) else value
            points[_title_of(plain)] = plain
    if not points:
        raise InputError("grid needs at least one value")
    _check_size(len(points))
    return Grid(tuple(points.values()), tuple(points))


def first_point(setting: Any) -> Any:
    return setting.points[0] if isinstance(setting, Grid) else setting


def points_of(settings: Mapping[Any, Any]) -> Iterator[tuple[dict[Any, Any], dict[Any, str]]]:
    """Yields the settings with each combination of their grids' values, and the titles of those."""
    grids = {name: value for name, value in settings.items() if isinstance(value, Grid)}
    _check_size(math.prod(len(each.points) for each in grids.values()))
    for places in itertools.product(*(range(len(each.points)) for each in grids.values())):
        point, titles = dict(settings), {}
        for (name, each), at in zip(grids.items(), places, strict=True):
            point[name], titles[name] = each.points[at], each.titles[at]
        yield point, titles


class GridAware:
    """Given a grid as a setting, or within a list, a subclass returns a grid of its instances."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        settings = _settings(cls, args, kwargs)
        are_all_named = len(settings) == len(args) + len(kwargs)
        settings = {name: _grid_of_lists(value) for name, value in settings.items()}
        if not (are_all_named and Grid in map(type, settings.values())):
            return super().__new__(cls)
        points = {}
        for point, titles in points_of(settings):
            shown = {
                name: _Title(titles[name]) if name in titles else point[name] for name in point
            }
            points[written(cls, shown)] = cls(**point)
        return Grid(tuple(points.values()), tuple(points))


class Tunable(GridAware):
    """An instance remembers the call that made it, which is its title in a grid."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        if (args or kwargs) and cls.__init__ is object.__init__:
            raise TypeError(f"{cls.__name__} takes no settings; give it @dataclass, or an __init__")
        if isinstance(made := super().__new__(cls, *args, **kwargs), cls):
            vars(made)[_CALL] = written(cls, _settings(cls, args, kwargs))
        return made


class _Title(str):
    __repr__ = str.__str__


def _settings(kind: type, args: tuple[object, ...], kwargs: dict[str, object]) -> dict[str, object]:
    return dict(zip(getattr(kind, "__match_args__", ()), args, strict=False)) | kwargs


def _grid_of_lists(value: object) -> object:
    """Turns a list with grids in it, such as one of layers, into a grid of lists."""
    if not (isinstance(value, list | tuple) and Grid in map(type, value)):
        return value
    points = {}
    for point, titles in points_of(dict(enumerate(value))):
        shown = (titles.get(at) or _title_of(each) for at, each in point.items())
        points[f"[{', '.join(shown)}]"] = list(point.values())
    return Grid(tuple(points.values()), tuple(points))


def _title_of(value: object) -> str:
    return getattr(value, "__dict__", {}).get(_CALL) or _plain(value)


def written(kind: type, settings: Mapping[str, Any]) -> str:
    """Returns the text of a call that makes such an object. It is the same in every process."""
    parts = (f"{name}={_plain(value)}" for name, value in settings.items())
    return f"{kind.__name__}({', '.join(parts)})"


def _plain(value: Any) -> str:
    if isinstance(value, set | frozenset):
        return f"{{{', '.join(sorted(map(_plain, value)))}}}"
    return re.sub(r" at 0x[0-9a-f]+", "", repr(value))


def _check_size(points: int) -> None:
    if points > _MOST_POINTS:
        raise InputError(f"the grid is past the limit of {_MOST_POINTS:,} points")
