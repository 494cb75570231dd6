"""Ragged lists as the two flat arrays that other libraries use: offsets and values."""

from __future__ import annotations

import functools
import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from cunest.backends.arrays import DeviceArray, c_strides, device_array
from cunest.errors import ArgumentError, ClosedError, DataError, PointerError
from cunest.interop.rows import (
    BadRow,
    Row,
    RowReader,
    RowWriter,
    format_of,
    item_of,
    move,
    new_block,
)
from cunest.interop.workspace import Slots, Workspace
from cunest.nests.nest import Nest, filling
from cunest.nests.storage import Storage
from cunest.nests.view import ArrayView, ListView, elements
from cunest.nests.view_access import describe
from cunest.schema import model
from cunest.schema.annotations import scalar_of
from cunest.schema.names import type_name
from cunest.schema.walk import item_type
from cunest.transfer import staging
from cunest.transfer.numeric import missing_in

_OFFSETS = model.Vector(model.Scalar(np.dtype(np.int64)), as_array=True)


def flatten(view: ListView, field: str | None) -> tuple[ArrayView, ArrayView]:
    """See `ListView.flatten`."""
    source, type_ = describe(view)
    at, row = _ragged_part(view, type_, field)
    form, device = format_of(row), source.device
    result, inner = _flat_type(row)
    stream = device.own_stream
    with source.settled(), filling(None, device.index, stream) as (storage, _):
        address, item, (rows,), _ = elements(view)
        slots = Slots(address + at, item.size)
        region = storage.region
        with Workspace(device, stream, region) as work, naming_bad_rows(view):
            reader = RowReader(work, source.region, source.borrowed)
            offsets = new_block(work, region, 8 * (rows + 1))
            column = reader.measure(offsets, slots, rows, form)
            items = column.items
            values = new_block(work, region, items * form.item_bytes)
            move(work, column._replace(address=values), gather=True)
            # The rest of the host's work overlaps that kernel. The root has a span of its own,
            # since adding to the last one would wait to read its entry.
            region.open_span = None
            root = new_block(work, region, result.size)
            words = (offsets, rows + 1, rows + 1, values, items, *inner, items * math.prod(inner))
            staging.send(device, root, struct.pack(f"{len(words)}Q", *words), stream)
            flat = Nest(storage, result, root).root
            return flat.offsets, flat.values


def from_offsets(
    offsets: object,
    values: object,
    *,
    limit: int | None = None,
    device: object = None,
    stream: object = None,
) -> Nest:
    """A nest with a list of arrays, of which the ith is `values[offsets[i] : offsets[i + 1]]`.

    Both may be host or device arrays, and may be changed once this returns. Each row gets a block
    of its own, so kernels can grow it. The rows of 2-D `values` are lists of tuples.
    """
    if complaint := missing_in(offsets):
        raise DataError(f"offsets: {complaint}")
    with (
        filling(limit, device, stream) as (storage, handle),
        Workspace(storage.device, handle) as work,
    ):
        # These two keep their producers' memory until the workspace has waited.
        starts = _on_device(work, "offsets", offsets)
        items = _on_device(work, "values", values)
        type_ = model.Vector(_row_type(items))
        root = _write_rows(work, storage, type_, starts, items)
        _refuse_missing(work, starts, values)
    return Nest(storage, type_, root)


@contextmanager
def naming_bad_rows(view: ListView) -> Iterator[None]:
    """The kernels only see that a pointer is bad. The host's walk says which, and why."""
    try:
        yield
    except BadRow:
        view.to_host()
        raise PointerError(f"{view._cunest_place}: a row has a bad pointer or length") from None


@dataclass
class Flattened:
    offsets: Any
    values: Any


def _ragged_part(view: ListView, type_: model.Type, field: str | None) -> tuple[int, Row]:
    """The offset and type of the row in each item."""
    where, part, at = f"{view._cunest_place}.flatten", item_type(type_), 0
    if isinstance(type_, model.Bag):
        raise ArgumentError(f"{where}: the items of a bag have no order; use a list of rows")
    if field is not None:
        fields = {f.name: f for f in part.fields} if isinstance(part, model.Struct) else {}
        if field not in fields:
            raise ArgumentError(f"{where}: {type_name(part)} has no field {field!r}")
        part, at = fields[field].type, fields[field].offset
    if isinstance(part, model.Vector | model.Bag | model.String) and _numbers_in(item_of(part)):
        return at, part
    advice = "; name one of its fields" if isinstance(part, model.Struct) else ""
    raise ArgumentError(f"{where}: expected ragged rows of numbers, not {type_name(part)}{advice}")


def _numbers_in(item: model.Type) -> tuple[model.Scalar, tuple[int, ...]] | None:
    """The scalar and the shape of a number, or of nested tuples of numbers."""
    shape: tuple[int, ...] = ()
    while isinstance(item, model.FixedArray):
        shape = (*shape, item.length)
        item = item.item
    item = item.base if isinstance(item, model.Enum) else item
    return (item, shape) if isinstance(item, model.Scalar) else None


@functools.cache
def _flat_type(row: Row) -> tuple[model.Struct, tuple[int, ...]]:
    numbers = _numbers_in(item_of(row))
    assert numbers
    scalar, inner = numbers
    values = model.NdArray(scalar, 1 + len(inner)) if inner else model.Vector(scalar, as_array=True)
    fields = (model.Field("offsets", _OFFSETS, 0), model.Field("values", values, _OFFSETS.size))
    return model.Struct("Flattened", Flattened, fields, _OFFSETS.size + values.size, 8), inner


def _on_device(work: Workspace, name: str, given: object) -> DeviceArray:
    try:
        if array := device_array(given, work.device, work.stream):
            return array
        host = np.asarray(given)
    except (ClosedError, PointerError):
        raise
    except ValueError as error:
        raise DataError(f"{name}: {error}") from None
    if host.dtype.kind not in "biuf":
        raise DataError(f"{name}: expected an array of numbers, got {type(given).__name__}")
    dtype = host.dtype.newbyteorder("=")
    if name == "offsets" and dtype.kind in "iu" and dtype.itemsize < 4:
        dtype = np.dtype(np.int32)
    address = work.scratch(host.size * dtype.itemsize)
    staging.send_array(work.device, address, host, dtype, work.stream)
    return DeviceArray(
        address, host.shape, c_strides(host.shape, dtype.itemsize), dtype, False, None
    )


def _refuse_missing(work: Workspace, offsets: DeviceArray, values: Any) -> None:
    """Nulls before the first row and after the last do no harm."""
    if missing_in(values):
        first, end = staging.to_host(work.device, offsets, work.stream)[[0, -1]].tolist()
        if complaint := missing_in(values[first:end]):
            raise DataError(f"values: {complaint}")


def _row_type(values: DeviceArray) -> model.Vector:
    scalar = scalar_of(values.dtype)
    if scalar is None or values.ndim not in (1, 2) or 0 in values.shape[1:]:
        raise DataError(
            f"values: expected real numbers in 1 or 2 dimensions, "
            f"got {values.dtype} in the shape {values.shape}"
        )
    if values.ndim == 1:
        return model.Vector(scalar, as_array=True)
    return model.Vector(model.FixedArray(scalar, values.shape[1]))


def _write_rows(
    work: Workspace,
    storage: Storage,
    type_: model.Vector,
    offsets: DeviceArray,
    values: DeviceArray,
) -> int:
    """The address of the new root."""
    width = offsets.dtype.itemsize
    if offsets.ndim != 1 or not offsets.size or offsets.dtype.kind not in "iu" or width < 4:
        raise DataError(
            f"offsets: expected integers of 32 or 64 bits, one more than there are rows, "
            f"got {offsets.dtype} in the shape {offsets.shape}"
        )
    row, rows, items = type_.item, offsets.size - 1, values.shape[0]
    assert isinstance(row, model.Vector)
    region, form = storage.region, format_of(row)
    root, headers = new_block(work, region, type_.size), new_block(work, region, rows * row.size)
    staging.send(work.device, root, struct.pack("3Q", headers, rows, rows), work.stream)
    if not rows:
        return root
    work.device.zero(headers, rows * row.size, work.stream)
    wide = work.scratch(8 * (rows + 1))
    work.widen_offsets(wide, _packed(work, offsets), rows + 1, offsets.dtype, 0)
    try:
        column = _packed(work, values)
        RowWriter(work, region).write(Slots(headers, row.size), rows, form, wide, column, items)
    except BadRow as bad:
        pair = staging.read(work.device, wide + 8 * bad.row, 16, work.stream)
        start, end = struct.unpack("2q", pair)
        raise DataError(
            f"offsets[{bad.row}]: a row cannot run from {start} to {end} in {items} values"
        ) from None
    return root


def _packed(work: Workspace, array: DeviceArray) -> int:
    """The elements end to end and aligned. Neither protocol promises that, and a GPU needs it."""
    size = array.dtype.itemsize
    if array.contiguous and array.address % size == 0:
        return array.address
    address = work.scratch(array.nbytes)
    width = array.shape[1] if array.ndim == 2 else 1
    for k in range(width):
        source = Slots(array.address + k * array.strides[-1], array.strides[0])
        work.copy(Slots(address + k * size, width * size), source, array.shape[0], size)
    return address
