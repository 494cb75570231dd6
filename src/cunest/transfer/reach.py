"""Which blocks a value leads to. Pointers that cannot be followed are passed over."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from cunest.heap.region import Region
from cunest.schema.model import Struct, Type
from cunest.schema.walk import is_flat
from cunest.transfer import _native
from cunest.transfer.mirror import Loans, SlabSource
from cunest.transfer.plan import plan_of


def unreached(
    region: Region, type: Type | None, address: int, borrowed: Loans
) -> list[tuple[int, int]]:
    """The address and size of each live block of an idle region that the root does not reach."""
    addresses, sizes = region.blocks()
    if type is not None:
        with SlabSource(region, borrowed) as reader:
            reached = _addresses(_native.reached(plan_of(type), reader, address, 1, False))
        lost = ~np.isin(addresses.astype(np.uint64), reached)
        addresses, sizes = addresses[lost], sizes[lost]
    return list(zip(addresses.tolist(), sizes.tolist(), strict=True))


def owned(
    reader: _native.Reader, type: Type, address: int, count: int, owner: Struct | None = None
) -> list[int]:
    """The blocks that the destructors of `count` values would free: those of their containers."""
    if is_flat(type):
        return []
    found = _native.reached(plan_of(type, owner), reader, address, count, True)
    addresses: list[int] = _addresses(found).tolist()
    return addresses


def _addresses(pairs: bytes) -> NDArray[np.uint64]:
    return np.frombuffer(pairs, np.uint64)[::2]
