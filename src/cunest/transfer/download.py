"""What is read from an idle nest: deep copies of its values, and the blocks that they lead to."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cunest._native import Nest, Reach, Reader
from cunest.devices.code import provide_service
from cunest.errors import PointerError
from cunest.schema.model import Struct, Type
from cunest.schema.walk import is_flat
from cunest.transfer import paths
from cunest.transfer.plan import plan_of


def unpack(
    reader: Reader,
    type: Type,
    address: int,
    name: object = "",
    owner: Struct | None = None,
    around: bytes = b"",
) -> Any:
    """The value whose path is `name`, in a struct `owner` that has the bytes `around`.

    Each pointer and length is checked before it is followed.
    """
    plan = plan_of(type, owner) if owner else plan_of(type)
    trail: list[Any] = []
    try:
        return reader.unpack(plan, address, around, trail)
    except paths.PLACED_ERRORS as error:
        raise paths.with_path(error, str(name), trail, None, type) from None


def unreached(nest: Nest) -> list[list[int]]:
    """The address and size of each live block that the root does not reach."""
    provide_service(nest.device)
    with nest.settled() as reader:
        blocks = extents_in(nest.blocks())
        if nest.type is not None:
            try:
                found = reader.trace(plan_of(nest.type), nest.address, 1, Reach.ALL)
            except PointerError:
                # It is a bad tag. A download meets it too, and knows the path to it.
                unpack(reader, nest.type, nest.address)
                raise
            reached = extents_in(found[0])
            blocks = blocks[~np.isin(blocks[:, 0], reached[:, 0])]
    return list(blocks.tolist())


def owned(
    reader: Reader, type: Type, address: int, count: int, owner: Struct | None = None
) -> list[list[int]]:
    """The blocks that the destructors of `count` values would free: those of their containers."""
    if is_flat(type):
        return []
    found = reader.trace(plan_of(type, owner), address, count, Reach.OWNED)[0]
    return list(extents_in(found).tolist())


def extents_in(pairs: bytes) -> NDArray[np.uint64]:
    return np.frombuffer(pairs, np.uint64).reshape(-1, 2)
