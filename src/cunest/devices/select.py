"""Choosing the back end, once for each process, and a device of it."""

import os
import warnings
from functools import cache
from typing import Literal

from cunest import _native
from cunest.compile.cuda import installation
from cunest.devices import faults  # noqa: F401 (the core's errors need it)
from cunest.devices.arrays import as_integer
from cunest.errors import ArgumentError, Error

NO_GPU = "CUNEST_BACKEND is 'cuda', but no NVIDIA driver with a usable GPU was found"


def chosen_backend() -> str:
    """Empty unless the user has chosen."""
    choice = os.environ.get("CUNEST_BACKEND", "").strip().lower()
    if choice not in ("", "cuda", "cpu"):
        raise ArgumentError(f"CUNEST_BACKEND is {choice!r}; set it to 'cuda' or 'cpu'")
    return choice


@cache
def backend() -> Literal["cuda", "cpu"]:
    """The back end in use: CUDA when a device is present, unless `CUNEST_BACKEND` chooses."""
    choice = chosen_backend()
    if choice == "cpu":
        return "cpu"
    version = _native.driver_version()
    if version is None:
        if choice:
            raise Error(NO_GPU)
        if os.path.exists("/dev/nvidiactl") and "CUDA_VISIBLE_DEVICES" not in os.environ:
            _warn("this machine has an NVIDIA driver, but CUDA does not start in this process")
        return "cpu"
    if installation.has_cuda_extra(version):
        return "cuda"
    problem = (
        f"this machine has an NVIDIA GPU, which needs: {installation.install_command(version)}"
    )
    if choice:
        raise Error(f"CUNEST_BACKEND is 'cuda', and {problem}")
    _warn(problem)
    return "cpu"


def _warn(problem: str) -> None:
    message = f"cunest runs on the CPU, though {problem} (CUNEST_BACKEND=cpu silences this)"
    warnings.warn(message, RuntimeWarning, stacklevel=3)


def get_device(device: object = None) -> _native.Device:
    """The device for a user's `device=` argument. None is the current one."""
    index = None if device is None else _index_of(device)
    if index is not None and not 0 <= index < 2**31:
        raise ArgumentError(f"device: expected a device number or None, got {index}")
    return _native.device(backend() == "cuda", index)


def _index_of(device: object) -> int:
    """Takes a number, or a device of cuda.core, CuPy, PyTorch or Numba."""
    for name in ("device_id", "id", "index"):
        if isinstance(number := getattr(device, name, None), int):
            return number
    if isinstance(device, bool) or (number := as_integer(device)) is None:
        raise ArgumentError(f"device: expected a device number or None, got {device!r:.80}")
    return number
