"""Binds pointers, references and spans to nests, views and device arrays."""

import math
import struct
from typing import Any

import numpy as np

from cunest._native import Arguments, Moves
from cunest.devices.arrays import Borrowed, DeviceArray, device_array, is_host_array
from cunest.devices.quick_arrays import reader_like
from cunest.errors import ArgumentError
from cunest.kernels.arguments import device_of, part_of
from cunest.nest import Nest
from cunest.schema import model
from cunest.schema.layout import difference
from cunest.schema.model import (
    BYTE,
    CHAR,
    FixedArray,
    NdArray,
    Opaque,
    Pointer,
    Scalar,
    Span,
    Struct,
    Type,
)
from cunest.schema.names import cpp_name, type_name
from cunest.schema.walk import array_form, children, is_plain, numbers_in
from cunest.views.access import address_of, describe, elements_of
from cunest.views.base import View
from cunest.views.column import ColumnView
from cunest.views.index import Elements
from cunest.views.lookups import remembered


class PointerBinder:
    """Gives the address for a `T*` or a `T&`."""

    def __init__(
        self, target: Type, const: bool, reference: bool = False, is_char: bool = False
    ) -> None:
        self._target, self._const, self._reference = target, const, reference
        self._is_char = is_char
        self._is_void = isinstance(target, Opaque) and not target.size
        self._numbers = numbers_in(target)
        # Through a pointer, a container or a tag among the items, the kernel can move data.
        self._moves = Moves.ITEMS if self._is_void or not is_plain(target) else Moves.NOTHING

    def __call__(self, value: Any, arguments: Arguments) -> bytes:
        return struct.pack("=Q", self.bind(value, arguments)[0])

    def bind(self, value: object, arguments: Arguments) -> tuple[int, int]:
        """The address, and how many `T` lie there."""
        if isinstance(value, Nest | View):
            return self._bind_nest(value, arguments)
        if value is None and not self._reference:
            return 0, 0
        if self._reference or not (self._is_void or self._numbers):
            raise refusal(value, f"a nest or view of {type_name(self._target)}")
        wanted = "a nest, view or device array"
        array = _device_array(value, arguments, self._const, wanted)
        plain = self._is_void or self._target == Scalar(array.dtype)
        _offer_quick_path(value, array, arguments, self._target.align, plain)
        if not array.contiguous:
            raise ArgumentError(
                f"is not contiguous (shape {array.shape}, strides {array.strides}); "
                "copy it, or take a cunest::span"
            )
        return self._fit(array.address, self._as_char(Scalar(array.dtype)), array.shape)

    def _bind_nest(self, value: Nest[Any] | View, arguments: Arguments) -> tuple[int, int]:
        if isinstance(value, ColumnView):
            raise ArgumentError("is a column, which is not contiguous; take a cunest::span")
        nest, given = describe(part := part_of(value))
        root_type = nest.type if isinstance(value, Nest) else None
        # A root that is a pointer stands for its target, unless the kernel wants the pointer.
        if isinstance(root_type, Pointer) and isinstance(self._target, Pointer):
            given = root_type
        is_root = root_type is given
        problem = difference(self._target, given)
        has_elements = not self._reference and _has_elements(given)
        if problem is None or (self._is_void and not has_elements):
            arguments.use(nest, Moves.ALL)
            if is_root:
                arguments.take_type(True)
                return nest.address, 1
            return remembered(part, address_of, arguments.stream), 1
        if not has_elements:
            raise _mismatch(value, given, self._target, problem)
        item = self._item(given)
        self._require_items(item, given, value)
        arguments.use(nest, self._moves)
        elements = remembered(part, elements_of, arguments.stream)
        if is_root and difference(self._target, item) is None:
            arguments.take_type(False)
        return self._fit(elements.address, item, elements.shape)

    def _item(self, given: Type) -> Type:
        """Text has no sign, so it is whichever kind of byte the kernel takes."""
        if isinstance(given, model.String) or getattr(given, "extent", None) == "c-string":
            return BYTE if self._target == BYTE else CHAR
        return self._as_char(children(given)[0])

    def _as_char(self, item: Type) -> Type:
        """Nor has a plain `char`, which is how C takes any bytes."""
        return CHAR if self._is_char and item == BYTE else item

    def _require_items(self, item: Type, given: Type, value: Nest[Any] | View) -> None:
        """Refuse the wrong type before anything waits for the nest."""
        problem = None if self._is_void else difference(self._target, item)
        wanted, got = self._numbers, numbers_in(item)
        is_struct = isinstance(array_form(item), Struct)
        if problem and (is_struct or not wanted or not got or wanted[0] != got[0]):
            # A parameter that is itself a container is compared with the whole.
            if _has_elements(self._target) and not _has_elements(item):
                problem = difference(self._target, given) or problem
            raise _mismatch(value, given, self._target, problem)

    def _fit(self, address: int, item: Type, shape: tuple[int, ...]) -> tuple[int, int]:
        """Rows of numbers stand in for a `float3` or a `float[3]`."""
        target, count = self._target, math.prod(shape)
        if self._is_void:
            return address, count * item.size
        if difference(target, item):
            wanted, got = self._numbers, numbers_in(item)
            assert wanted is not None
            if not got or got[0] != wanted[0]:
                raise ArgumentError(f"holds {type_name(item)}; expected {wanted[0]}")
            if wanted[1] not in (got[1] * math.prod(shape[i:]) for i in range(len(shape) + 1)):
                raise ArgumentError(
                    f"has the shape {shape}; expected rows of {wanted[1]} for {cpp_name(target)}"
                )
        if address % target.align:
            raise ArgumentError(f"is not aligned to {target.align} bytes, as {cpp_name(target)} is")
        return address, count * item.size // target.size


class SpanBinder:
    """Gives the bytes of a `cunest::span`."""

    def __init__(self, span: Span, const: bool) -> None:
        self._item, self._ndim, self._const = span.item, span.ndim, const
        self._moves = Moves.NOTHING if is_plain(span.item) else Moves.ITEMS
        self._pack = struct.Struct(f"={1 + span.ndim}Q{span.ndim}q").pack

    def __call__(self, value: object, arguments: Arguments) -> bytes:
        address, item, shape, strides = self._elements(value, arguments)
        if problem := difference(self._item, item):
            raise ArgumentError(f"holds {type_name(item)}: {problem}")
        if len(shape) != self._ndim:
            raise ArgumentError(f"has {len(shape)} dimension(s); expected {self._ndim}")
        if any(number % item.align for number in (address, *strides)):
            raise ArgumentError(f"is not aligned to {item.align} bytes, as {cpp_name(item)} is")
        return self._pack(address, *shape, *strides)

    def _elements(self, value: object, arguments: Arguments) -> Elements:
        if not isinstance(value, Nest | View):
            array = _device_array(value, arguments, self._const, "a device array or an array view")
            _offer_quick_path(value, array, arguments, self._item.align, any_shape=False)
            return Elements(array.address, Scalar(array.dtype), array.shape, array.strides)
        nest, given = describe(part := part_of(value))
        if not _has_elements(given):
            raise ArgumentError(f"is {_describe(value, given)}; expected a list or an array")
        arguments.use(nest, self._moves)
        return remembered(part, elements_of, arguments.stream)


def refusal(value: object, wanted: str) -> ArgumentError:
    """The error for a host value where device memory is expected."""
    if value is None:
        return ArgumentError(f"is None; expected {wanted}")
    kind = type(value).__name__
    if isinstance(value, np.ndarray) or (is_host_array(value) and not _is_cuda(value)):
        kind = "NumPy array" if isinstance(value, np.ndarray) else kind
        return ArgumentError(f"is a {kind} in host memory; pass cn.to_device(array)")
    advice = "" if _is_cuda(value) else "; cn.to_device(value) makes a nest"
    return ArgumentError(f"is of type {kind}; expected {wanted}{advice}")


def _is_cuda(value: object) -> bool:
    return hasattr(value, "__cuda_array_interface__")


def _device_array(value: object, arguments: Arguments, const: bool, wanted: str) -> DeviceArray:
    try:
        device, stream = device_of(arguments), arguments.stream
        if stream:  # this checks the handle, before the producer is given it
            device.is_capturing(stream)
        array = device_array(value.array if isinstance(value, Borrowed) else value, device, stream)
    except ArgumentError as error:
        raise ArgumentError(f"cannot be used: {error}") from error
    if array is None:
        raise refusal(value, wanted)
    if array.readonly and not const:
        raise ArgumentError("is a read-only array; make the kernel's type const, or pass a copy")
    if array.copied and not const:
        raise ArgumentError(
            "is handed over only as a copy, so the kernel's writes would be lost; "
            "make the kernel's type const, or pass cn.to_device(array)"
        )
    if array.producer is not None:
        arguments.hold_back(array.producer)
    arguments.kept.append(array)
    return array


def _offer_quick_path(
    value: object, array: DeviceArray, arguments: Arguments, align: int, any_shape: bool
) -> None:
    """The launcher takes the offer only if the binding succeeds."""
    if array.contiguous and (read := reader_like(value, max(align, 1), any_shape)):
        arguments.take_array(type(value), read, device_of(arguments))


def _has_elements(type: Type) -> bool:
    if isinstance(type, Pointer):
        return type.extent != "one"
    return isinstance(array_form(type), model.Vector | model.String | NdArray | FixedArray)


def _describe(value: Nest[Any] | View, type: Type) -> str:
    return f"a {'nest' if isinstance(value, Nest) else 'view'} of {type_name(type)}"


def _mismatch(value: Nest[Any] | View, given: Type, target: Type, problem: str) -> ArgumentError:
    message = f"is {_describe(value, given)}, which is not {cpp_name(target)} ({problem})"
    if type_name(given) == "list[Row]" and isinstance(target, model.Map) and target.value:
        message += (
            "; a dict of equally long lists is uploaded as a table, unless cn.to_device is given "
            "its type"
        )
    return ArgumentError(message)
