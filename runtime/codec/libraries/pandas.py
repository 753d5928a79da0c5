"""The codecs of pandas' frames, series, indexes, arrays and scalars. They do not need Arrow."""

import datetime as dt
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray, ExtensionDtype

from chares.runtime.codec.value_types import Unshared, define

_NONE = type(None)
_ARRAY = np.ndarray, ExtensionArray
_ZONE = dt.tzinfo, str, _NONE
_OFFSET = pd.offsets.BaseOffset
_MOST_BLOCKS = 100  # pandas warns of a fragmented frame past this.


def _values(holder: Any) -> object:
    """Returns the array of a series or an index, without a copy."""
    return Unshared(holder.to_numpy()) if isinstance(holder.dtype, np.dtype) else holder.array


def _frame_parts(frame: Any) -> list[Any]:
    dtypes = set(frame.dtypes)
    columns: object
    if len(dtypes) == 1 and isinstance(dtypes.pop(), np.dtype):
        columns = Unshared(frame.to_numpy())
    else:
        columns = [_values(column) for _, column in frame.items()]
    return [columns, frame.index, frame.columns, frame.attrs, frame.flags.allows_duplicate_labels]


def _frame(
    columns: Any, index: Any, names: Any, attrs: dict[Any, Any], allows_duplicates: bool
) -> object:
    # The dtypes are given, or pandas would choose others for columns of objects.
    if isinstance(columns, np.ndarray):
        frame = pd.DataFrame(columns, dtype=columns.dtype, copy=False)
    else:
        series = (pd.Series(each, dtype=each.dtype, copy=False) for each in columns)
        rows = pd.RangeIndex(len(columns[0]) if columns else len(index))
        frame = pd.DataFrame(dict(enumerate(series)), rows, copy=len(columns) > _MOST_BLOCKS)
    frame.index, frame.columns, frame.attrs = index, names, attrs
    frame.flags.allows_duplicate_labels = allows_duplicates
    return frame


def _series(
    values: Any, index: Any, name: object, attrs: dict[Any, Any], allows_duplicates: bool
) -> object:
    series = pd.Series(values, index, values.dtype, name, copy=False)
    series.attrs, series.flags.allows_duplicate_labels = attrs, allows_duplicates
    return series


def _index_parts(index: Any) -> list[Any]:
    has_step = isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex)
    return [_values(index), index.name, index.freq if has_step else None]


def _index(values: Any, name: object, step: object) -> object:
    index = pd.Index(values, values.dtype, name=name, tupleize_cols=False, copy=False)
    return index if step is None else type(index)(index, freq=step)


def _zone(zone: Any) -> object:
    """Before pandas 3, a named zone is one of pytz's, and pandas makes it again from its name."""
    return getattr(zone, "zone", zone)


def _in_zone(moments: Any, zone: object) -> Any:
    if isinstance(zone, str):
        ZoneInfo(zone)  # pandas would also take the path of any file to read.
    return moments if zone is None else moments.tz_localize("UTC").tz_convert(zone)


def _offset_parts(offset: Any) -> list[Any]:
    options = {name: value for name, value in offset.kwds.items() if name != "calendar"}
    return [type(offset).__name__, {"n": offset.n, "normalize": offset.normalize, **options}]


def _offset(name: str, options: dict[str, Any]) -> object:
    if not issubclass(cls := vars(pd.offsets)[name], _OFFSET):
        raise TypeError(f"{name} is not an offset")
    return cls(**options)


def _string_parts(array: Any) -> list[Any]:
    is_arrow = isinstance(array, pd.arrays.ArrowExtensionArray)
    texts = array.__arrow_array__() if is_arrow else array.to_numpy(object, na_value=None).tolist()
    return [texts, array.dtype]


def _strings(texts: Any, dtype: Any) -> object:
    return pd.array(texts, dtype) if type(texts) is list else dtype.__from_arrow__(texts)


def _string_dtype(storage: str, has_na: bool) -> object:
    return pd.StringDtype(storage) if has_na else pd.StringDtype(storage, np.nan)


def _define(cls: Any, *rest: Any, subclasses: bool = False) -> None:
    define(f"pandas:{cls.__name__}", cls, *rest, subclasses=subclasses)


_define(pd.DataFrame, _frame_parts, _frame, (np.ndarray, list), pd.Index, pd.Index, dict, bool)
_define(
    pd.Series,
    lambda each: [
        _values(each),
        each.index,
        each.name,
        each.attrs,
        each.flags.allows_duplicate_labels,
    ],
    _series,
    *(_ARRAY, pd.Index, object, dict, bool),
)

_define(pd.Index, _index_parts, _index, _ARRAY, object, (_OFFSET, _NONE), subclasses=True)
_define(
    pd.RangeIndex,
    lambda each: [range(each.start, each.stop, each.step), each.name],
    pd.RangeIndex.from_range,
    *(range, object),
)
_define(
    pd.MultiIndex,
    lambda each: [list(each.levels), list(map(Unshared, each.codes)), list(each.names)],
    lambda levels, codes, names: pd.MultiIndex(levels, codes, names=names),
    *(list, list, list),
)

_define(
    pd.Categorical,
    lambda each: [Unshared(each.codes), each.dtype],
    lambda codes, dtype: pd.Categorical.from_codes(codes, dtype=dtype),
    *(np.ndarray, pd.CategoricalDtype),
)
for _cls in (pd.arrays.BooleanArray, pd.arrays.FloatingArray, pd.arrays.IntegerArray):
    _define(
        _cls,
        lambda x: [Unshared(x.to_numpy(x.dtype.numpy_dtype, na_value=0)), Unshared(x.isna())],
        _cls,
        *(np.ndarray, np.ndarray),
    )
_define(
    pd.arrays.DatetimeArray,
    lambda each: [Unshared(each.asi8.view(f"M8[{each.unit}]")), _zone(each.tz)],
    lambda moments, zone: _in_zone(pd.array(moments, copy=False), zone),
    *(np.ndarray, _ZONE),
)
for _cls in (pd.arrays.TimedeltaArray, pd.arrays.NumpyExtensionArray):
    _define(
        _cls,
        lambda each: [Unshared(each.to_numpy())],
        lambda values: pd.array(values, values.dtype, copy=False),
        np.ndarray,
    )
_define(
    pd.arrays.PeriodArray,
    lambda each: [Unshared(each.asi8), each.dtype],
    pd.arrays.PeriodArray,
    *(np.ndarray, pd.PeriodDtype),
)
_define(
    pd.arrays.IntervalArray,
    lambda each: [each.left, each.right, each.closed],
    pd.arrays.IntervalArray.from_arrays,
    *(pd.Index, pd.Index, str),
)
_define(
    pd.arrays.SparseArray,
    lambda each: [Unshared(each.to_dense()), each.fill_value, each.kind],
    lambda values, fill, kind: pd.arrays.SparseArray(values, fill_value=fill, kind=kind),
    *(np.ndarray, object, str),
)
for _cls in (pd.arrays.StringArray, pd.arrays.ArrowStringArray):
    _define(_cls, _string_parts, _strings, object, pd.StringDtype, subclasses=True)
_define(
    pd.arrays.ArrowExtensionArray,
    lambda each: [each.__arrow_array__()],
    pd.arrays.ArrowExtensionArray,
    object,
)

# Most dtypes travel as an empty array.
_define(
    ExtensionDtype,
    lambda dtype: [pd.array([], dtype)],
    lambda array: array.dtype,
    ExtensionArray,
    subclasses=True,
)
_define(pd.StringDtype, lambda x: [x.storage, x.na_value is pd.NA], _string_dtype, str, bool)
_define(pd.PeriodDtype, lambda dtype: [dtype.name], pd.PeriodDtype, str)
_define(
    pd.CategoricalDtype,
    lambda dtype: [dtype.categories, dtype.ordered],
    pd.CategoricalDtype,
    *((pd.Index, _NONE), (bool, _NONE)),
)

_define(type(pd.NA), lambda _: [], lambda: pd.NA)
_define(type(pd.NaT), lambda _: [], lambda: pd.NaT)
_define(
    pd.Timestamp,
    lambda each: [each.asm8, _zone(each.tz)],
    lambda moment, zone: _in_zone(pd.Timestamp(moment), zone),
    *(np.datetime64, _ZONE),
)
_define(pd.Timedelta, lambda each: [each.asm8], pd.Timedelta, np.timedelta64)
_define(
    pd.Period,
    lambda each: [each.ordinal, each.freqstr],
    lambda ordinal, step: pd.Period(ordinal=ordinal, freq=step),
    *(int, str),
)
_define(pd.Interval, lambda x: [x.left, x.right, x.closed], pd.Interval, object, object, str)
_define(_OFFSET, _offset_parts, _offset, str, dict, subclasses=True)
