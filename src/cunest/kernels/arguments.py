"""What the binders ask about a launch's other arguments."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

from cunest import _native
from cunest.devices.select import get_device
from cunest.nest import Nest
from cunest.views.access import Part, describe
from cunest.views.view import View

_SEARCH_DEPTH = 4  # of by-value structs, which a mistaken argument could make endless


def part_of(value: Nest | View) -> Part:
    return value._core if isinstance(value, Nest) else value


def nest_of(value: Nest | View) -> _native.Nest:
    return value._core if isinstance(value, Nest) else describe(value)[0]


def device_of(arguments: _native.Arguments) -> _native.Device:
    """Where the launch will run: with its first nest, or else on the current device."""
    first = next(_nests_in((*arguments.values, arguments.owner)), None)
    return get_device() if first is None else nest_of(first).device


def _nests_in(values: Iterable[Any], depth: int = 0) -> Iterator[Nest | View]:
    for value in values:
        if isinstance(value, Nest | View):
            yield value
        elif hasattr(value, "__dataclass_fields__") and depth < _SEARCH_DEPTH:
            fields = dataclasses.fields(value)
            yield from _nests_in((getattr(value, f.name, None) for f in fields), depth + 1)
