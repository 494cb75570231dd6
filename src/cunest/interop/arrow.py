"""Nests from and to Arrow. pyarrow is optional, so what needs it is imported at the first use."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from cunest._native import Nest
from cunest.errors import ArgumentError, DataError, SchemaError
from cunest.interop.rows import BadRow, RowReader, refuse_rows
from cunest.interop.workspace import Slots, Workspace
from cunest.schema import model
from cunest.schema.names import type_name
from cunest.transfer.new_nest import filling

Lists = model.Vector | model.Bag | model.NdArray | model.FixedArray


def from_arrow(value: object, layout: model.Type | None, *options: object) -> Nest:
    """`to_device` for what tabular.py accepts."""
    pa = _pyarrow()
    from cunest.interop import arrow_in, arrow_schema, arrow_sources

    try:
        column, metadata = arrow_sources.column_of(value)
        chunks = arrow_in.chunks_of(column)
        root = arrow_in.root_type(chunks, layout)
        source = arrow_schema.source_of(column, metadata)
        with filling(*options) as (nest, handle):
            nest.type, nest.address = root, arrow_in.upload(nest, chunks, root, handle)
    except (pa.ArrowInvalid, pa.ArrowIndexError) as error:
        raise DataError(f"the Arrow data is not valid: {error}") from error
    except pa.ArrowNotImplementedError as error:
        raise SchemaError(f"pyarrow cannot hand over this type; cast it: {error}") from error
    nest.source = source
    return nest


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


def chosen(type: model.Type, columns: Sequence[str] | None, path: str) -> Lists:
    """The list's type with only those fields, which stay where they are."""
    _pyarrow()
    from cunest.interop import arrow_out

    if columns is not None and isinstance(type, Lists):
        type = dataclasses.replace(type, item=_projected(type.item, columns, path))
    arrow_out.check_fits(type, path)
    if not isinstance(type, Lists):
        raise ArgumentError(f"to_arrow needs a list of rows, and {path} is a {type_name(type)}")
    return type


def to_arrow(
    nest: Nest, type: Lists, address: int, path: str, source: Any, download: Callable[[], object]
) -> Any:
    """The list at `address` in an idle nest. `download` is called to explain a bad pointer."""
    pa = _pyarrow()
    from cunest.interop import arrow_out, arrow_schema

    try:
        with Workspace(nest.device, nest.device.own_stream) as work:
            collector = arrow_out.Collector(work, RowReader(work, nest))
            rows = collector.column(Slots(address, type.size), 1, type, path).values
    except BadRow:
        refuse_rows(path, download)
    source = source and source.items()
    is_table = isinstance(type.item, model.Struct)
    rows = arrow_schema.restored(rows, source.decoded() if source and is_table else source)
    if not (is_table and pa.types.is_struct(rows.type)):
        return rows
    table = pa.Table.from_batches([pa.RecordBatch.from_struct_array(rows)])
    # pandas and Awkward describe the columns there, so it holds only for the same columns.
    is_same = source and source.field.type == rows.type
    return table.replace_schema_metadata(source.field.metadata) if is_same else table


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
    fields = {f.key: f for f in reversed(item.fields)} | {f.name: f for f in item.fields}
    if unknown := [name for name in columns if name not in fields]:
        names = ", ".join(field.name for field in item.fields)
        raise ArgumentError(f"{path}: {item.name} has no field {unknown[0]!r}; it has {names:.400}")
    return dataclasses.replace(item, fields=tuple(fields[name] for name in columns))


def _pyarrow() -> Any:
    try:
        import pyarrow
    except ImportError as error:
        raise ImportError("Arrow data needs pyarrow: pip install 'cunest[arrow]'") from error
    return pyarrow
