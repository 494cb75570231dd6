"""Turns a kernel's compiled signature into one binder for each parameter.

A binder checks an argument and gives what `struct` packs for it. It raises `ArgumentError` with the
rest of a sentence that starts with the parameter's name.
"""

from __future__ import annotations

import dataclasses
import math
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from cunest.errors import ArgumentError, DataError
from cunest.kernels.call import Call
from cunest.kernels.catalogue import Catalogue
from cunest.kernels.pointers import PointerBinder, SpanBinder
from cunest.nests.nest import Nest
from cunest.nests.view import View
from cunest.schema.annotations import type_of
from cunest.schema.graph import Graph, bare
from cunest.schema.layout import difference
from cunest.schema.model import (
    Bag,
    Count,
    FixedArray,
    NdArray,
    Pointer,
    Scalar,
    Span,
    String,
    Struct,
    Type,
    Vector,
)
from cunest.schema.names import cpp_name
from cunest.schema.walk import element
from cunest.transfer.numeric import integer_range
from cunest.transfer.upload import pack_value

Binder: TypeAlias = Callable[[Any, Call], object]

_Lengths: TypeAlias = dict[tuple[int, int], int]
"""How many items each value in a pointer field has, by its id and the size of an item."""

_CODES = {"int64": "q", "uint64": "Q"}


class Parameter(NamedTuple):
    name: str
    declaration: str
    bind: Binder
    code: str
    """Its format in the `struct` module."""
    align: int


def parameter(catalogue: Catalogue, graph: Graph, name: str, index: int) -> Parameter:
    node = graph[index]
    const = "const " * node.const
    if node.kind in ("pointer", "reference") and node.inner is not None:
        target, is_reference = catalogue.type_at(graph, node.inner), node.kind == "reference"
        text = const + cpp_name(Pointer(target), name)
        is_char = graph[node.inner].name == "char"
        if graph[bare(graph, index)].name == "char":
            text = text.replace("signed ", "", 1)
        if is_reference:
            text = "&".join(text.rsplit("*", 1))
        pointer = PointerBinder(target, node.const, is_reference, is_char)
        return Parameter(name, text, pointer, "Q", 8)
    type = catalogue.type_at(graph, index)
    text = cpp_name(type, name).removeprefix("signed " if node.name == "char" else "")
    if isinstance(type, Scalar):
        code = _CODES.get(type.dtype.name, type.dtype.char)
        return Parameter(name, text, ScalarBinder(type, code), code, type.align)
    bind: Binder
    if isinstance(type, Span):
        text, bind = text.replace("<", f"<{const}", 1), SpanBinder(type, node.const)
    elif not node.trivial or _owns_memory(type):
        bind = _refuse_copy
    else:
        bind = _ValueBinder(type)
    return Parameter(name, text, bind, f"{type.size}s", type.align)


def packer(parameters: list[Parameter], offsets: Sequence[int]) -> Callable[..., bytes]:
    """Packs what the binders gave: at `offsets` if they are known, else each at its alignment."""
    layout = "="
    for position, each in enumerate(parameters):
        end = struct.calcsize(layout)
        layout += "x" * (offsets[position] - end if offsets else -end % each.align) + each.code
    return struct.Struct(layout).pack


class ScalarBinder:
    """A number that `struct` can pack goes straight through. Others follow an upload's rules."""

    def __init__(self, type: Scalar, code: str) -> None:
        plain: object = bool
        low, high = 0.0, 1.0
        if type.dtype.kind == "f":
            plain, high = float, float(np.finfo(type.dtype).max)
            low = -high
        elif type.dtype.kind in "iu":
            plain, (low, high) = int, integer_range(type.dtype)
        self.ready = (plain, low, high, type.dtype.type)
        """What goes straight through: Python's type within two limits, and NumPy's exact type."""
        self._unpack = struct.Struct(f"={code}").unpack
        self._convert = _ValueBinder(type)

    def __call__(self, value: Any, call: Call) -> object:
        plain, low, high, exact = self.ready
        if (type(value) is plain and low <= value <= high) or type(value) is exact:
            return value
        return self._unpack(self._convert(value, call))[0]


class _ValueBinder:
    """Gives the bytes of a scalar, an enum or a struct that is passed by value."""

    def __init__(self, type: Type) -> None:
        self._type = type
        self._members: dict[Type, PointerBinder | SpanBinder] = {}

    def __call__(self, value: object, call: Call) -> bytes:
        if isinstance(value, Nest | View):
            raise ArgumentError(
                "is on the device, and this parameter is passed by value; "
                f"pass a host value, or take a {cpp_name(self._type)}&"
            )
        lengths: _Lengths = {}

        def member(held: object, type: Type) -> bytes:
            try:
                binder = self._member_binder(type)
                if isinstance(binder, SpanBinder):
                    return binder(held, call)
                address, lengths[id(held), _item_bytes(type)] = binder.bind(held, call)
                return struct.pack("=Q", address)
            except ArgumentError as error:
                raise DataError(f"this field {error}") from None

        try:
            packed = pack_value(value, self._layout_of(value), member)
            _check_counts(self._type, value, lengths, "")
        except DataError as error:
            raise ArgumentError(f"does not fit: {error}") from None
        return packed

    def _layout_of(self, value: object) -> Type:
        """Any dataclass with the same layout will do."""
        if isinstance(self._type, Struct) and dataclasses.is_dataclass(value):
            given = type_of(type(value))
            if type(value) is not self._type.cls:
                if problem := difference(self._type, given):
                    raise DataError(problem)
                return given
        return self._type

    def _member_binder(self, type: Type) -> PointerBinder | SpanBinder:
        if type not in self._members:
            if isinstance(type, Span):
                self._members[type] = SpanBinder(type, const=True)
            else:
                assert isinstance(type, Pointer)
                self._members[type] = PointerBinder(
                    type.target, const=True, is_char=type.extent == "c-string"
                )
        return self._members[type]


def _check_counts(type: Type, value: Any, lengths: _Lengths, path: str) -> None:
    """A count in a by-value struct must not run past the memory that its pointer was given."""
    for field in type.fields if isinstance(type, Struct) else ():
        whole = getattr(value, field.name, None)
        for part, held, where in _items(field.type, whole, f"{path}.{field.name}"):
            if isinstance(part, Pointer) and isinstance(count := part.extent, Count):
                wanted = sum(
                    factor * math.prod(int(getattr(value, name) or 0) for name in names)
                    for factor, names in count.terms
                )
                if not 0 <= wanted <= (length := lengths[id(held), _item_bytes(part)]):
                    raise DataError(f"{where}: has {length} items, but {count.text} is {wanted}")
            else:
                _check_counts(part, held, lengths, where)


def _items(type: Type, value: Any, path: str) -> Iterator[tuple[Type, object, str]]:
    """The structs and pointers that are given in a field, which may be an array of them."""
    if value is None or not isinstance(element(type), Struct | Pointer):
        return
    if not isinstance(type, FixedArray):
        yield type, value, path
    elif isinstance(value, tuple | list):
        for at, item in enumerate(value):
            yield from _items(type.item, item, f"{path}[{at}]")


def _item_bytes(type: Type) -> int:
    return type.target.size if isinstance(type, Pointer) else 0


def _owns_memory(type: Type) -> bool:
    if isinstance(type := element(type), Struct):
        return any(_owns_memory(field.type) for field in type.fields)
    return isinstance(type, Vector | String | Bag | NdArray)


def _refuse_copy(value: object, call: Call) -> object:
    raise ArgumentError(
        "is passed by value, and its type is not trivially copyable; "
        "make the kernel take a reference, and pass a nest"
    )
