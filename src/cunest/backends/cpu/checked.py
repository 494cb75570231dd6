"""What a checked module tells the executor, and the lines that the executor remembers."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from functools import lru_cache

from cunest.backends.cpu import native
from cunest.compile.cpu.lines import Line, first_line
from cunest.compile.cpu.variables import variables_of
from cunest.compile.elf import Symbol

# A block may outlive the module that allocated it, so these stay. Equal modules share one.
_serials: dict[bytes, int] = {}
_next_serial = itertools.count(1)


def module_checks(
    image: bytes, symbols: Sequence[Symbol], base: int, extent: int
) -> native.ModuleChecks:
    found = sorted(variables_of(symbols), key=lambda variable: variable.address)
    variables = [native.Extent(base + v.address, v.size) for v in found if v.space != "shared"]
    shared = [native.Extent(v.address, v.size) for v in found if v.space == "shared"]
    values = {symbol.name: symbol.value for symbol in symbols}
    return native.ModuleChecks(
        _serials.setdefault(image, next(_next_serial)),
        (base, extent),
        base + values["cunest_context"],
        (native.Extent * len(variables))(*variables),
        len(variables),
        (native.Extent * len(shared))(*shared),
        len(shared),
        values.get("threadIdx", 0),
    )


def allocation_site(address: int) -> Line | None:
    """Where a checked kernel allocated the live block at `address`."""
    site = native.executor().cunest_cpu_allocation_site(address)
    return line_of_site(site[0]) if site else None


def line_of_site(site: native.Site) -> Line | None:
    return _line(site.binary, tuple(offset for offset in site.trace if offset))


@lru_cache(maxsize=4096)
def _line(serial: int, trace: tuple[int, ...]) -> Line | None:
    image = next(image for image, number in list(_serials.items()) if number == serial)
    return first_line(image, trace)
