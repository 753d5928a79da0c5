"""The codecs of NumPy's dtypes, random generators, and less usual kinds of array."""

from typing import Any

import numpy as np
from numpy import random
from numpy.dtypes import StringDType
from numpy.typing import NDArray

from chares.runtime.codec.value_types import define

_BIT_GENERATORS = {
    cls.__name__: cls
    for cls in (random.MT19937, random.PCG64, random.PCG64DXSM, random.Philox, random.SFC64)
}
_MOST_POOL_WORDS = 1 << 16


def _object_parts(array: NDArray[Any]) -> list[Any]:
    """An array of records has one part for each field, and any other has its items."""
    if array.dtype.names:
        return [list(array.shape), array.dtype, [array[name] for name in array.dtype.names]]
    return [list(array.shape), array.dtype, array.reshape(-1).tolist()]


def _objects(shape: list[int], dtype: np.dtype[Any], items: list[Any]) -> NDArray[Any]:
    if not dtype.names:
        return np.fromiter(items, object, len(items)).astype(dtype, copy=False).reshape(shape)
    for name, column in zip(dtype.names, items, strict=True):
        if (column.shape, column.dtype) != ((*shape, *dtype[name].shape), dtype[name].base):
            raise ValueError("a field does not fit its array")
    array = np.empty(shape, dtype)
    for name, column in zip(dtype.names, items, strict=True):
        array[name] = column
    return array


def _dtype_parts(dtype: Any) -> list[Any]:
    """Most dtypes travel as an empty array, since a file's arrays have their dtypes checked."""
    if dtype.subdtype:
        return ["subarray", list(dtype.subdtype)]
    if type(dtype) is StringDType:
        missing = {"na_object": dtype.na_object} if hasattr(dtype, "na_object") else {}
        return ["string", [{"coerce": dtype.coerce, **missing}]]
    if dtype.hasobject:
        return ["objects", [(name, dtype[name]) for name in dtype.names or ()]]
    if not dtype.itemsize and dtype.kind in "SU":
        return [dtype.kind, []]
    return ["plain", [np.empty(0, dtype)]]


def _dtype(form: str, parts: list[Any]) -> object:
    if form == "subarray" and isinstance(parts[0], np.dtype):
        return np.dtype((parts[0], parts[1]))
    if form == "string":
        return StringDType(**parts[0])
    if form == "objects" and all(isinstance(inner, np.dtype) for _, inner in parts):
        return np.dtype(parts or object)
    if form in ("S", "U"):
        return np.dtype(form)
    if form == "plain" and type(parts[0]) is np.ndarray:
        return parts[0].dtype
    raise ValueError("a dtype is malformed")


def _number_parts(number: Any) -> list[Any]:
    return [type(number), np.asarray(number)[()], dict(getattr(number, "__dict__", ()))]


def _number(cls: Any, plain: Any, attributes: dict[str, Any]) -> object:
    number: Any = type(plain).__new__(cls, plain)
    if attributes:
        vars(number).update(attributes)
    return number


def _masked_parts(array: Any) -> list[Any]:
    mask = None if np.ma.getmask(array) is np.ma.nomask else array.mask
    return [np.asarray(array.data), mask, array.fill_value, array.hardmask]


def _masked(data: NDArray[Any], mask: Any, fill_value: Any, is_hard: bool) -> object:
    mask = np.ma.nomask if mask is None else mask
    return np.ma.MaskedArray(data, mask, fill_value=fill_value, hard_mask=is_hard)


def _seed_sequence(entropy: Any, spawn_key: Any, pool_size: int, spawned: int) -> object:
    if pool_size > _MOST_POOL_WORDS:
        raise ValueError("a seed sequence's pool is too large")
    return random.SeedSequence(
        entropy, spawn_key=spawn_key, pool_size=pool_size, n_children_spawned=spawned
    )


def _bit_generator(state: Any, seeds: random.SeedSequence | None) -> Any:
    # NumPy would read outside its tables at a position past these.
    positions = (state["state"].get("pos", 0), 624), (state.get("buffer_pos", 0), 4)
    if not all(0 <= position <= most for position, most in positions):
        raise ValueError("a random generator's position is out of range")
    generator = _BIT_GENERATORS[state["bit_generator"]](seeds or 0)
    generator.state = state
    return generator


def _random_state(state: Any) -> random.RandomState:
    (generator := random.RandomState(_bit_generator(state, None))).set_state(state)
    return generator


define("numpy:objects", np.ndarray, _object_parts, _objects, list, np.dtype, list)
define("numpy:number", np.number, _number_parts, _number, type, np.number, dict)
define("numpy:dtype", np.dtype, _dtype_parts, _dtype, str, list, subclasses=True)
define(
    "numpy:MaskedArray",
    np.ma.MaskedArray,
    _masked_parts,
    _masked,
    *(np.ndarray, (np.ndarray, type(None)), object, bool),
)
define("numpy:masked", type(np.ma.masked), lambda _: [], lambda: np.ma.masked)
for _cls in (np.recarray, np.matrix, np.char.chararray):
    define(
        f"numpy:{_cls.__name__}",
        _cls,
        lambda array: [np.asarray(array)],
        lambda array, cls=_cls: array.view(cls),
        np.ndarray,
    )
define(
    "numpy:record",
    np.record,
    lambda record: [np.asarray(record).reshape(1)],
    lambda array: array.view(np.recarray)[0],
    np.ndarray,
)

define(
    "numpy:SeedSequence",
    random.SeedSequence,
    lambda each: [each.entropy, each.spawn_key, each.pool_size, each.n_children_spawned],
    _seed_sequence,
    *((int, np.integer, list, tuple, np.ndarray), tuple, int, int),
)
for _name, _generator in _BIT_GENERATORS.items():
    define(
        f"numpy:{_name}",
        _generator,
        lambda each: [each.state, each.seed_seq],
        _bit_generator,
        *(dict, (random.SeedSequence, type(None))),
    )
define(
    "numpy:Generator",
    random.Generator,
    lambda each: [each.bit_generator],
    random.Generator,
    random.BitGenerator,
)
define(
    "numpy:RandomState",
    random.RandomState,
    lambda each: [each.get_state(legacy=False)],
    _random_state,
    dict,
)
