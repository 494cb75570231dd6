"""What the binders ask about a launch's other arguments."""

import functools
from collections.abc import Iterable, Iterator
from typing import Any

from cunest import _native
from cunest.devices.select import get_device
from cunest.nest import Nest
from cunest.schema.records import declared_in
from cunest.views.access import Part, describe
from cunest.views.base import View

_SEARCH_DEPTH = 4  # of by-value structs, which a mistaken argument could make endless


def part_of(value: Nest[Any] | View) -> Part:
    return value._core if isinstance(value, Nest) else value


def nest_of(value: Nest[Any] | View) -> _native.Nest:
    return value._core if isinstance(value, Nest) else describe(value)[0]


def device_of(arguments: _native.Arguments) -> _native.Device:
    """Where the launch will run: with its first nest, or else on the current device."""
    first = next(_nests_in((*arguments.values, arguments.owner)), None)
    return get_device() if first is None else nest_of(first).device


def _nests_in(values: Iterable[Any], depth: int = 0) -> Iterator[Nest[Any] | View]:
    for value in values:
        if isinstance(value, Nest | View):
            yield value
        elif depth < _SEARCH_DEPTH:
            yield from _nests_in(_parts_of(value), depth + 1)


def _parts_of(value: Any) -> Iterable[Any]:
    if isinstance(value, dict | tuple):
        return value.values() if isinstance(value, dict) else value
    return (getattr(value, field.name, None) for field in _fields_of(value.__class__))


_fields_of = functools.lru_cache(maxsize=256)(declared_in)
