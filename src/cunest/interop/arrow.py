"""Nests from and to Arrow. pyarrow is optional, so what needs it is imported at the first use."""

from __future__ import annotations

from typing import Any

from cunest.errors import ArgumentError, DataError, SchemaError
from cunest.interop.ragged import naming_bad_rows
from cunest.interop.rows import RowReader
from cunest.interop.workspace import Slots, Workspace
from cunest.nests.nest import Nest, filling
from cunest.nests.view_access import address_of, describe
from cunest.schema import model
from cunest.schema.names import type_name


def from_arrow(
    source: object, annotation: object, limit: int | None, device: object, stream: object
) -> Nest:
    """`to_device` for an object with `__arrow_c_array__` or `__arrow_c_stream__`."""
    pa = _pyarrow()
    from cunest.interop import arrow_in

    try:
        chunks = arrow_in.chunks_of(source)
        root = arrow_in.root_type(chunks, annotation)
        with filling(limit, device, stream) as (storage, handle):
            address = arrow_in.upload(storage.region, chunks, root, handle)
    except (pa.ArrowInvalid, pa.ArrowIndexError) as error:
        raise DataError(f"the Arrow data is not valid: {error}") from error
    except pa.ArrowNotImplementedError as error:
        raise SchemaError(f"pyarrow cannot hand over this type; cast it: {error}") from error
    return Nest(storage, root, address)


def to_arrow(nest: Nest) -> Any:
    """See `Nest.to_arrow`."""
    pa = _pyarrow()
    from cunest.interop import arrow_out

    storage, root = describe(nest)
    arrow_out.check_fits(root, "root")
    if not isinstance(root, model.Vector | model.Bag | model.NdArray | model.FixedArray):
        raise ArgumentError(f"to_arrow needs a list of rows, and this nest holds {type_name(root)}")
    device = storage.device
    with (
        storage.settled(),
        naming_bad_rows(nest.root),
        Workspace(device, device.own_stream) as work,
    ):
        collector = arrow_out.Collector(work, RowReader(work, storage.region, storage.borrowed))
        rows = collector.column(Slots(address_of(nest), root.size), 1, root, "root").values
    if not isinstance(root.item, model.Struct):
        return rows
    return pa.Table.from_batches([pa.RecordBatch.from_struct_array(rows)])


def _pyarrow() -> Any:
    try:
        import pyarrow
    except ImportError as error:
        raise ImportError("Arrow data needs pyarrow: pip install 'cunest[arrow]'") from error
    return pyarrow
