"""Launches whose grid covers a container, as long as that is when the kernel runs."""

import functools

from cunest import _native
from cunest.compile.recipe import LIBRARY_DIR
from cunest.devices.code import build_file
from cunest.errors import ArgumentError
from cunest.schema.model import Bag, Map, NdArray, Vector
from cunest.schema.names import type_name
from cunest.views.access import Part, address_of, describe, place_of
from cunest.views.lookups import remembered
from cunest.views.view import ArrayView, ListView, read


def host_length(part: Part) -> int | None:
    """The length of what has no header on the device, such as a tuple or a row. Else None."""
    type = describe(part)[1]
    is_row = isinstance(part, ArrayView) and part._leading
    if isinstance(type, Vector | NdArray | Bag | Map) and not is_row:
        return None
    if not isinstance(items := part if is_row else read(place_of(part)), ListView):
        raise ArgumentError(
            f"forall covers a list, an array, a bag, a dict or a set, not {type_name(type)}"
        )
    return len(items)


def covering(shape: _native.Configured, part: Part, stream: int) -> _native.Configured:
    nest, type = describe(part)

    def locate() -> int:
        """At each launch, since what holds the container may have moved."""
        try:
            return remembered(part, address_of, stream)
        except ArgumentError as error:
            raise ArgumentError(f"forall's view {error}") from None

    kind = 2 if isinstance(type, Map) else int(isinstance(type, Bag))  # cunest/map_layout.hpp
    return shape.covering(nest, locate, kind, _sizer(nest.device))


@functools.cache
def _sizer(device: _native.Device) -> _native.Function | None:
    if not device.is_gpu:
        return None
    image = build_file(device, LIBRARY_DIR / "grid.cu").image
    return _native.Module(device, image).function("size_grid")
