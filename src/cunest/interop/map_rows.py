"""Maps as rows of entries. The host reads and makes their tables, and kernels move the entries."""

import numpy as np
from numpy.typing import NDArray

from cunest._native import Nest, entries_of, plain_tables
from cunest.errors import PointerError
from cunest.interop.rows import BadRow, RowFormat, RowWriter
from cunest.interop.workspace import Slots, Workspace
from cunest.schema.model import Map, Type
from cunest.transfer.plan import plan_of

_TABLE_WORDS = RowFormat(8, 8, 0, 0, 0)


def row_item(type: Map) -> Type:
    """What a column holds of each entry."""
    return type.key if type.value is None else type.item


def gather_entries(
    work: Workspace, nest: Nest, slots: Slots, count: int, type: Map
) -> tuple[NDArray[np.int64], Slots]:
    """The offsets of `count` maps of an idle nest, and their live entries in scratch memory."""
    with nest.settled() as reader:
        try:
            found = entries_of(reader, plan_of(type), work.read(slots, count, 8).view(np.int64))
        except PointerError:
            raise BadRow(0) from None
    offsets, addresses = (np.frombuffer(each, np.int64) for each in found)
    size, align = type.item.size, type.item.align
    entries = Slots(work.scratch(len(addresses) * size), size)
    work.gather(entries, Slots(0, align), work.sent(addresses // align), len(addresses), size)
    return offsets, entries


def write_tables(
    work: Workspace, writer: RowWriter, slots: Slots, bags: Slots, lengths: NDArray[np.int64]
) -> None:
    """Make zeroed slots the maps whose entries are in new `bags`."""
    count = len(lengths)
    addresses = work.read(bags, count, 8).view(np.int64)
    offsets, words = plain_tables(addresses, lengths.astype(np.int64))
    writer.write(slots, count, _TABLE_WORDS, work.sent(offsets), work.sent(words), len(words) // 8)
