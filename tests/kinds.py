"""One value of each kind that can travel, and a test of whether two values are the same."""

import argparse
import array
import collections
import dataclasses
import datetime as dt
import enum
import functools
import math
import operator
import pathlib
import random
import re
import types
import typing
import uuid
import zoneinfo
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from scipy import sparse

import chares

T = typing.TypeVar("T")


class Colour(enum.Enum):
    RED, BLUE = 1, (2, "b")


class Level(enum.IntEnum):
    LOW, HIGH = 1, 2


class Mode(enum.Flag):
    READ, WRITE = 1, 2


class Account:
    def __init__(self, owner, balance=0):
        self.owner, self.balance = owner, balance

    def deposit(self, amount):
        return self.balance + amount

    @classmethod
    def empty(cls, owner):
        return cls(owner)

    @staticmethod
    def fee(amount):
        return amount / 100


class Slotted:
    __slots__ = ("unset", "x")

    def __init__(self, x):
        self.x = x


class Squares:
    """It leaves its table out of its state, and makes it again."""

    def __init__(self, count):
        self.table = [each**2 for each in range(count)]

    def __getstate__(self):
        return len(self.table)

    def __setstate__(self, count):
        self.__init__(min(count, 100))


@dataclasses.dataclass
class Job:
    name: str
    log: object = None

    def __getstate__(self):
        return {"name": self.name}


class Reduced:
    def __init__(self, size):
        self.size = size

    def __reduce__(self):
        return type(self), (self.size,)


class Settings(dict):
    def __init__(self, title, **entries):
        super().__init__(entries)
        self.title = title


class Name(str):
    pass


class Plain:
    pass


@dataclasses.dataclass(slots=True)
class Mixed(Plain):
    """It has both slots and attributes."""

    x: int
    unset: int = dataclasses.field(init=False, repr=False)


@dataclasses.dataclass
class Box(typing.Generic[T]):
    item: T


class Shelf(Account, typing.Generic[T]):
    pass


@dataclasses.dataclass
class Batch(list):
    name: str


class Point(typing.NamedTuple):
    x: int
    y: int


class Corner(Point, enum.Enum):
    TOP = 0, 1


class Place(Point):
    pass


def having(value, **attributes):
    vars(value).update(attributes)
    return value


def batch():
    (items := Batch("b")).extend([1, 2])
    return items


class Metres(np.float64):
    pass


class RefusedError(ValueError):
    def __init__(self, *, code):
        super().__init__(f"refused with {code}")
        self.code = code


class Opaque:
    def __init__(self, secret):
        self.read = lambda: secret


chares.register(Opaque, lambda each: each.read(), Opaque)


def double(x):
    return 2 * x


def adder(amount):
    return lambda x, scale=1: scale * x + amount


def used(generator):
    """A generator that is in the middle of its stream, with half a pair of normals left over."""
    draw = getattr(generator, "gauss", None) or generator.normal
    draw(0, 1)
    return generator


def ring():
    first = Account("first")
    first.next = Account("second", [first, first.deposit])
    return first


def frame():
    when = pd.date_range("2020-03-28", periods=3, tz="Europe/Paris", name="when")
    table = pd.DataFrame(
        {
            "float": [1.5, math.nan, 3],
            "text": ["a", None, "é"],
            "object": pd.Series(["a", "b", None], when, object),
            "mixed": [1, "b", (3,)],
            "category": pd.Categorical(["x", None, "y"], ["y", "x"], ordered=True),
            "nullable": pd.array([1, None, 3], "Int16"),
            "truth": pd.array([True, None, False]),
            "python": pd.array(["a", None, "c"], "string[python]"),
            "arrow": pd.array([[1], None, []], pd.ArrowDtype(pa.list_(pa.int8()))),
            "zoned": when,
            "naive": pd.to_datetime(["2020-01-01", None, "1969-01-01"]),
            "span": pd.to_timedelta([1, None, 3], "h"),
            "month": pd.period_range("2020-01", periods=3, freq="M"),
            "bins": pd.cut([1, 2, 9], 2),
            "sparse": pd.arrays.SparseArray([0, 0, 2]),
            7: np.int8([1, 2, 3]),
        },
        when,
    )
    table.attrs["source"] = "test"
    return table


def torch_kinds():
    import torch

    weights = torch.nn.Parameter(torch.ones(2, 3))
    weights.no_decay = True
    weights.grad = torch.full((2, 3), 0.5)
    network = torch.nn.Sequential(torch.nn.Linear(30, 20), torch.nn.BatchNorm1d(20))
    optimiser = torch.optim.Adam(network.parameters())
    network(torch.ones(2, 30)).sum().backward()
    optimiser.step()
    return [
        *(torch.arange(6.0).reshape(2, 3).T, torch.tensor(3), torch.empty(0, 2), weights),
        *(torch.ones(5, dtype=torch.bfloat16)[::2], torch.eye(3).to_sparse(), torch.ones(2) > 0),
        torch.arange(24.0).reshape(1, 2, 3, 4).to(memory_format=torch.channels_last),
        *(torch.float16, torch.Size([1, 2]), network.state_dict(), optimiser.state_dict()),
    ]


def forest():
    from sklearn.base import BaseEstimator
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.tree._tree import Tree

    chares.register(BaseEstimator)
    chares.register(Tree)
    return RandomForestClassifier(2, random_state=0).fit(np.eye(4), ["a", "b", "a", "b"])


def failure():
    try:
        raise ExceptionGroup("two", [RefusedError(code=3), OSError(2, "gone", "a.txt")])
    except ExceptionGroup as error:
        return error


RECORDS = [("at", "f4", (2,)), ("name", "U3")]
LAYOUTS = "bsr", "coo", "csc", "csr", "dia", "dok", "lil"
PARIS = zoneinfo.ZoneInfo("Europe/Paris")

KINDS = {
    "enums": lambda: [Colour.BLUE, Level.HIGH, Mode.READ | Mode.WRITE, Mode(0), re.IGNORECASE],
    "dates and times": lambda: [
        *(dt.date(2024, 2, 29), dt.time(23, 59, 1, 5), dt.timedelta(-3, 4, 5), dt.datetime.min),
        *(dt.datetime(2020, 10, 25, 2, 30, tzinfo=PARIS, fold=1), dt.time(1, tzinfo=dt.UTC)),
        dt.timezone(dt.timedelta(hours=-3), "west"),
    ],
    "paths": lambda: [pathlib.Path("/a/b é"), pathlib.PureWindowsPath("C:/a")],
    "UUID": lambda: uuid.UUID(int=2**127 + 5),
    "numbers": lambda: [Decimal("1.100"), Decimal("-0"), Decimal("NaN"), Fraction(-(3**50), 7)],
    "deque": lambda: [collections.deque("ab", 2), collections.deque()],
    "defaultdict": lambda: [
        collections.defaultdict(list, a=[1]),
        collections.defaultdict(lambda: collections.defaultdict(int)),
        collections.defaultdict(None, a=1),
    ],
    "Counter": lambda: collections.Counter({"a": 2, (1, 2): -1, "zero": 0}),
    "OrderedDict": lambda: collections.OrderedDict(b=1, a=2),
    "namespaces": lambda: [types.SimpleNamespace(a=1), argparse.Namespace(rate=0.1)],
    "ranges and slices": lambda: [range(2**70, 0, -3), slice(None, "b", -1), ...],
    "patterns": lambda: [re.compile("é+", re.I), re.compile(rb"\d")],
    "array": lambda: [array.array("d", range(500)), array.array("B")],
    "exceptions": lambda: [KeyError("a"), RefusedError(code=Decimal(1)), failure()],
    "Python's generator": lambda: used(random.Random(1)),
    "NumPy's generators": lambda: [
        *(used(np.random.default_rng(1)), used(np.random.RandomState(2))),
        *(np.random.Generator(np.random.Philox(3)), np.random.MT19937(4), np.random.SFC64(5)),
        np.random.SeedSequence(6).spawn(2)[1],
    ],
    "dtypes": lambda: [
        *map(np.dtype, [">f4", "U", "O", "M8[D]", RECORDS, ("i2", (2, 3)), [("a", "O")]]),
        np.dtypes.StringDType(na_object=None),
    ],
    "masked arrays": lambda: [
        np.ma.array([1.0, 2, 3], mask=[0, 1, 0], fill_value=-1, hard_mask=True),
        *(np.ma.array(np.arange(600)), np.ma.masked),
    ],
    "record arrays": lambda: [
        np.rec.array(np.ones(2, RECORDS)),
        np.rec.array(np.ones(2, RECORDS))[0],
    ],
    "string arrays": lambda: [
        *(np.array(["a", "bé"]), np.array([b"a"]), np.array([["a", "long" * 9]], "T")),
        np.array(["a", None], np.dtypes.StringDType(na_object=None)),
    ],
    "arrays of objects": lambda: [
        np.array([[1, "a"], [None, [2]]], object).T,
        np.array([(1, "a")], [("n", "i4"), ("what", "O")]),
    ],
    "own classes": lambda: [
        *(Account("a", np.ones(400)), Slotted([1]), Squares(4), Job("a"), Reduced(3)),
        *(Settings("s", a=1), Name("n"), ring()),
    ],
    "odd records": lambda: [
        *(having(Mixed(1), note="n"), batch(), Corner.TOP, having(Place(1, 2), name="home")),
        *(Box[int](1), Shelf[int]("s")),
    ],
    "own numbers": lambda: [Metres(1.5)],
    "frames with flags": lambda: [
        x.set_flags(allows_duplicate_labels=False) for x in (frame(), frame()[7])
    ],
    "registered classes": lambda: [Opaque([1, 2]), forest()],
    "functions": lambda: [
        double,
        Account.fee,
        Account.empty,
        Account("a", 1).deposit,
        math.sqrt,
        len,
    ],
    "NumPy's functions": lambda: [np.sqrt, np.mean],
    "lambdas": lambda: [adder(2), lambda x: -x],
    "classes": lambda: [Account, Colour, int, np.float32, KeyError, collections.Counter],
    "partials": lambda: [functools.partial(adder(1), scale=3), operator.itemgetter(1, "a")],
    "sparse arrays": lambda: [
        getattr(sparse, f"{layout}_{family}")(np.triu(np.arange(12, dtype="f4").reshape(3, 4)))
        for layout in LAYOUTS
        for family in ("array", "matrix")
    ],
    "pandas' frames": lambda: [
        *(frame(), frame().iloc[::-2], frame().iloc[:0], pd.DataFrame(), frame()[[]]),
        *(pd.DataFrame(np.ones((50, 9))), pd.DataFrame([["a", "b"]], columns=[0, 0], dtype=object)),
        frame().groupby(["category", "truth"], observed=True).agg({"float": ["min", "max"]}),
    ],
    "pandas' parts": lambda: [
        *(column for _, column in frame().items()),
        *frame().dtypes,
        *(pd.Index([(1, 2), (3,)], tupleize_cols=False), pd.RangeIndex(9, 0, -2, name="r")),
        *(pd.Timestamp("2020-01-01 00:00:00.000000001", tz="UTC"), pd.Timedelta(1), pd.NA, pd.NaT),
        *(pd.Period("2020Q1"), pd.Interval(0, 1), pd.bdate_range("2020", periods=3, freq="C")),
    ],
    "polars": lambda: [
        pl.DataFrame({"a": [1, None], "b": ["é", None], "c": [[{"x": 1.5}], []]}),
        *(pl.Series("s", ["a", "b"], pl.Categorical), pl.Series("s", [], pl.Date), pl.DataFrame()),
    ],
    "Arrow": lambda: [
        pa.table({"a": pa.chunked_array([[1], [None, 3]]), "b": list("abc")}, metadata={"k": "v"}),
        *(pa.record_batch({"a": [1.5]}), pa.array(list("aba")).dictionary_encode().slice(1)),
        *(pa.chunked_array([["a"]]), pa.array([], pa.int8()), pa.schema([("a", pa.int8())])),
        *(pa.timestamp("ms", "UTC"), pa.scalar(3)),
    ],
    "PyTorch": torch_kinds,
}


def assert_same(found, wanted, seen=None):
    """Checks types at every depth, and that generators and functions behave alike."""
    seen = {} if seen is None else seen
    if id(wanted) in seen and seen[id(wanted)][0] is found:
        return
    seen[id(wanted)] = found, wanted
    same = functools.partial(assert_same, seen=seen)
    assert type(found) is type(wanted)
    package = type(wanted).__module__.partition(".")[0]
    if isinstance(wanted, type | enum.Enum) or wanted is np.ma.masked:
        assert found is wanted
    elif isinstance(wanted, pd.DataFrame):
        pd.testing.assert_frame_equal(found, wanted, check_exact=True, check_index_type=True)
        assert found.attrs == wanted.attrs
    elif isinstance(wanted, pd.Series):
        pd.testing.assert_series_equal(found, wanted, check_exact=True, check_index_type=True)
    elif isinstance(wanted, pd.Index):
        pd.testing.assert_index_equal(found, wanted, exact=True)
        assert getattr(found, "freq", None) == getattr(wanted, "freq", None)
    elif package == "polars":
        assert found.equals(wanted)
        assert repr(found) == repr(wanted)
    elif package == "pyarrow":
        assert found.equals(wanted)
        assert getattr(found, "schema", None) == getattr(wanted, "schema", None)
    elif hasattr(wanted, "requires_grad"):
        assert (found.dtype, found.requires_grad) == (wanted.dtype, wanted.requires_grad)
        assert found.layout == wanted.layout
        assert found.to_dense().equal(wanted.to_dense())
        same([found.grad, vars(found)], [wanted.grad, vars(wanted)])
        assert wanted.is_sparse or found.dim_order() == wanted.dim_order()
    elif sparse.issparse(wanted):
        same(found.toarray(), wanted.toarray())
    elif isinstance(wanted, np.ndarray):
        assert (found.dtype, found.shape, repr(found)) == (wanted.dtype, wanted.shape, repr(wanted))
        assert wanted.dtype.hasobject or found.tobytes() == wanted.tobytes()
        assert getattr(found, "hardmask", None) == getattr(wanted, "hardmask", None)
    elif isinstance(wanted, random.Random):
        assert found.getstate() == wanted.getstate()
    elif isinstance(wanted, np.random.Generator):
        same(found.bit_generator, wanted.bit_generator)
    elif isinstance(wanted, np.random.RandomState):
        same(found.get_state(), wanted.get_state())
    elif isinstance(wanted, np.random.BitGenerator):
        same([found.state, found.seed_seq.state], [wanted.state, wanted.seed_seq.state])
    elif isinstance(wanted, dict | list | tuple | collections.deque):
        same_items = [
            [*each.items()] if isinstance(each, dict) else each for each in (found, wanted)
        ]
        for own, other in zip(*same_items, strict=True):
            same(own, other)
        for name in ("maxlen", "default_factory", "__dict__"):
            if hasattr(wanted, name) and (getattr(wanted, name) or getattr(found, name)):
                same(getattr(found, name), getattr(wanted, name))
    elif isinstance(wanted, BaseException):
        assert str(found) == str(wanted)
        same([found.args, vars(found)], [wanted.args, vars(wanted)])
    elif isinstance(wanted, types.FunctionType):
        assert (found.__code__, found.__defaults__) == (wanted.__code__, wanted.__defaults__)
        assert found.__closure__ == wanted.__closure__
    elif isinstance(wanted, types.MethodType):
        same([found.__func__, found.__self__], [wanted.__func__, wanted.__self__])
    elif isinstance(wanted, functools.partial):
        same([found.func, found.args, found.keywords], [wanted.func, wanted.args, wanted.keywords])
    elif isinstance(wanted, Opaque):
        assert found.read() == wanted.read()
    elif package == "sklearn":
        assert list(found.predict(np.eye(4))) == list(wanted.predict(np.eye(4)))
        assert found.get_params() == wanted.get_params()
    elif isinstance(wanted, Account | Squares | Reduced):
        same(vars(found), {x: y for x, y in vars(wanted).items() if x != "__orig_class__"})
    elif isinstance(wanted, Mixed):
        assert (found.x, vars(found), hasattr(found, "unset")) == (wanted.x, vars(wanted), False)
    elif isinstance(wanted, Slotted):
        assert (found.x, hasattr(found, "unset")) == (wanted.x, False)
    else:
        assert repr(found) == repr(wanted)
