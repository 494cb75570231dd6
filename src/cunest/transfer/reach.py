"""Which blocks a value leads to. Pointers that cannot be followed are passed over."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from cunest._native import Nest, Reach, Reader
from cunest.devices.code import provide_service
from cunest.schema.model import Struct, Type
from cunest.schema.walk import is_flat
from cunest.transfer.plan import plan_of


def unreached(nest: Nest) -> list[list[int]]:
    """The address and size of each live block that the root does not reach."""
    provide_service(nest.device)
    with nest.settled() as reader:
        blocks = extents_in(nest.blocks())
        if nest.type is not None:
            reached = extents_in(reader.trace(plan_of(nest.type), nest.address, 1, Reach.ALL)[0])
            blocks = blocks[~np.isin(blocks[:, 0], reached[:, 0])]
    return list(blocks.tolist())


def owned(
    reader: Reader, type: Type, address: int, count: int, owner: Struct | None = None
) -> list[int]:
    """The blocks that the destructors of `count` values would free: those of their containers."""
    if is_flat(type):
        return []
    found = reader.trace(plan_of(type, owner), address, count, Reach.OWNED)[0]
    return list(extents_in(found)[:, 0].tolist())


def extents_in(pairs: bytes) -> NDArray[np.uint64]:
    return np.frombuffer(pairs, np.uint64).reshape(-1, 2)
