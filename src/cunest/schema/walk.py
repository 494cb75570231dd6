"""Questions about a type and the types under it. All of them are safe on cyclic types."""

from collections.abc import Iterator
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from cunest.schema import model
from cunest.schema.cycles import closure
from cunest.schema.model import Enum, FixedArray, Pointer, Scalar, Struct, Tuple, Type, Union

_NEVER_ZERO = ("reference", "virtual table")

_inline_kinds: WeakKeyDictionary[Struct, frozenset[object]] = WeakKeyDictionary()


def children(type: Type) -> tuple[Type, ...]:
    """The types that `type` holds or points to."""
    if isinstance(type, Struct):
        return tuple(field.type for field in type.fields)
    if isinstance(type, Pointer):
        return (type.target,)
    if isinstance(type, Tuple | Union):
        return type.items if isinstance(type, Tuple) else type.members
    if isinstance(type, model.Map):
        return type.item.items
    if isinstance(type, FixedArray | model.Vector | model.Bag | model.NdArray | model.Span):
        return (type.item,)
    return ()


def reachable(*roots: Type) -> Iterator[Type]:
    """Each of `roots` and every type under them, once, in an order that depends on nothing else."""
    return closure(roots, children)


def held_by(root: Type) -> set[Type]:
    """`root`, and the types that it holds in its own bytes or in its containers."""
    return set(closure([root], lambda type: () if isinstance(type, Pointer) else children(type)))


def inline_parts(root: Type) -> set[Type]:
    """`root`, and the types that it holds in its own bytes."""
    inline = Struct | FixedArray | Tuple | Union
    return set(closure([root], lambda type: children(type) if isinstance(type, inline) else ()))


def element(type: Type) -> Type:
    """`type` without its fixed array dimensions."""
    while isinstance(type, FixedArray):
        type = type.item
    return type


def item_type(type: Any) -> Type:
    """The type of a container's items, or of a pointer's target."""
    item: Type = type.target if isinstance(type, Pointer) else type.item
    return item


def pointee(type: Type) -> Type:
    """What a pointer leads to. Any other type is itself."""
    return type.target if isinstance(type, Pointer) else type


def is_array_pointer(type: Type) -> bool:
    """Whether it is a pointer to several items, other than a C string."""
    return isinstance(type, Pointer) and type.extent not in ("one", "c-string")


def stored_dtype(type: Scalar | Enum) -> np.dtype[Any]:
    return type.base.dtype if isinstance(type, Enum) else type.dtype


def fields_by_name(record: Struct | Tuple) -> dict[str, model.Field]:
    """By their attributes and by their columns. An attribute wins, and then the first column."""
    return {f.key: f for f in reversed(record.fields)} | {f.name: f for f in record.fields}


def array_form(type: Type) -> Type:
    """A named tuple whose fields are alike lies as `T[N]` does, and stands for it."""
    if isinstance(type, Struct) and issubclass(type.cls, tuple) and len({*children(type)}) == 1:
        return FixedArray(type.fields[0].type, len(type.fields))
    return type


def is_flat(type: Type) -> bool:
    """Whether a value is all in its own bytes, so that nothing else is reached through it."""
    return inline_kinds(type) <= {Scalar, Enum, Union}


def is_plain(type: Type) -> bool:
    """Whether a value is flat and has no tag, so that each of its parts has a fixed place."""
    return inline_kinds(type) <= {Scalar, Enum}


def takes_none(type: Type) -> bool:
    """Whether None is a value of the type, which is then zero bytes."""
    if isinstance(type, Union):
        return type.nullable or takes_none(type.members[0])
    return isinstance(type, Pointer) and type.nullable


def numbers_in(type: Type) -> tuple[np.dtype[Any], int] | None:
    """The dtype and count of a type that is only numbers of one kind, with no padding."""
    dtypes, count, waiting = set(), 0, [(type, 1)]
    while waiting:
        part, times = waiting.pop()
        if isinstance(part, FixedArray):
            waiting.append((part.item, times * part.length))
        elif isinstance(part, Struct | Tuple):
            waiting += [(field.type, times) for field in part.fields]
        elif isinstance(part, Scalar) and part.dtype.kind == "c":
            waiting.append((Scalar(np.dtype(f"f{part.size // 2}")), 2 * times))
        elif isinstance(part, Scalar) and part.dtype.kind in "mM":
            waiting.append((Scalar(np.dtype(np.int64)), times))
        elif isinstance(part, Scalar | Enum):
            dtypes.add(stored_dtype(part))
            count += times
    if len(dtypes) == 1 and (dtype := dtypes.pop()).itemsize * count == type.size:
        return dtype, count
    return None


def never_zero(type: Type) -> model.Opaque | None:
    """A part of `type` for which zero bytes are no value, so that None cannot stand for them."""
    parts = (each for each in inline_kinds(type) if isinstance(each, model.Opaque))
    return min((p for p in parts if p.name in _NEVER_ZERO), key=lambda p: p.name, default=None)


def inline_kinds(type: Type) -> frozenset[object]:
    """What a value holds in its own bytes, at any depth: each part's class, or its `Opaque`."""
    type = element(type)
    if isinstance(type, Tuple | Union):
        own = [Union] if isinstance(type, Union) else []
        return frozenset(own).union(*map(inline_kinds, children(type)))
    if not isinstance(type, Struct):
        return frozenset([type if isinstance(type, model.Opaque) else type.__class__])
    stack = [type]
    while type not in _inline_kinds:
        struct = stack.pop()
        if struct in _inline_kinds:
            continue
        if unknown := [each for each in _held(struct) if each not in _inline_kinds]:
            stack += [struct, *unknown]
        else:
            parts = (inline_kinds(field.type) for field in struct.fields)
            _inline_kinds[struct] = frozenset().union(*parts)
    return _inline_kinds[type]


def inline_order(structs: list[Struct]) -> list[Struct]:
    """`structs`, each after those that it holds by value. Any that holds itself is left out."""
    holders: dict[Struct, list[Struct]] = {struct: [] for struct in structs}
    awaited = dict.fromkeys(holders, 0)
    for struct in holders:
        for inner in filter(holders.__contains__, _held(struct)):
            holders[inner].append(struct)
            awaited[struct] += 1
    ordered = [struct for struct in holders if not awaited[struct]]
    for struct in ordered:
        for holder in holders[struct]:
            awaited[holder] -= 1
            if not awaited[holder]:
                ordered.append(holder)
    return ordered


def structs_in(type: Type) -> list[Struct]:
    """The outermost structs in a value's own bytes."""
    if isinstance(type, FixedArray | Tuple | Union):
        return [struct for child in children(type) for struct in structs_in(child)]
    return [type] if isinstance(type, Struct) else []


def _held(struct: Struct) -> list[Struct]:
    return [inner for field in struct.fields for inner in structs_in(field.type)]
