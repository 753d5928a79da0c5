"""The codecs of Arrow's tables, arrays and types, which travel in Arrow's own stream format."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from chares.runtime.codec.value_types import Unshared, define


def _written(table: Any) -> list[Any]:
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), table.schema) as writer:
        writer.write(table)
    return [Unshared(np.frombuffer(sink.getvalue(), np.uint8))]


def _read(stream: Any) -> Any:
    table = pa.ipc.open_stream(pa.py_buffer(stream)).read_all()
    table.validate(full=True)  # Arrow's C++ code trusts the offsets.
    return table


def _define(cls: type, to_table: Callable[[Any], Any], from_table: Callable[[Any], Any]) -> None:
    define(
        f"pyarrow:{cls.__name__}",
        cls,
        lambda value: _written(to_table(value)),
        lambda stream: from_table(_read(stream)),
        np.ndarray,
        subclasses=True,
    )


def _array_of(column: Any) -> Any:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _batch_of(table: Any) -> Any:
    return pa.RecordBatch.from_arrays(list(map(_array_of, table.columns)), schema=table.schema)


def _table_of(column: Any) -> Any:
    return pa.table({"": column})


_define(pa.Table, lambda table: table, lambda table: table)
_define(pa.RecordBatch, lambda batch: batch, _batch_of)
_define(pa.ChunkedArray, _table_of, lambda table: table[0])
_define(pa.Array, _table_of, lambda table: _array_of(table[0]))
_define(pa.Scalar, lambda each: _table_of(pa.repeat(each, 1)), lambda table: table[0][0])
_define(pa.Schema, lambda schema: schema.empty_table(), lambda table: table.schema)
_define(pa.DataType, lambda kind: _table_of(pa.nulls(0, kind)), lambda table: table[0].type)
