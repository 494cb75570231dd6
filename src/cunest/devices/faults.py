"""Makes Python's exceptions of the core's errors, and finds the source lines of a CPU's faults."""

import functools
from typing import Any

from cunest import _native, errors
from cunest.compile import elf
from cunest.compile.cpu.lines import Line, first_line


@functools.lru_cache(maxsize=64)
def line_of(stack: tuple[bytes, tuple[int, ...]]) -> Line | None:
    return first_line(*stack) if stack[1] else None


def _cpu_fault(kind: str, message: str, symbol: str, cause: str, *where: Any) -> Exception:
    thread, block, at, allocated, freed = where
    name, line = elf.demangle(symbol).removeprefix("void ").partition("(")[0], line_of(at)
    message += f"kernel {name} {cause}" + (f" at {line}" if line else "")
    message += f", in thread {thread} of block {block}"
    for verb, stack in (("allocated", allocated), ("freed", freed)):
        if site := line_of(stack):
            message += f"; the block was {verb} at {site}"
    return errors.KernelError(message, kind, *(line or (None, None)))


_native.set_error_makers(lambda name, *details: getattr(errors, name)(*details), _cpu_fault)
