"""The codecs of SciPy's sparse arrays and matrices."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from chares.runtime.codec.value_types import define

# The two formats that hold Python objects travel as these.
_SENT_AS = {"lil": "csr", "dok": "coo"}


def _parts(matrix: Any) -> list[Any]:
    matrix = matrix.asformat(_SENT_AS.get(matrix.format, matrix.format))
    if matrix.format == "coo":
        indices = getattr(matrix, "coords", None) or (matrix.row, matrix.col)
    else:
        indices = [matrix.offsets] if matrix.format == "dia" else [matrix.indices, matrix.indptr]
    return [tuple(map(int, matrix.shape)), matrix.data, list(indices)]


def _build(layout: str, family: str, shape: Any, data: Any, indices: list[Any]) -> object:
    sent = _SENT_AS.get(layout, layout)
    contents = (data, tuple(indices)) if sent == "coo" else (data, *indices)
    matrix = getattr(sparse, f"{sent}_{family}")(contents, shape=shape)
    if hasattr(matrix, "check_format"):  # SciPy's C code trusts the indices.
        matrix.check_format(full_check=True)
        if (np.diff(matrix.indptr) < 0).any():
            raise ValueError("a sparse array's rows are out of order")
    return matrix.asformat(layout)


for _layout in ("bsr", "coo", "csc", "csr", "dia", "dok", "lil"):
    for _family in ("array", "matrix"):
        _name = f"{_layout}_{_family}"
        _decode = partial(_build, _layout, _family)
        define(f"scipy:{_name}", getattr(sparse, _name), _parts, _decode, tuple, np.ndarray, list)
