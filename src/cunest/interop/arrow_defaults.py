"""Fills a field that the Arrow data lacks.

The default is packed once, as any value is, and kernels then give each row a deep copy of that.
"""

from contextlib import closing

import numpy as np

from cunest._native import Nest, Writer
from cunest.errors import DataError, SchemaError
from cunest.interop.map_rows import gather_entries, write_tables
from cunest.interop.rows import RowReader, RowWriter, format_of, item_of
from cunest.interop.workspace import Slots, Workspace
from cunest.schema import model
from cunest.schema.annotations import MAX_NESTING
from cunest.schema.names import type_name
from cunest.schema.walk import is_flat, never_zero
from cunest.transfer.rows import default_of, is_zero
from cunest.transfer.upload import Upload


def fill_default(
    work: Workspace,
    writer: RowWriter,
    slots: Slots,
    rows: int,
    struct: model.Struct,
    field: model.Field,
    where: str,
) -> None:
    """The slots are zeroed."""
    if (default := default_of(struct, field)) is None:
        raise DataError(f"{where}: the Arrow data has no such column, and the field no default")
    if part := never_zero(field.type):
        raise SchemaError(f"{where}: {part.name} cannot be copied: {part.reason}")
    if is_zero(struct, field, value := default()):
        return
    with closing(Nest(work.device)) as nest, work.scope():
        try:
            with Writer(nest, work.stream) as packer:
                upload = Upload(nest, packer, work.stream, lambda: f"the default of {where}")
                address, _ = upload.root(value, field.type)
            copier = _Copier(work, RowReader(work, nest), writer, where)
            copier.copy(slots, Slots(address, 0), rows, field.type, 0)
        finally:
            work.device.synchronize(work.stream)


class _Copier:
    """Deep copies from the slots of one nest to zeroed slots of another."""

    def __init__(self, work: Workspace, reader: RowReader, writer: RowWriter, where: str) -> None:
        self._work, self._reader, self._writer, self._where = work, reader, writer, where

    def copy(self, to: Slots, source: Slots, count: int, type_: model.Type, depth: int) -> None:
        work = self._work
        if is_flat(type_) or not count:
            return work.copy(to, source, count, type_.size)
        if depth > MAX_NESTING:
            raise DataError(f"{self._where}: the default holds itself, or nests too deep")
        with work.scope():
            match type_:
                case model.Struct() | model.Tuple():
                    for field in type_.fields:
                        at = field.offset
                        self.copy(to.shifted(at), source.shifted(at), count, field.type, depth)
                case model.FixedArray(item):
                    for at in range(0, type_.size, item.size):
                        self.copy(to.shifted(at), source.shifted(at), count, item, depth)
                case model.Union():
                    self._unions(to, source, count, type_, depth)
                case (
                    model.Vector()
                    | model.Bag()
                    | model.String()
                    | model.NdArray()
                    | model.Pointer(extent="one")
                ):
                    rows = self._reader.gather(source, count, form := format_of(type_))
                    copies = self._copies(rows.address, rows.items, item_of(type_), depth + 1)
                    if isinstance(type_, model.NdArray):
                        work.copy(to.shifted(8), source.shifted(8), count, 8 * type_.ndim)
                    self._writer.write(to, count, form, rows.offsets, copies, rows.items)
                case model.Map():
                    starts, entries = gather_entries(work, self._reader.nest, source, count, type_)
                    total, bags = int(starts[-1]), Slots(work.zeros(8 * count), 8)
                    copies = self._copies(entries.base, total, type_.item, depth + 1)
                    form = format_of(model.Bag(type_.item))
                    self._writer.write(bags, count, form, work.sent(starts), copies, total)
                    write_tables(work, self._writer, to, bags, np.diff(starts))
                case _ if work.read(source, count, type_.size).any():
                    raise SchemaError(
                        f"{self._where}: a default with a {type_name(type_)} cannot fill a column"
                    )

    def _copies(self, items: int, count: int, item: model.Type, depth: int) -> int:
        """Of items that lie end to end."""
        if is_flat(item):
            return items
        copies = self._work.zeros(count * item.size)
        self.copy(Slots(copies, item.size), Slots(items, item.size), count, item, depth)
        return copies

    def _unions(self, to: Slots, source: Slots, count: int, union: model.Union, depth: int) -> None:
        work = self._work
        tags = work.read(source.shifted(union.tag_offset), count, 1)
        work.copy(to.shifted(union.tag_offset), source.shifted(union.tag_offset), count, 1)
        for tag, member in enumerate(union.members, union.nullable):
            if (rows := np.flatnonzero(tags == tag)).size:
                size = member.size
                numbers, items = work.sent(rows), work.scratch(rows.size * size)
                work.gather(Slots(items, size), source, numbers, rows.size, size)
                copies = self._copies(items, rows.size, member, depth)
                work.scatter(to, numbers, Slots(copies, size), rows.size, size)
