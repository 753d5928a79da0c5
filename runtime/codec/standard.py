"""The codecs of the standard library's value types."""

import array
import datetime as dt
import decimal
import enum
import fractions
import functools
import operator
import pathlib
import random
import re
import types
import uuid
import zoneinfo
from typing import Any

import numpy as np

from chares.runtime.class_names import find_class, name_of
from chares.runtime.codec import exceptions, functions
from chares.runtime.codec.value_types import Unshared, define

_NONE = type(None)
_ZONE = dt.tzinfo, _NONE
_DATE, _TIME = ("year", "month", "day"), ("hour", "minute", "second", "microsecond", "tzinfo")


def _fields(*names: str) -> Any:
    return lambda value: [getattr(value, name) for name in names]


def _text(value: object) -> list[str]:
    return [str(value)]


def _member(name: str, key: str | int) -> enum.Enum:
    cls = find_class(name)
    if not issubclass(cls, enum.Enum):
        raise TypeError(f"{name} is not an enum")
    return cls(key) if issubclass(cls, enum.Flag) and type(key) is int else cls[str(key)]


def _random(state: tuple[Any, ...]) -> random.Random:
    (generator := random.Random(0)).setstate(state)
    return generator


def _array_parts(items: "array.array[Any]") -> list[Any]:
    return [items.typecode, Unshared(np.frombuffer(items.tobytes(), np.uint8))]


def _partial(function: Any, arguments: Any, keywords: Any, attributes: Any) -> object:
    vars(partial := functools.partial(function, *arguments, **keywords)).update(attributes)
    return partial


def _timezone_parts(zone: dt.timezone) -> list[Any]:
    offset, name = zone.utcoffset(None), zone.tzname(None)
    return [offset, None if name == dt.timezone(offset).tzname(None) else name]


define("date", dt.date, _fields(*_DATE), dt.date, int, int, int)
define(
    "time",
    dt.time,
    _fields("fold", *_TIME),
    lambda fold, *fields: dt.time(*fields, fold=fold),
    *[int] * 5,
    _ZONE,
)
define(
    "datetime",
    dt.datetime,
    _fields("fold", *_DATE, *_TIME),
    lambda fold, *fields: dt.datetime(*fields, fold=fold),
    *[int] * 8,
    _ZONE,
)
define(
    "timedelta", dt.timedelta, _fields("days", "seconds", "microseconds"), dt.timedelta, *[int] * 3
)
define(
    "timezone",
    dt.timezone,
    _timezone_parts,
    lambda offset, name: dt.timezone(offset) if name is None else dt.timezone(offset, name),
    dt.timedelta,
    (str, _NONE),
)
define("ZoneInfo", zoneinfo.ZoneInfo, _fields("key"), zoneinfo.ZoneInfo, str)

for _path in (pathlib.PosixPath, pathlib.PurePosixPath, pathlib.PureWindowsPath):
    define(_path.__name__, _path, _text, _path, str)
define("UUID", uuid.UUID, _text, uuid.UUID, str)
define("Decimal", decimal.Decimal, _text, decimal.Decimal, str)
define(
    "Fraction",
    fractions.Fraction,
    _fields("numerator", "denominator"),
    fractions.Fraction,
    int,
    int,
)
define("range", range, _fields("start", "stop", "step"), range, int, int, int)
define("slice", slice, _fields("start", "stop", "step"), slice, object, object, object)
define("Ellipsis", types.EllipsisType, lambda _: [], lambda: ...)
define("Pattern", re.Pattern, _fields("pattern", "flags"), re.compile, (str, bytes), int)
define(
    "array",
    array.array,
    _array_parts,
    lambda code, data: array.array(code, data.tobytes()),
    str,
    np.ndarray,
)
define("Random", random.Random, lambda each: [each.getstate()], _random, tuple)
define(
    "enum",
    enum.Enum,
    lambda each: [name_of(type(each)), each.value if isinstance(each, enum.Flag) else each.name],
    _member,
    str,
    (str, int),
)
define(
    "exception",
    BaseException,
    exceptions.value_parts,
    lambda *parts: exceptions.exception_from(list(parts), is_trusted=False),
    *(list, str, list, dict),
)

define(
    "partial",
    functools.partial,
    _fields("func", "args", "keywords", "__dict__"),
    _partial,
    *(object, tuple, dict, dict),
)
define(
    "method", types.MethodType, _fields("__func__", "__self__"), types.MethodType, object, object
)
define(
    "itemgetter",
    operator.itemgetter,
    lambda getter: [getter.__reduce__()[1]],
    lambda keys: operator.itemgetter(*keys),
    tuple,
)
define(
    "closure",
    types.FunctionType,
    functions.closure_parts,
    functions.build_closure,
    *(str, str, dict, (tuple, _NONE), (dict, _NONE), dict, str),
)
