"""The per-element loops, from native/transfer. Addresses are integers."""

from collections.abc import Sequence
from typing import Any

from cunest.transfer.mirror import SlabSource
from cunest.transfer.plan import Step
from cunest.transfer.spans import SpanWriter

class Plan:
    def __init__(self, steps: list[Step], foreign: type, plain_attributes: bool, /) -> None: ...

class Reader:
    """Reads an idle nest through a mirror, so it does not see later changes."""

    def __init__(self, source: SlabSource, base: int, owner: int, /) -> None: ...
    def read(self, address: int, size: int, /) -> bytes:
        """Bytes at an address that is known to be good."""

    def runs(self, plan: Plan, address: int, owner: bytes, /) -> list[tuple[int, int]]:
        """The checked (address, count) of the items of the container or pointer at `address`.

        A bag has one run for each segment, and anything else has one.
        """

    def gather(self, target: Any, pieces: Any, /) -> None:
        """Copy into `target` each of `pieces`, which are triples of u64: address, size, offset."""

def pack_root(
    plan: Plan, value: object, spans: SpanWriter, fitter: object, trail: list[Any], /
) -> tuple[int, bytes]: ...
def pack_inline(
    plan: Plan,
    value: object,
    spans: SpanWriter | None,
    fitter: object,
    trail: list[Any],
    address: int,
    owner: bytes,
    /,
) -> bytes: ...
def pack_items(
    plan: Plan, value: object, spans: SpanWriter, fitter: object, trail: list[Any], address: int, /
) -> None: ...
def unpack(plan: Plan, reader: Reader, address: int, owner: bytes, trail: list[Any], /) -> Any: ...
def reached(plan: Plan, reader: Reader, address: int, count: int, owned: bool, /) -> bytes:
    """Pairs of u64, the address and size of each block that `count` values lead to."""

def outline(plan: Plan, reader: Reader, address: int, /) -> tuple[bytes, bytes, bytes]:
    """The blocks, links and loans of native/transfer/trace.hpp. A bad pointer is an error."""

def place(spans: SpanWriter, sizes: Sequence[int], align: int, /) -> list[int]: ...
def write_entries(
    host: int, first: int, slabs: int, kind: int, count: int, nbytes: int, owner: int, /
) -> None: ...
def copy(target: Any, source: Any, /) -> None:
    """Copy one contiguous buffer to the start of another, on several threads if it is long."""
