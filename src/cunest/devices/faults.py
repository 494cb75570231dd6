"""Makes Python's exceptions of the core's errors, and finds the source lines of a CPU's faults."""

from __future__ import annotations

import functools

from cunest import _native, errors
from cunest._native import CallStack, CpuFault, ErrorKind
from cunest.compile import elf
from cunest.compile.cpu.lines import Line, first_line

_CLASSES = {
    ErrorKind.OTHER: errors.Error,
    ErrorKind.ARGUMENT: errors.ArgumentError,
    ErrorKind.CLOSED: errors.ClosedError,
    ErrorKind.COMPILE: errors.CompileError,
    ErrorKind.DATA: errors.DataError,
    ErrorKind.MEMORY: errors.OutOfMemory,
    ErrorKind.POINTER: errors.PointerError,
    ErrorKind.SCHEMA: errors.SchemaError,
}

_first_line = functools.lru_cache(maxsize=64)(first_line)


def line_of(stack: CallStack) -> Line | None:
    return _first_line(stack.image, tuple(stack.offsets)) if stack.offsets else None


def _kernel_error(kind: str, message: str, symbol: str, fault: CpuFault | None) -> Exception:
    if fault is None:
        return errors.KernelError(message, kind)
    name = elf.demangle(symbol).removeprefix("void ").partition("(")[0]
    line = line_of(fault.at)
    message += f"kernel {name} {fault.text}" + (f" at {line}" if line else "")
    message += f", in thread {fault.thread} of block {fault.block}"
    for verb, site in (("allocated", fault.allocated), ("freed", fault.freed)):
        if where := line_of(site):
            message += f"; the block was {verb} at {where}"
    return errors.KernelError(message, kind, *(line or (None, None)))


_native.set_error_makers(lambda kind, message: _CLASSES[kind](message), _kernel_error)
