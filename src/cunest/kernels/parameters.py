"""Turns a kernel's compiled signature into one binder for each parameter.

A binder checks an argument and gives its bytes. It raises `ArgumentError` with the
rest of a sentence that starts with the parameter's name.
"""

import math
import struct
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from cunest._native import Arguments
from cunest.errors import ArgumentError, DataError
from cunest.kernels.catalogue import Catalogue
from cunest.kernels.pointers import PointerBinder, SpanBinder
from cunest.nest import Nest
from cunest.schema import model
from cunest.schema.graph import Graph, bare
from cunest.schema.infer import infer
from cunest.schema.layout import difference
from cunest.schema.model import Count, Pointer, Scalar, Span, Struct, Type
from cunest.schema.names import cpp_name
from cunest.schema.records import adapter_of
from cunest.schema.walk import element, inline_kinds
from cunest.transfer.rows import field_in
from cunest.transfer.upload import pack_value
from cunest.views.base import View

Binder: TypeAlias = Callable[[Any, Arguments], bytes]

_Lengths: TypeAlias = dict[tuple[int, int], int]
"""How many items each value in a pointer field has, by its id and the size of an item."""


class Parameter(NamedTuple):
    name: str
    declaration: str
    bind: Binder
    size: int
    align: int
    dtype: np.dtype[Any] | None = None
    """Of a number, which the launcher binds itself if it can."""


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
        return Parameter(name, text, pointer, 8, 8)
    type = catalogue.type_at(graph, index)
    text = cpp_name(type, name).removeprefix("signed " if node.name == "char" else "")
    if isinstance(type, Scalar):
        return Parameter(name, text, _ValueBinder(type), type.size, type.align, type.dtype)
    bind: Binder
    if isinstance(type, Span):
        text, bind = text.replace("<", f"<{const}", 1), SpanBinder(type, node.const)
    elif not node.trivial or _owns_memory(type):
        bind = _refuse_copy
    else:
        bind = _ValueBinder(type)
    return Parameter(name, text, bind, type.size, type.align)


class _ValueBinder:
    """Gives the bytes of a scalar, an enum or a struct that is passed by value."""

    def __init__(self, type: Type) -> None:
        self._type = type
        self._members: dict[Type, PointerBinder | SpanBinder] = {}

    def __call__(self, value: object, arguments: Arguments) -> bytes:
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
                    return binder(held, arguments)
                address, lengths[id(held), _item_bytes(type)] = binder.bind(held, arguments)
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
        """Any record class with the same layout will do. A named tuple may go by position too."""
        wanted, cls = self._type, type(value)
        if not isinstance(wanted, Struct) or cls is wanted.cls or not adapter_of(cls):
            return wanted
        if isinstance(value, tuple):
            return wanted
        given = infer(value)
        if problem := difference(wanted, given):
            raise DataError(problem)
        return given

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
    if not isinstance(type, Struct) or Pointer not in inline_kinds(type):
        return
    given: dict[str, Any] = {f.name: field_in(value, f, at) for at, f in enumerate(type.fields)}
    for field in type.fields:
        for part, held, where in _items(field.type, given[field.name], f"{path}.{field.name}"):
            if isinstance(part, Pointer) and isinstance(count := part.extent, Count):
                wanted = sum(
                    factor * math.prod(int(given[name] or 0) for name in names)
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
    if not isinstance(type, model.FixedArray):
        yield type, value, path
    elif isinstance(value, tuple | list):
        for at, item in enumerate(value):
            yield from _items(type.item, item, f"{path}[{at}]")


def _item_bytes(type: Type) -> int:
    return type.target.size if isinstance(type, Pointer) else 0


def _owns_memory(type: Type) -> bool:
    owners = model.Vector, model.String, model.Bag, model.NdArray, model.Rows, model.Row, model.Map
    return not inline_kinds(type).isdisjoint(owners)


def _refuse_copy(value: object, arguments: Arguments) -> bytes:
    raise ArgumentError(
        "is passed by value, and its type is not trivially copyable; "
        "make the kernel take a reference, and pass a nest"
    )
