"""The rows of another library's object, as an Arrow column."""

from __future__ import annotations

import datetime
import json
import numbers
import sys
from collections.abc import Callable, Mapping, Sequence, Set
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from cunest.errors import DataError, Error
from cunest.interop import arrow_columns
from cunest.interop.tabular import is_tabular
from cunest.schema import model
from cunest.transfer.rows import columns_for, default_of

Convert: TypeAlias = Callable[[str, object, model.Type], pa.Array]
"""Makes the column of that name from Python values, by the rules for the type of its items."""

_PLAIN = {bool, int, float, str, bytes, type(None)}
_LEAVES = (numbers.Number, str, bytes, datetime.date, datetime.timedelta)
_TIMES = {np.dtype(f"{kind}8[{unit}]") for kind in "mM" for unit in ("s", "ms", "us", "ns")}
_TIMES.add(np.dtype("M8[D]"))


def column_of(
    source: Any, row: model.Type | None = None, convert: Convert | None = None
) -> tuple[pa.ChunkedArray, dict[bytes, bytes] | None]:
    """A table or a record batch gives structs, and its schema's metadata."""
    row = row.target if isinstance(row, model.Pointer) else row
    pandas, awkward = sys.modules.get("pandas"), sys.modules.get("awkward")
    if pandas and isinstance(source, pandas.DataFrame):
        source = _table_with_nans(source)
    elif awkward and isinstance(source, awkward.Array):
        source = awkward.to_arrow(source, extensionarray=False)
    elif isinstance(source, Mapping):
        source = _table_of(source, row, convert)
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
    if pa.types.is_struct(kind) and [each.name for each in kind] == [""] and not _takes_table(row):
        return column.flatten()[0], None
    is_table = isinstance(source, pa.Table | pa.RecordBatch | pa.RecordBatchReader)
    return column, source.schema.metadata if is_table else None


def with_index_first(
    column: pa.ChunkedArray, metadata: dict[bytes, bytes] | None
) -> pa.ChunkedArray:
    """For a dict's keys and values. pandas puts its index, which has the keys, last."""
    kind = column.type
    if not pa.types.is_struct(kind) or kind.num_fields != 2:
        return column
    try:
        indexes = json.loads((metadata or {})[b"pandas"])["index_columns"]
    except (KeyError, TypeError, ValueError):
        return column
    if indexes != [kind.field(1).name]:
        return column
    table = pa.Table.from_arrays(column.flatten()[::-1], schema=pa.schema([*kind][::-1]))
    return column_of(table)[0]


def _takes_table(row: model.Type | None) -> bool:
    """Whether a table whose only column has no name has all that the row needs."""
    return isinstance(row, model.Struct) and all(
        not field.key or default_of(row, field) for field in row.fields
    )


def has_nulls(array: pa.Array) -> bool:
    """At any depth."""
    array = arrow_columns.plain(array)
    if array.null_count:
        return True
    if pa.types.is_union(array.type):
        return any(map(has_nulls, arrow_columns.members_of(array)[1]))
    if arrow_columns.is_list(array.type):
        return has_nulls(arrow_columns.items_of(array))
    return any(has_nulls(array.field(k)) for k in range(array.type.num_fields))


def is_simple(kind: pa.DataType) -> bool:
    """Whether it is numbers or strings, in any lists: what NumPy and Python hold as they are."""
    if arrow_columns.is_list(kind):
        return is_simple(kind.value_type)
    is_number = pa.types.is_primitive(kind) and not pa.types.is_temporal(kind)
    is_string = arrow_columns.is_text(kind) or arrow_columns.is_binary(kind)
    return bool(is_number or is_string or pa.types.is_string_view(kind))


def _item_types(
    row: model.Type | None, names: Sequence[str]
) -> dict[int | None, model.Type] | None:
    """By the column's number, if the row's type tells."""
    if isinstance(row, model.Struct):
        found = columns_for(row, names)
        return {found[field.name]: field.type for field in row.fields}
    if isinstance(row, model.FixedArray):
        return dict.fromkeys(range(row.length), row.item)
    return dict(enumerate(row.items)) if isinstance(row, model.Tuple) else None


def _table_of(
    columns: Mapping[str, Any], row: model.Type | None, convert: Convert | None
) -> pa.Table:
    arrays, types = [], _item_types(row, list(columns))
    for number, (name, values) in enumerate(columns.items()):
        try:
            if types is None or convert is None or _is_columnar(values):
                arrays.append(_array_of(values))
            elif number in types:
                arrays.append(convert(name, values, types[number]))
            else:
                arrays.append(pa.nulls(len(values)))
        except Error:
            raise
        except (pa.ArrowException, OverflowError, TypeError) as error:
            raise DataError(f"[{name!r}]: Arrow cannot read this column: {error}") from error
        if len(arrays[-1]) != len(arrays[0]):
            raise DataError(
                f"[{name!r}]: the column has {len(arrays[-1])} rows, and the first {len(arrays[0])}"
            )
    return pa.table(arrays, names=list(columns))


def _is_columnar(values: Any) -> bool:
    """Whether Arrow holds it as it is, whatever its values."""
    if not isinstance(values, np.ndarray):
        return is_tabular(values, None) or hasattr(values, "__arrow_array__")
    return values.dtype.kind in "biufc" or values.dtype in _TIMES


def _check_kept(given: Any, kept: Any) -> None:
    """pyarrow gives mixed values one type, also where that changes some."""
    if isinstance(given, np.ndarray | np.generic):
        if given.dtype.kind in "mM":
            return  # it refuses mixed units
        given = given.tolist()
    if isinstance(given, list) and {*map(type, given)} <= _PLAIN and given == kept:
        return
    if isinstance(given, Mapping) and isinstance(kept, dict):
        given, kept = list(given.values()), [kept.get(key) for key in given]
    if isinstance(given, Sequence | Set) and isinstance(kept, list):
        for pair in zip(given, kept, strict=True):
            _check_kept(*pair)
    elif isinstance(given, _LEAVES) and given != kept and given == given:
        raise TypeError(f"{given!r:.60} would become {kept!r:.60}; pass the type of the rows")


def _array_of(values: Any) -> pa.Array | pa.ChunkedArray:
    if is_tabular(values, None):
        return column_of(values)[0]
    if not isinstance(values, np.ndarray) or (values.dtype == object and values.ndim == 1):
        array = pa.array(values)
        if isinstance(values, Sequence | np.ndarray):
            _check_kept(values, array.to_pylist())
        return array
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
    if not frame.columns.is_unique:
        name = frame.columns[frame.columns.duplicated()][0]
        raise DataError(f"several columns of the frame are called {name!r}; rename or drop some")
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
