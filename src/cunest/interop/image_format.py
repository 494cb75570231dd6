"""The bytes of a pickled image, as docs/image-format.md describes them."""

import struct
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cunest.errors import DataError

MAGIC = b"CUNESTIM"
VERSION = 1
GRANULE = 16
LARGEST_ALIGN_BITS = 16

_FRONT = struct.Struct("<8sII")
_SIZES = struct.Struct("<6Q")
_HEADER_BYTES = _FRONT.size + _SIZES.size
_ALIGN_SHIFT = 56
_WORD = np.dtype("<u8")

Integers = NDArray[np.int64]


@dataclass(frozen=True)
class Image:
    """An image's sections. The pointer at each of `positions` leads into that of `targets`."""

    types: bytes
    sizes: Integers
    align_bits: Integers
    positions: Integers
    targets: Integers
    root_block: int
    root_offset: int


def starts_of(sizes: Integers) -> Integers:
    """Where each block starts in the data section, and then where the section ends."""
    rooms = np.maximum(GRANULE, sizes + -sizes % GRANULE)
    return np.concatenate([np.zeros(1, np.int64), np.cumsum(rooms)])


def words_in(data: NDArray[np.uint8]) -> NDArray[np.int64]:
    """The 64-bit word at each byte of `data`, since a packed struct's pointers are not aligned."""
    return np.ndarray((max(0, len(data) - 7),), "<i8", data, 0, (1,))


def damaged(reason: str) -> DataError:
    return DataError(f"the pickled nest cannot be loaded: {reason}")


def begin(image: Image) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """A buffer with all but the checksum and the data, and its zeroed data section."""
    counts = (len(image.types), len(image.sizes), len(image.positions))
    data_bytes = int(starts_of(image.sizes)[-1])
    types_at, blocks_at, links_at, data_at = _sections(*counts)
    buffer = np.zeros(data_at + data_bytes, np.uint8)
    _SIZES.pack_into(
        buffer.data, _FRONT.size, *counts, data_bytes, image.root_block, image.root_offset
    )
    buffer.data[types_at : types_at + len(image.types)] = image.types
    _table(buffer, blocks_at, len(image.sizes))[:] = image.sizes | image.align_bits << _ALIGN_SHIFT
    links = _table(buffer, links_at, 2 * len(image.positions))
    links[0::2], links[1::2] = image.positions, image.targets
    return buffer, buffer[data_at:]


def seal(buffer: NDArray[np.uint8]) -> None:
    _FRONT.pack_into(buffer.data, 0, MAGIC, VERSION, zlib.crc32(buffer.data[_FRONT.size :]))


def parse(source: Any) -> tuple[Image, NDArray[np.uint8]]:
    """The sections and the data. Every block and pointer is checked to lie where it can."""
    try:
        buffer = np.frombuffer(source, np.uint8)
    except (BufferError, TypeError, ValueError):
        raise damaged(f"expected contiguous bytes, got {type(source).__name__}") from None
    if len(buffer) < _HEADER_BYTES:
        raise damaged(f"it is truncated to {len(buffer)} bytes")
    magic, version, checksum = _FRONT.unpack_from(buffer.data)
    if magic != MAGIC:
        raise damaged("it does not start like a cunest image")
    if version != VERSION:
        raise damaged(f"it has format version {version}, and this cunest reads version {VERSION}")
    type_bytes, blocks, links, data_bytes, *root = _SIZES.unpack_from(buffer.data, _FRONT.size)
    types_at, blocks_at, links_at, data_at = _sections(type_bytes, blocks, links)
    if len(buffer) != data_at + data_bytes:
        state = "truncated or damaged" if len(buffer) < data_at + data_bytes else "damaged"
        raise damaged(f"it is {state}: it has {len(buffer):,} bytes of {data_at + data_bytes:,}")
    if zlib.crc32(buffer.data[_FRONT.size :]) != checksum:
        raise damaged("it is damaged: its checksum does not match")

    table, pairs = _table(buffer, blocks_at, blocks), _table(buffer, links_at, 2 * links)
    image = Image(
        buffer[types_at : types_at + type_bytes].tobytes(),
        (table & np.uint64((1 << _ALIGN_SHIFT) - 1)).astype(np.int64),
        (table >> np.uint64(_ALIGN_SHIFT)).astype(np.int64),
        pairs[0::2].astype(np.int64),
        pairs[1::2].astype(np.int64),
        *root,
    )
    _check_blocks(image, data_bytes)
    _check_links(image, buffer[data_at:])
    return image, buffer[data_at:]


def _sections(type_bytes: int, blocks: int, links: int) -> tuple[int, int, int, int]:
    blocks_at = _HEADER_BYTES + type_bytes + -type_bytes % GRANULE
    links_at = blocks_at + 8 * (blocks + blocks % 2)
    return _HEADER_BYTES, blocks_at, links_at, links_at + 16 * links


def _table(buffer: NDArray[np.uint8], at: int, words: int) -> NDArray[np.uint64]:
    return buffer[at : at + 8 * words].view(_WORD)


def _check_blocks(image: Image, data_bytes: int) -> None:
    sizes, bits = image.sizes, image.align_bits
    if image.root_block >= len(sizes) or image.root_offset > sizes[image.root_block]:
        raise damaged("its root is outside its blocks")
    # The sum in floating point comes first, because it cannot wrap.
    if sizes.sum(dtype=np.float64) > data_bytes or starts_of(sizes)[-1] != data_bytes:
        raise damaged("its blocks do not add up to its data")
    if (1 << int(bits.min())) < GRANULE or bits.max() > LARGEST_ALIGN_BITS:
        raise damaged("a block has an impossible alignment")


def _check_links(image: Image, data: NDArray[np.uint8]) -> None:
    positions, targets = image.positions, image.targets
    if not len(positions):
        return
    if positions.min() < 0 or positions.max() > len(data) - 8 or (np.diff(positions) < 8).any():
        raise damaged("a pointer lies outside its data, or over another")
    if targets.min() < 0 or targets.max() >= len(image.sizes):
        raise damaged("a pointer leads to no block")
    offsets = words_in(data)[positions]
    if ((offsets < 0) | (offsets > image.sizes[targets])).any():
        raise damaged("a pointer leads outside its block")
