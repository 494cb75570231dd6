"""Nests from and to Arrow. pyarrow is optional, so what needs it is imported at the first use."""

from typing import Any

from cunest._native import Nest
from cunest.errors import ArgumentError, DataError, SchemaError
from cunest.interop.rows import BadRow, RowReader, refuse_rows
from cunest.interop.workspace import Slots, Workspace
from cunest.schema import model
from cunest.schema.names import type_name
from cunest.transfer.download import unpack
from cunest.transfer.new_nest import filling


def from_arrow(source: object, annotation: object, *options: object) -> Nest:
    """`to_device` for an object with `__arrow_c_array__` or `__arrow_c_stream__`."""
    pa = _pyarrow()
    from cunest.interop import arrow_in

    try:
        chunks = arrow_in.chunks_of(source)
        root = arrow_in.root_type(chunks, annotation)
        with filling(*options) as (nest, handle):
            nest.type, nest.address = root, arrow_in.upload(nest, chunks, root, handle)
    except (pa.ArrowInvalid, pa.ArrowIndexError) as error:
        raise DataError(f"the Arrow data is not valid: {error}") from error
    except pa.ArrowNotImplementedError as error:
        raise SchemaError(f"pyarrow cannot hand over this type; cast it: {error}") from error
    return nest


def to_arrow(nest: Nest, root: model.Type) -> Any:
    """See `Nest.to_arrow`."""
    pa = _pyarrow()
    from cunest.interop import arrow_out

    arrow_out.check_fits(root, "root")
    if not isinstance(root, model.Vector | model.Bag | model.NdArray | model.FixedArray):
        raise ArgumentError(f"to_arrow needs a list of rows, and this nest holds {type_name(root)}")
    with nest.settled() as reader:
        try:
            with Workspace(nest.device, nest.device.own_stream) as work:
                collector = arrow_out.Collector(work, RowReader(work, nest))
                rows = collector.column(Slots(nest.address, root.size), 1, root, "root").values
        except BadRow:
            refuse_rows("root", lambda: unpack(reader, root, nest.address, "root"))
    if not isinstance(root.item, model.Struct):
        return rows
    return pa.Table.from_batches([pa.RecordBatch.from_struct_array(rows)])


def _pyarrow() -> Any:
    try:
        import pyarrow
    except ImportError as error:
        raise ImportError("Arrow data needs pyarrow: pip install 'cunest[arrow]'") from error
    return pyarrow
