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
            found = entries_of(reader, plan_of(type), _words(work, slots, count))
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
    offsets, words = plain_tables(_words(work, bags, len(lengths)), lengths.astype(np.int64))
    sent = (work.sent(np.frombuffer(each, np.uint8)) for each in (offsets, words))
    writer.write(slots, len(lengths), _TABLE_WORDS, next(sent), next(sent), len(words) // 8)


def _words(work: Workspace, slots: Slots, count: int) -> NDArray[np.int64]:
    words, packed = np.empty(count, np.int64), work.scratch(8 * count)
    work.copy(Slots(packed, 8), slots, count, 8)
    work.device.receive(words, packed, work.stream)
    return words
