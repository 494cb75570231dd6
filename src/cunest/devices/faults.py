"""Makes Python's exceptions of the core's errors, and finds the source lines of a CPU's faults."""

import functools
from typing import Any

from cunest import _native, errors
from cunest.compile import elf
from cunest.compile.cpu.lines import Line, all_files, first_line

_LIST_HEADERS = ("cunest/vector.cuh", "cunest/string.cuh", "cunest/detail/sequence.cuh")
_ONE_AT_A_TIME = "A vector or a string serves one thread at a time; many can push onto a cn.Bag"
_ORDER = "No barrier, atomic or fence orders the two"


@functools.lru_cache(maxsize=64)
def line_of(stack: tuple[bytes, tuple[int, ...]]) -> Line | None:
    return first_line(*stack) if stack[1] else None


def _is_in_list(stack: tuple[bytes, tuple[int, ...]]) -> bool:
    return bool(stack[1]) and any(file.endswith(_LIST_HEADERS) for file in all_files(*stack))


def _cpu_fault(kind: str, message: str, symbol: str, cause: str, *where: Any) -> Exception:
    thread, block, at, allocated, freed, other = where
    name, line = elf.demangle(symbol).removeprefix("void ").partition("(")[0], line_of(at)
    message += f"kernel {name} {cause}" + (f" at {line}" if line else "")
    message += f", in thread {thread} of block {block}"
    for verb, stack in (("allocated", allocated), ("freed", freed)):
        if site := line_of(stack):
            message += f"; the block was {verb} at {site}"
    if site := line_of(other):
        message += f"; the other {'access' if kind == 'race' else 'barrier'} is at {site}"
    if kind == "race":
        message += f". {_ONE_AT_A_TIME if _is_in_list(at) or _is_in_list(other) else _ORDER}"
    return errors.KernelError(message, kind, *(line or (None, None)))


_native.set_error_makers(lambda name, *details: getattr(errors, name)(*details), _cpu_fault)
