"""Imports pyarrow when it is needed, and turns its columns into Python values."""

from types import ModuleType
from typing import Any

from chares import InputError
from chares.learners.data.row import Value


def import_pyarrow(name: object) -> ModuleType:
    """Returns pyarrow, with its `parquet` module. `name` is the file that needs it."""
    try:
        import pyarrow.parquet
    except ImportError:
        raise InputError(
            f"{name}: a Parquet file needs pyarrow; run pip install 'chares[parquet]'"
        ) from None
    module: ModuleType = pyarrow
    return module


def python_values(column: Any) -> list[Value]:
    """Returns a column's values, with None for each that is null or NaN."""
    import pyarrow as pa

    kind = column.type
    if pa.types.is_timestamp(kind) and kind.unit == "ns":  # Only pandas could hold those.
        column = column.cast(pa.timestamp("us", kind.tz), safe=False)
    if pa.types.is_map(kind):
        return [None if each is None else dict(each) for each in column.to_pylist()]
    values: list[Value] = column.to_pylist()
    return [x if x == x else None for x in values] if pa.types.is_floating(kind) else values
