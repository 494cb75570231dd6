"""One relocatable image of what a nest's root reaches, and the nest that it makes again."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cunest._native import Nest, Reach, Reader
from cunest.errors import ArgumentError, PointerError, SchemaError
from cunest.interop import image_format, image_types
from cunest.interop.image_format import GRANULE, Image, Integers, starts_of, words_in
from cunest.schema.model import Type
from cunest.schema.walk import reachable
from cunest.transfer.download import unpack
from cunest.transfer.new_nest import filling, place
from cunest.transfer.plan import plan_of

_PIECE_BYTES = 8 << 20


def dump(nest: Nest) -> tuple[NDArray[np.uint8], tuple[type, ...]]:
    """The image, and the user's classes that it refers to by number."""
    type, root = nest.type, nest.address
    if type is None:
        raise ArgumentError("a module's heap has no root, so it cannot be pickled")
    types, classes = image_types.encode(type)
    with nest.settled() as reader:
        try:
            outline = reader.trace(plan_of(type), root, 1, Reach.IMAGE)
        except (PointerError, SchemaError):
            # A download meets the same fault, and knows the path to it.
            unpack(reader, type, root)
            raise
        buffer = _write(reader, types, type, root, *outline)
    image_format.seal(buffer)
    return buffer, classes


def load(source: Any, classes: Sequence[type]) -> Nest:
    """A new nest on the current device. `source` is only read."""
    image, data = image_format.parse(source)
    type = image_types.decode(image.types, classes)
    room = image.sizes[image.root_block] - image.root_offset
    if type.size > room or image.root_offset % type.align:
        raise image_format.damaged("its root does not fit in its block")
    with filling(None, None, None) as (nest, stream):
        addresses = _place(nest, image, stream)
        _send(nest, image, data, addresses, stream)
    nest.type, nest.address = type, int(addresses[image.root_block]) + image.root_offset
    return nest


def _write(
    reader: Reader, types: bytes, type: Type, root: int, *outline: bytes
) -> NDArray[np.uint8]:
    """Each use of a borrowed array becomes a block of its own, after the nest's."""
    blocks, links, loans, patches = (
        np.frombuffer(table, np.int64).reshape(-1, width)
        for table, width in zip(outline, (2, 2, 5, 2), strict=True)
    )
    held, held_sizes = blocks[np.argsort(blocks[:, 0])].T
    loan_from, loan_to, loan_sizes, capacity_at, capacity = loans.T
    addresses, sizes = np.concatenate([held, loan_to]), np.concatenate([held_sizes, loan_sizes])
    starts = starts_of(sizes)[:-1]

    def block_of(address: Any) -> Any:
        return np.searchsorted(held, address, "right") - 1

    def position_of(address: Integers) -> Integers:
        block = block_of(address)
        return np.asarray(starts[block] + address - held[block])

    # An empty borrowed container becomes a null one, as it has no capacity to show that it owns.
    kept = (capacity_at == 0) | (capacity > 0)
    linked = block_of(links[:, 1])
    targets = np.concatenate([linked, len(held) + np.flatnonzero(kept)])
    positions = position_of(np.concatenate([links[:, 0], loan_from[kept]]))
    positions, first = np.unique(positions, return_index=True)
    root_block = int(block_of(root))
    image = Image(
        types,
        sizes,
        _align_bits(addresses, type),
        positions,
        targets[first],
        root_block,
        root - int(held[root_block]),
    )
    buffer, data = image_format.begin(image)
    reader.gather(data, np.stack([addresses, sizes, starts], axis=1))
    words = words_in(data)
    words[position_of(links[:, 0])] = links[:, 1] - held[linked]
    words[position_of(loan_from)] = 0
    words[position_of(patches[:, 0])] = patches[:, 1]
    words[position_of(capacity_at[capacity_at != 0])] = capacity[capacity_at != 0]
    return buffer


def _align_bits(addresses: Integers, type: Type) -> Integers:
    """A block keeps as much of its alignment as any of the types could need."""
    needed = max(GRANULE, *(each.align for each in reachable(type)))
    kept = np.clip(addresses & -addresses, GRANULE, needed)
    return np.asarray(np.log2(kept), np.int64)


def _place(nest: Nest, image: Image, stream: int) -> Integers:
    addresses = np.empty(len(image.sizes), np.int64)
    for bits in np.flatnonzero(np.bincount(image.align_bits)).tolist():
        chosen = image.align_bits == bits
        addresses[chosen] = place(nest, image.sizes[chosen].tolist(), stream, 1 << bits)
    return addresses


def _send(
    nest: Nest, image: Image, data: NDArray[np.uint8], addresses: Integers, stream: int
) -> None:
    """Packed blocks lie as they do in the image, so a whole span goes in one copy."""
    positions, starts = image.positions, starts_of(image.sizes)
    pointers = addresses[image.targets] + words_in(data)[positions]
    shifts = addresses - starts[:-1]
    breaks = [0, *(np.flatnonzero(np.diff(shifts)) + 1).tolist(), len(shifts)]
    for first, last in itertools.pairwise(breaks):
        shift, run_end = int(shifts[first]), int(starts[last])
        for start in range(int(starts[first]), run_end, _PIECE_BYTES):
            end = min(start + _PIECE_BYTES, run_end)
            piece = data[start:end]
            low, high = np.searchsorted(positions, [start - 7, end])
            if low < high:
                # With a margin, a pointer that the piece's edge cuts is patched whole.
                margin = min(start, 7)
                patched = data[start - margin : end + 7].copy()
                words_in(patched)[positions[low:high] - (start - margin)] = pointers[low:high]
                piece = patched[margin : margin + end - start]
            nest.device.send(start + shift, piece, stream)
