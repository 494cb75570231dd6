"""The rows of another library's object, as an Arrow column."""

from __future__ import annotations

import sys
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa


def column_of(source: Any) -> pa.ChunkedArray:
    """A table or a record batch gives structs."""
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(source, pandas.DataFrame):
        source = _table_with_nans(source)
    if hasattr(source, "__arrow_c_stream__"):
        column = source if isinstance(source, pa.ChunkedArray) else pa.chunked_array(source)
    else:
        column = pa.chunked_array([source if isinstance(source, pa.Array) else pa.array(source)])
    if pandas and isinstance(source, pandas.Series) and _may_have_lost_nans(column):
        column = _with_nans(column, source)
    kind = column.type
    # A table needs columns, so Awkward puts rows that are not records in one that has no name.
    if pa.types.is_struct(kind) and kind.num_fields == 1 and not kind.field(0).name:
        (column,) = column.flatten()
    return column


def _table_with_nans(frame: Any) -> pa.Table:
    table = pa.Table.from_pandas(frame)
    columns = table.columns
    for index, column in enumerate(columns[: frame.shape[1]]):
        if _may_have_lost_nans(column):
            columns[index] = _with_nans(column, frame.iloc[:, index])
    return pa.Table.from_arrays(columns, schema=table.schema)


def _may_have_lost_nans(column: pa.ChunkedArray) -> bool:
    return _has_floats(column.type) and bool(column.null_count or column.type.num_fields)


def _has_floats(kind: pa.DataType) -> bool:
    inner = (kind.field(index).type for index in range(kind.num_fields))
    return pa.types.is_floating(kind) or any(map(_has_floats, inner))


def _with_nans(column: pa.ChunkedArray, series: Any) -> pa.ChunkedArray:
    """pandas exports NaN as null. Only its own dtypes, such as `Float64`, have true nulls."""
    if isinstance(series.dtype, np.dtype):
        # This fails if a NaN stands for a missing list or struct, which is then rightly null.
        with suppress(pa.ArrowException):
            values = pa.array(series.to_numpy(), column.type, from_pandas=False)
            return values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([values])
    return column
