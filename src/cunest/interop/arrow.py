"""Nests from and to Arrow. pyarrow is optional, so what needs it is imported at the first use."""

import dataclasses
import functools
import sys
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

import numpy as np

from cunest._native import Device, Nest, Writer
from cunest.devices.select import get_device
from cunest.errors import ArgumentError, DataError, SchemaError
from cunest.interop.map_rows import row_item
from cunest.interop.rows import BadRow, RowReader, refuse_rows
from cunest.interop.tabular import may_hide_nulls
from cunest.interop.workspace import Slots, Workspace
from cunest.schema import model
from cunest.schema.names import type_name
from cunest.schema.walk import fields_by_name, is_array_pointer, item_type
from cunest.transfer.download import unpack
from cunest.transfer.new_nest import filling
from cunest.transfer.numeric import missing_in
from cunest.transfer.upload import Upload

Lists = model.Vector | model.Bag | model.NdArray | model.FixedArray

_AS_A_DICT = (
    ". A dict of equally long lists is read as a table's columns; to keep it a dict, pass its "
    "type, as in cn.to_device(value, dict[str, list[int]])"
)


def from_arrow(
    value: object, layout: model.Type | None, limit: object, device: object, stream: object
) -> Nest:
    """`to_device` for what tabular.py accepts."""
    pa = _pyarrow(_AS_A_DICT if isinstance(value, dict) else "")
    from cunest.interop import arrow_in, arrow_schema, arrow_sources

    try:
        row = layout.item if isinstance(layout, Lists) else None
        convert = functools.partial(_converted, get_device(device))
        column, metadata = arrow_sources.column_of(value, row, convert)
        if isinstance(layout, model.Map) and layout.value:
            column = arrow_sources.with_index_first(column, metadata)
        chunks = arrow_in.chunks_of(column)
        root = arrow_in.root_type(chunks, layout)
        source = arrow_schema.source_of(column, metadata)
        with filling(limit, device, stream) as (nest, handle):
            nest.type, nest.address = root, arrow_in.upload(nest, chunks, root, handle)
    except (pa.ArrowInvalid, pa.ArrowIndexError, pa.ArrowTypeError) as error:
        raise DataError(f"the Arrow data is not valid: {error}") from error
    except pa.ArrowNotImplementedError as error:
        raise SchemaError(f"pyarrow cannot hand over this type; cast it: {error}") from error
    nest.source = source
    return nest


def _converted(device: Device, name: str, values: object, item: model.Type) -> Any:
    """A column of Python values. It passes through a nest, so that the packer's rules apply."""
    type, path, stream = model.Vector(item), f"[{name!r}]", device.own_stream
    with closing(Nest(device)) as nest:
        with nest.queued(stream), Writer(nest, stream) as writer:
            address, _ = Upload(nest, writer, stream, lambda: path).root(values, type)
        with nest.settled() as reader:
            download = functools.partial(unpack, reader, type, address)
            return _column(nest, chosen(type, None, path), address, path, download)


def stand_in(device: Device, value: Any, type: model.Type) -> object:
    """What the packer gets for a value. Another library's column is read by Arrow's rules."""
    if not (is_array_pointer(type) or isinstance(type, Lists)) or not may_hide_nulls(
        value.__class__
    ):
        return value
    if (column := _own_column(value)) is None:
        return value
    from cunest.interop import arrow_sources

    kind, item = column.type, item_type(type)
    has_nulls = any(map(arrow_sources.has_nulls, column.chunks))
    if isinstance(type, model.NdArray):
        if has_nulls:
            raise DataError("the array has nulls; fill or drop them first")
        return value
    # These need no launch, which counts where each of many structs has such a field.
    is_simple, awkward = arrow_sources.is_simple(kind), sys.modules.get("awkward")
    if is_simple and not kind.num_fields:
        return column if has_nulls else value
    if not has_nulls and not (awkward and isinstance(value, awkward.Array)):
        is_matrix = len(getattr(value, "shape", ())) == 2 and isinstance(item, Lists)
        if is_simple or is_matrix:
            return value
    rows = model.Vector(item, as_array=isinstance(item, model.Scalar))
    nest = from_arrow(column, type if isinstance(type, model.Rows) else rows, None, device, None)
    with closing(nest), nest.settled() as reader:
        return unpack(reader, nest.type, nest.address)


def _own_column(value: Any) -> Any:
    """None for what NumPy holds anyway, and for what Arrow cannot read, such as objects."""
    dtype = getattr(value, "dtype", None)
    is_whole = getattr(dtype, "kind", "O") in "biuf" and not missing_in(value)
    if is_whole or isinstance(dtype, np.dtype):
        return None
    try:
        pa = _pyarrow()
    except ImportError:
        return None
    from cunest.interop import arrow_sources

    try:
        return arrow_sources.column_of(value)[0]
    except (pa.ArrowException, OverflowError, TypeError, ValueError):
        return None


def stored_source(nest: Nest) -> object:
    """What pickle keeps of the nest's Arrow schema. Loading it needs no pyarrow."""
    source = nest.source
    return source if source is None or isinstance(source, list) else source.to_bytes()


def source_of(nest: Nest) -> Any:
    """The `Source` of the root, if the nest came from Arrow."""
    _pyarrow()
    from cunest.interop import arrow_schema

    if isinstance(nest.source, list):
        nest.source = arrow_schema.from_bytes(nest.source)
    return nest.source


def chosen(type: model.Type, columns: Sequence[str] | None, path: str) -> Lists | model.Map:
    """The list's type with only those fields, which stay where they are."""
    _pyarrow()
    from cunest.interop import arrow_out

    if columns is not None and isinstance(type, Lists):
        type = dataclasses.replace(type, item=_projected(type.item, columns, path))
    elif columns is not None and isinstance(type, model.Map):
        raise ArgumentError(f"{path}: columns= is for a list of structs, not a {type_name(type)}")
    arrow_out.check_fits(type, path)
    if not isinstance(type, Lists | model.Map):
        raise ArgumentError(f"to_arrow needs a list of rows, and {path} is a {type_name(type)}")
    return type


def to_arrow(
    nest: Nest,
    type: Lists | model.Map,
    address: int,
    path: str,
    source: Any,
    download: Callable[[], object],
) -> Any:
    """The list at `address` in an idle nest. `download` is called to explain a bad pointer."""
    pa = _pyarrow()
    from cunest.interop import arrow_schema

    rows = _column(nest, type, address, path, download)
    source = source and source.items()
    item = row_item(type) if isinstance(type, model.Map) else type.item
    is_table = isinstance(item, model.Struct | model.Entry)
    old = source.decoded() if source and is_table else source
    rows = arrow_schema.restored(rows, item, old)
    if not (is_table and pa.types.is_struct(rows.type)):
        return rows
    table = pa.Table.from_batches([pa.RecordBatch.from_struct_array(rows)])
    # pandas and Awkward describe the columns there, so it holds only for the same columns.
    is_same = source and source.field.type == rows.type
    return table.replace_schema_metadata(source.field.metadata) if is_same else table


def _column(
    nest: Nest, type: model.Type, address: int, path: str, download: Callable[[], object]
) -> Any:
    from cunest.interop import arrow_out

    try:
        with Workspace(nest.device, nest.device.own_stream) as work:
            collector = arrow_out.Collector(work, RowReader(work, nest))
            return collector.column(Slots(address, type.size), 1, type, path).values
    except BadRow:
        refuse_rows(path, download)


def numbers_to_arrow(values: Any, item: model.Scalar | model.Enum, path: str, source: Any) -> Any:
    """The host's copy of a column view."""
    _pyarrow()
    from cunest.interop import arrow_out, arrow_schema

    return arrow_schema.restored(arrow_out.of_numbers(values, item, path), item, source)


def stream_of(rows: Any, requested_schema: object) -> object:
    """What `__arrow_c_stream__` returns, for a result of `to_arrow`."""
    whole = rows if hasattr(rows, "__arrow_c_stream__") else _pyarrow().chunked_array([rows])
    return whole.__arrow_c_stream__(requested_schema)


def _projected(item: model.Type, columns: Sequence[str], path: str) -> Any:
    if isinstance(item, model.Pointer) and item.extent == "one":
        return dataclasses.replace(item, target=_projected(item.target, columns, path))
    if not isinstance(item, model.Struct):
        raise ArgumentError(f"{path}: columns= is for a list of structs, not of {type_name(item)}")
    if isinstance(columns, str):
        raise ArgumentError(f"{path}: columns= takes a list of names, as in [{columns!r}]")
    fields = fields_by_name(item)
    columns = list(columns)
    if unknown := [name for name in columns if name not in fields]:
        names = ", ".join(field.name for field in item.fields)
        raise ArgumentError(f"{path}: {item.name} has no field {unknown[0]!r}; it has {names:.400}")
    return dataclasses.replace(item, fields=tuple(fields[name] for name in columns))


def _pyarrow(advice: str = "") -> Any:
    try:
        import pyarrow
    except ImportError as error:
        message = f"Arrow data needs pyarrow: pip install 'cunest[arrow]'{advice}"
        raise ImportError(message) from error
    return pyarrow
