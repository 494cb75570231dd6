"""Opening a nest, and giving it its root."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from cunest._native import GRANULE, Nest, Writer
from cunest.devices.arrays import as_integer
from cunest.devices.select import get_device
from cunest.devices.streams import handle_of
from cunest.errors import ArgumentError


@contextmanager
def filling(limit: object, device: object, stream: object) -> Iterator[tuple[Nest, int]]:
    """A new nest and the handle of the stream to fill it in. It is closed if that fails."""
    target, handle = get_device(device), handle_of(stream)
    target.check_stream(handle)
    nest = Nest(target, None if limit is None else whole_number("limit", limit))
    try:
        with nest.queued(handle):
            yield nest, handle
    except BaseException:
        nest.close()
        raise


def place(nest: Nest, sizes: Sequence[int], stream: int, align: int = GRANULE) -> list[int]:
    """The addresses of new blocks, whose contents are to be written in `stream` afterwards."""
    with Writer(nest, stream) as writer:
        return writer.place(sizes, align)


def whole_number(name: str, value: object) -> int:
    if isinstance(value, bool) or (number := as_integer(value)) is None or number < 0:
        raise ArgumentError(f"{name}: expected a whole number, 0 or more, got {value!r:.80}")
    return min(number, 2**64 - 1)  # the core's largest, and more than a device has
