"""The one type model: how a value lies in device memory, and what it becomes in Python.

Annotations, debug information and Arrow schemas all turn into these classes. The containers'
layouts are those of `cunest/layouts.hpp` and `cunest/map_layout.hpp`.
"""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import numpy as np

POINTER_BYTES = 8


@dataclass(frozen=True)
class Scalar:
    """A number, a bool or a time, in native byte order."""

    dtype: np.dtype[Any]

    @property
    def size(self) -> int:
        return self.dtype.itemsize

    align = size


BYTE, CHAR = Scalar(np.dtype(np.uint8)), Scalar(np.dtype(np.int8))


@dataclass(frozen=True)
class Enum:
    """An enumeration that is stored as `base`.

    Unless its members' values are its numbers, `labels` pairs each number with its Python value.
    """

    name: str
    cls: type[enum.Enum]
    base: Scalar
    labels: tuple[tuple[int, Any], ...] = ()

    @property
    def size(self) -> int:
        return self.base.size

    align = size


@dataclass(frozen=True)
class FixedArray:
    """`item[length]`, a tuple in Python."""

    item: Type
    length: int

    @property
    def size(self) -> int:
        return self.item.size * self.length

    @property
    def align(self) -> int:
        return self.item.align


@dataclass(frozen=True)
class Tuple:
    """`cunest::tuple<items...>`, which lies in memory as a struct. The items are not all alike."""

    items: tuple[Type, ...]

    @property
    def fields(self) -> tuple[Field, ...]:
        fields, end = [], 0
        for number, item in enumerate(self.items):
            fields.append(Field(str(number), item, end + -end % item.align))
            end = fields[-1].offset + item.size
        return tuple(fields)

    @property
    def size(self) -> int:
        end = self.fields[-1].offset + self.items[-1].size
        return end + -end % self.align

    @property
    def align(self) -> int:
        return max(item.align for item in self.items)


@dataclass(frozen=True)
class Union:
    """`cunest::optional` or `cunest::variant`: a C union of `members`, and then a tag of one byte.

    The tag numbers the members from 0, or from 1 if it is `nullable`, when 0 is None.
    """

    members: tuple[Type, ...]
    nullable: bool = False

    @property
    def tag_offset(self) -> int:
        largest = max(member.size for member in self.members)
        return largest + -largest % self.align

    @property
    def size(self) -> int:
        return self.tag_offset + self.align

    @property
    def align(self) -> int:
        return max(member.align for member in self.members)


@dataclass(frozen=True)
class Vector:
    """`cunest::vector<item>`: a list in Python, or a 1-D array when `as_array`.

    With `as_class`, the list is a tuple or the array a `recarray`.
    """

    item: Type
    as_array: bool = False
    as_class: type | None = None
    size = 24
    align = POINTER_BYTES


@dataclass(frozen=True)
class String:
    """`cunest::string`: a `str`, or `bytes` when `binary`."""

    binary: bool = False
    size = 24
    align = POINTER_BYTES


@dataclass(frozen=True)
class Bag:
    """`cunest::bag<item>`: a list in any order."""

    item: Type
    size = POINTER_BYTES
    align = POINTER_BYTES


@dataclass(frozen=True)
class Row(Bag):
    """`cunest::rows<item>::row`: a bag's segments, in order. A 1-D array if it holds numbers."""


@dataclass(frozen=True)
class Rows(Vector):
    """`cunest::rows<T>`, which lies in memory as a vector of its rows."""

    item: Row


@dataclass(frozen=True)
class Entry(Tuple):
    """A map's key and value, or a set's key alone."""

    @property
    def align(self) -> int:
        return max(4, super().align)


@dataclass(frozen=True)
class Map:
    """`cunest::map<key, value>`, or with no `value` `cunest::set<key>`."""

    key: Type
    value: Type | None
    as_class: type = dict
    size = POINTER_BYTES
    align = POINTER_BYTES

    @property
    def item(self) -> Entry:
        return Entry((self.key,) if self.value is None else (self.key, self.value))


@dataclass(frozen=True)
class NdArray:
    """`cunest::ndarray<item, ndim>`: a C-contiguous array."""

    item: Scalar
    ndim: int
    align = POINTER_BYTES

    @property
    def size(self) -> int:
        return 16 + 8 * self.ndim


@dataclass(frozen=True)
class Span:
    """`cunest::span<item, ndim>`: a strided window on memory that it does not own."""

    item: Type
    ndim: int
    align = POINTER_BYTES

    @property
    def size(self) -> int:
        return 8 + 16 * self.ndim


@dataclass(frozen=True)
class Count:
    """An array's length as a sum of products: each term is a factor times sibling fields."""

    text: str
    terms: tuple[tuple[int, tuple[str, ...]], ...]


Extent: TypeAlias = Count | Literal["one", "block", "c-string"]
"""How much a pointer leads to: a counted array, one object, its whole block, or text to a NUL."""


@dataclass(frozen=True)
class Pointer:
    """`target*`. In `T**`, a count of the inner level names fields of the same struct."""

    target: Type
    extent: Extent = "one"
    nullable: bool = True
    size = POINTER_BYTES
    align = POINTER_BYTES


@dataclass(frozen=True)
class Opaque:
    """Bytes that cannot be copied, such as a C union. A copy that needs them is a `SchemaError`."""

    name: str
    size: int
    align: int
    reason: str


@dataclass(frozen=True)
class Field:
    """One member of a struct. `name` is the Python attribute.

    `column` is its name in tables and dicts, where that differs. A dict lacks an `omitted` field
    that is None.
    """

    name: str
    type: Type
    offset: int
    column: str | None = None
    omitted: bool = False

    @property
    def key(self) -> str:
        return self.name if self.column is None else self.column


@dataclass(eq=False)
class Struct:
    """A record class with a layout. It is filled in after creation, so types can form cycles.

    `reflected` marks a layout that came from the compiler: there a field that holds None is zero.
    """

    name: str
    cls: type[Any]
    fields: tuple[Field, ...] = field(default=(), repr=False)
    size: int = 0
    align: int = 1
    reflected: bool = False
    arguments: tuple[Type, ...] = field(default=(), repr=False)
    """The type arguments of a generic class."""
    dtype: np.dtype[Any] | None = field(default=None, repr=False)
    """The structured dtype that it was made from."""
    contains_itself: bool = False
    """Whether it would contain itself, if unions held it by value."""


Type: TypeAlias = (
    Scalar
    | Enum
    | FixedArray
    | Tuple
    | Union
    | Vector
    | String
    | Bag
    | Map
    | NdArray
    | Span
    | Pointer
    | Opaque
    | Struct
)
