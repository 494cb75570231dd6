"""Deep copies of an idle nest's values into new Python objects."""

from __future__ import annotations

from typing import Any

from cunest._native import Reader
from cunest.schema.model import Struct, Type
from cunest.transfer import paths
from cunest.transfer.plan import plan_of


def unpack(
    reader: Reader,
    type: Type,
    address: int,
    name: str = "",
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
        raise paths.with_path(error, name, trail, None, type) from None
