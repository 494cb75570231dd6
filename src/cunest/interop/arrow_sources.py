"""The rows of another library's object, as an Arrow column."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from cunest.errors import DataError
from cunest.interop.tabular import is_tabular


def column_of(source: Any) -> tuple[pa.ChunkedArray, dict[bytes, bytes] | None]:
    """A table or a record batch gives structs, and its schema's metadata."""
    pandas, awkward = sys.modules.get("pandas"), sys.modules.get("awkward")
    if pandas and isinstance(source, pandas.DataFrame):
        source = _table_with_nans(source)
    elif awkward and isinstance(source, awkward.Array):
        source = awkward.to_arrow(source, extensionarray=False)
    elif isinstance(source, Mapping):
        source = _table_of(source)
    if isinstance(source, pa.Table | pa.RecordBatch):
        # Arrow's C interface would drop extension types, and the names of a map's entries.
        batches = source.to_batches() if isinstance(source, pa.Table) else [source]
        column = pa.chunked_array([b.to_struct_array() for b in batches], pa.struct(source.schema))
    elif hasattr(source, "__arrow_c_stream__"):
        column = source if isinstance(source, pa.ChunkedArray) else pa.chunked_array(source)
    else:
        column = pa.chunked_array([source if isinstance(source, pa.Array) else pa.array(source)])
    if pandas and isinstance(source, pandas.Series) and _may_have_lost_nans(column):
        column = _with_nans(column, source)
    kind = column.type
    # A table needs columns, so Awkward puts rows that are not records in one that has no name.
    if pa.types.is_struct(kind) and kind.num_fields == 1 and not kind.field(0).name:
        return column.flatten()[0], None
    is_table = isinstance(source, pa.Table | pa.RecordBatch | pa.RecordBatchReader)
    return column, source.schema.metadata if is_table else None


def _table_of(columns: Mapping[str, Any]) -> pa.Table:
    arrays = []
    for name, values in columns.items():
        try:
            arrays.append(_array_of(values))
        except (pa.ArrowException, OverflowError, TypeError) as error:
            raise DataError(f"[{name!r}]: Arrow cannot read this column: {error}") from error
        if len(arrays[-1]) != len(arrays[0]):
            raise DataError(
                f"[{name!r}]: the column has {len(arrays[-1])} rows, and the first {len(arrays[0])}"
            )
    return pa.table(arrays, names=list(columns))


def _array_of(values: Any) -> pa.Array | pa.ChunkedArray:
    if is_tabular(values, None):
        return column_of(values)[0]
    if not isinstance(values, np.ndarray):
        return pa.array(values)
    if values.ndim > 1 and values.shape[1]:
        items = _array_of(values.reshape(-1, *values.shape[2:]))
        return pa.FixedSizeListArray.from_arrays(items, values.shape[1])
    if values.dtype.kind == "c":
        return pa.StructArray.from_arrays(
            [_array_of(values.real), _array_of(values.imag)], ["real", "imag"]
        )
    return pa.array(
        values.astype(values.dtype.newbyteorder("="), copy=False)
        if not values.dtype.isnative
        else values
    )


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
