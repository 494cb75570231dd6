"""Paths such as `[41].samples`, for errors.

The loops record only the way back to the last object that they took from their queue. The way to
that object is found here, by a search, so that a transfer that succeeds pays nothing for it.
"""

import itertools
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, TypeAlias

from cunest.errors import ArgumentError, DataError, Error, PointerError, SchemaError
from cunest.schema.model import Bag, FixedArray, Map, Pointer, Struct, Tuple, Type, Union, Vector
from cunest.schema.records import adapter_of
from cunest.schema.walk import is_plain, item_type
from cunest.transfer.fitting import items_of
from cunest.transfer.members import choose
from cunest.transfer.rows import field_in

Key: TypeAlias = str | int | list[Any]
"""A field, an index, or a map's key and whether the path ends in that key itself."""

PLACED_ERRORS = (ArgumentError, DataError, PointerError, SchemaError)
"""The errors that are about one value, and so get its path."""

_MOST_PARTS = 24


def spell(keys: Iterable[Key]) -> str:
    """The keys as Python would index with them. Long paths are abridged."""
    parts: list[str] = []
    for part, group in itertools.groupby(map(_spelled, keys)):
        times = sum(1 for _ in group)
        parts += [part] * times if times <= 8 else [f"({part} {times:,} times)"]
    if len(parts) > _MOST_PARTS:
        half = _MOST_PARTS // 2
        parts[half:-half] = ["(...)"]
    return "".join(parts)


def _spelled(key: Key) -> str:
    if isinstance(key, list):
        return f" (the key {reprlib.repr(key[0])})" if key[1] else f"[{reprlib.repr(key[0])}]"
    return f".{key}" if isinstance(key, str) else f"[{key}]"


def with_path(error: Error, name: str, trail: list[Any], root: object, type: Type) -> Error:
    """`error` with the path of a loop's `trail` in front. `name` is the path of `root`."""
    keys = trail[::-1]
    if keys and isinstance(keys[0], tuple):
        queued, *unfinished = keys[0]
        keys[:1] = _search(unfinished[0] if unfinished else root, type, queued)
    return error.__class__(f"{(name + spell(keys)).lstrip() or 'the root'}: {error}")


def find_cycle(root: object, type: Type) -> list[Key] | None:
    """The way to a list or object that holds itself by value, if there is one."""
    finished: dict[tuple[int, Type], object] = {}
    starts = [(root, _followed(_member(type, root)))]
    for start, start_type in starts:
        if (id(start), start_type) in finished:
            continue
        stack = [(start, start_type, _parts(start, start_type))]
        open_now = {(id(start), start_type)}
        keys: list[Key] = []
        while stack:
            for key, value, part_type in stack[-1][2]:
                mark = (id(value), part_type)
                if _followed(part_type) is not part_type:
                    starts.append((value, _followed(part_type)))
                elif mark in open_now:
                    return [*_search(root, type, start), *keys, key]
                elif mark not in finished:
                    stack.append((value, part_type, _parts(value, part_type)))
                    open_now.add(mark)
                    keys.append(key)
                    break
            else:
                value, part_type, _ = stack.pop()
                open_now.remove((id(value), part_type))
                finished[id(value), part_type] = value
                del keys[-1:]
    return None


def _search(root: object, type: Type, wanted: object) -> list[Key]:
    """A shortest way from `root` to `wanted`."""
    type = _member(type, root)
    found: list[tuple[object, Type, int, Key]] = [(root, type, 0, "")]
    seen = {(id(root), _followed(type))}
    for number, (value, value_type, _, _) in enumerate(found):
        if value is wanted:
            keys = []
            while number:
                _, _, number, key = found[number]
                keys.append(key)
            return keys[::-1]
        for key, part, part_type in _parts(value, _followed(value_type)):
            if (mark := (id(part), _followed(part_type))) not in seen:
                seen.add(mark)
                found.append((part, part_type, number, key))
    return ["(...)"]


def _followed(type: Type) -> Type:
    return type.target if isinstance(type, Pointer) and type.extent == "one" else type


def _member(type: Type, value: object) -> Type:
    """A union adds nothing to a path, so it stands as the member that `value` is."""
    with suppress(Error):
        while isinstance(type, Union):
            type = type.members[choose(type, value) if len(type.members) > 1 else 0]
    return type


def _parts(value: object, type: Type) -> Iterator[tuple[Key, object, Type]]:
    """What `value` holds or points to, as far as it fits `type` and can lead further."""
    if isinstance(type, Struct):
        if isinstance(value, dict | tuple) or adapter_of(value.__class__):
            for at, field in enumerate(type.fields):
                part = None if is_plain(field.type) else field_in(value, field, at)
                if part is not None:
                    yield field.name, part, _member(field.type, part)
    elif isinstance(type, Map):
        if isinstance(value, Mapping) and type.value and not is_plain(type.value):
            held = ((key, part) for key, part in value.items() if part is not None)
            yield from (([key, False], part, _member(type.value, part)) for key, part in held)
    elif isinstance(type, Tuple):
        pairs = enumerate(zip(items_of(value), type.items, strict=False))
        yield from ((i, part, _member(item, part)) for i, (part, item) in pairs if part is not None)
    elif isinstance(type, FixedArray | Vector | Bag | Pointer):
        item = item_type(type)
        if not is_plain(item):
            parts = enumerate(items_of(value))
            yield from ((i, part, _member(item, part)) for i, part in parts if part is not None)
