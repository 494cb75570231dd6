"""Deep copies of an idle region's values into new Python objects."""

from __future__ import annotations

from typing import Any

from cunest.heap.region import Region
from cunest.schema.model import Struct, Type
from cunest.transfer import _native, paths
from cunest.transfer.mirror import Loans, SlabSource
from cunest.transfer.plan import plan_of


def download(region: Region, type: Type, address: int, borrowed: Loans) -> Any:
    """The value at `address`. Each pointer and length is checked before it is followed."""
    with SlabSource(region, borrowed) as reader:
        return unpack(reader, type, address)


def unpack(
    reader: _native.Reader,
    type: Type,
    address: int,
    name: str = "",
    owner: Struct | None = None,
    around: bytes = b"",
) -> Any:
    """The value whose path is `name`, in a struct `owner` that has the bytes `around`."""
    plan = plan_of(type, owner) if owner else plan_of(type)
    trail: list[Any] = []
    try:
        return _native.unpack(plan, reader, address, around, trail)
    except paths.PLACED_ERRORS as error:
        raise paths.with_path(error, name, trail, None, type) from None
