"""The codecs of polars' frames and series, which travel in Arrow's stream format."""

import io
from typing import Any

import numpy as np
import polars as pl

from chares.runtime.codec.value_types import Unshared, define


def _written(frame: pl.DataFrame) -> list[Any]:
    if pl.Object in frame.dtypes:  # polars would write the objects' addresses.
        raise ValueError("it has a column of Python objects")
    frame.write_ipc_stream(stream := io.BytesIO())
    return [Unshared(np.frombuffer(stream.getbuffer(), np.uint8))]


def _read(stream: Any) -> pl.DataFrame:
    try:
        frame = pl.read_ipc_stream(stream.tobytes())
    except pl.exceptions.PanicException as error:  # It is not an Exception.
        raise ValueError(error) from None
    if pl.Object in frame.dtypes:
        raise ValueError("a frame has a column of Python objects")
    return frame


define("polars:DataFrame", pl.DataFrame, _written, _read, np.ndarray)
define(
    "polars:Series",
    pl.Series,
    lambda series: _written(series.to_frame()),
    lambda stream: _read(stream).to_series(),
    np.ndarray,
)
