"""Ragged lists from the two flat arrays that other libraries use: offsets and values."""

from typing import Any

import numpy as np

from cunest._native import Nest, header
from cunest.devices import copies
from cunest.devices.arrays import DeviceArray, c_strides, device_array
from cunest.errors import ClosedError, DataError, PointerError
from cunest.interop.rows import BadRow, RowWriter, format_of, new_block
from cunest.interop.workspace import Slots, Workspace
from cunest.schema import model
from cunest.schema.dtypes import scalar_of
from cunest.transfer.new_nest import filling
from cunest.transfer.numeric import missing_in


def from_offsets(offsets: object, values: object, *options: object) -> Nest:
    """See `cunest.from_offsets`. `options` are those of `filling`."""
    if complaint := missing_in(offsets):
        raise DataError(f"offsets: {complaint}")
    with filling(*options) as (nest, handle), Workspace(nest.device, handle) as work:
        # These two keep their producers' memory until the workspace has waited.
        starts = _on_device(work, "offsets", offsets)
        items = _on_device(work, "values", values)
        nest.type = model.Vector(_row_type(items))
        nest.address = _write_rows(work, nest, nest.type, starts, items)
        _refuse_missing(work, starts, values)
    return nest


def _on_device(work: Workspace, name: str, given: object) -> DeviceArray:
    try:
        if array := device_array(given, work.device, work.stream):
            return array
        host = np.asarray(given)
    except (ClosedError, PointerError):
        raise
    except ValueError as error:
        raise DataError(f"{name}: {error}") from None
    if host.dtype.kind not in "biufcmM":
        raise DataError(f"{name}: expected an array of numbers, got {type(given).__name__}")
    dtype = host.dtype.newbyteorder("=")
    if name == "offsets" and dtype.kind in "iu" and dtype.itemsize < 4:
        dtype = np.dtype(np.int32)
    address = work.scratch(host.size * dtype.itemsize)
    copies.send_array(work.device, address, host, dtype, work.stream)
    return DeviceArray(
        address, host.shape, c_strides(host.shape, dtype.itemsize), dtype, False, None
    )


def _refuse_missing(work: Workspace, offsets: DeviceArray, values: Any) -> None:
    """Nulls before the first row and after the last do no harm."""
    if missing_in(values):
        first, end = copies.to_host(work.device, offsets, work.stream)[[0, -1]].tolist()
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
    work: Workspace, nest: Nest, type_: model.Vector, offsets: DeviceArray, values: DeviceArray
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
    form = format_of(row)
    root, headers = new_block(work, nest, type_.size), new_block(work, nest, rows * row.size)
    work.device.send(root, header(headers, [rows], rows), work.stream)
    if not rows:
        return root
    work.device.zero(headers, rows * row.size, work.stream)
    wide = work.scratch(8 * (rows + 1))
    work.widen_offsets(wide, _packed(work, offsets), rows + 1, offsets.dtype, 0)
    try:
        column = _packed(work, values)
        RowWriter(work, nest).write(Slots(headers, row.size), rows, form, wide, column, items)
    except BadRow as bad:
        start, end = copies.read_words(work.device, wide + 8 * bad.row, 2, work.stream)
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
