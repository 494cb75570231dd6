"""Calls into the CUDA driver, with its errors turned into cunest's."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from cuda.bindings import driver as cu

from cunest.errors import ArgumentError, ClosedError, Error, KernelError, OutOfMemory

__all__ = ["NOT_READY", "call", "cu", "error_for", "forked", "result_of"]

NOT_READY = 600
_OUT_OF_MEMORY, _NOT_INITIALIZED = 2, 3
_INVALID_IMAGE, _NO_BINARY_FOR_GPU = 200, 209
_INVALID_HANDLE, _OUT_OF_RESOURCES = 400, 701
_CAPTURE_ERRORS = range(900, 909)

# After any of these, every call in the process fails in the same way.
_FAULTS = {
    226: ("invalid-access", "made a bad access to another GPU, or met a hardware error"),
    700: ("invalid-access", "touched an address that is not device memory"),
    702: ("timeout", "ran past the display driver's time limit"),
    710: ("assert", "failed an assertion"),
    714: ("stack-overflow", "overflowed or corrupted its stack"),
    715: ("trap", "trapped or ran an illegal instruction"),
    716: ("invalid-access", "touched a misaligned address"),
    717: ("invalid-access", "used an address in the wrong memory space"),
    718: ("invalid-access", "jumped to an invalid address"),
    719: ("trap", "trapped"),
    721: ("trap", "ended without freeing its tensor memory"),
}

_pid = os.getpid()


def forked() -> bool:
    """Whether this process inherited the driver through `fork`. It cannot use it then."""
    return os.getpid() != _pid


def error_for(status: int, name: str) -> Error:
    # Choosing the back end starts the driver, and a fork may come before this module's import.
    if forked() or status == _NOT_INITIALIZED:
        return ClosedError(
            "CUDA cannot be used in a process forked after its parent used it; "
            "start processes with the 'spawn' method"
        )
    if status in _FAULTS:
        kind, what = _FAULTS[status]
        return KernelError(
            f"a kernel {what}. CUDA cannot recover from that, so only close() works in this "
            "process from now on. Run with CUNEST_BACKEND=cpu CUNEST_CHECK=1 to find the line.",
            kind,
        )
    text = f"{name}: {_describe(status)} ({int(status)})"
    if status == _OUT_OF_MEMORY:
        return OutOfMemory(f"{text}; free memory elsewhere, or call cn.trim()")
    if status in (_INVALID_HANDLE, _OUT_OF_RESOURCES) or status in _CAPTURE_ERRORS:
        return ArgumentError(text)
    if status in (_INVALID_IMAGE, _NO_BINARY_FOR_GPU):
        return Error(
            f"{text}; an -arch option must suit this GPU, and nvcc must not be of a later "
            "major version of CUDA than the driver: see `cunest info`"
        )
    return Error(text)


def _describe(status: int) -> str:
    try:
        text: bytes | None = cu.cuGetErrorString(cu.CUresult(status))[1]
    except ValueError:  # the driver is newer than the bindings
        text = None
    return text.decode() if text else "unknown error"


def call(function: Callable[..., tuple[Any, ...]], *args: object) -> Any:
    return result_of(function, function(*args))


def result_of(function: Callable[..., object], answer: tuple[Any, ...]) -> Any:
    """A driver function's answer without its status: None, one value or a tuple."""
    if answer[0]:
        raise error_for(answer[0], function.__name__)
    return None if len(answer) == 1 else answer[1] if len(answer) == 2 else answer[1:]
