"""Choosing the back end, once for each process, and a device of it."""

from __future__ import annotations

import operator
import os
import threading
import warnings
from functools import cache
from typing import Literal

from cunest.backends.protocol import Device
from cunest.compile.cuda import installation
from cunest.errors import ArgumentError, Error

_devices: dict[int, Device] = {}
_lock = threading.RLock()


@cache
def backend() -> Literal["cuda", "cpu"]:
    """The back end in use: CUDA when a device is present, unless `CUNEST_BACKEND` chooses."""
    choice = os.environ.get("CUNEST_BACKEND", "").strip().lower()
    if choice not in ("", "cuda", "cpu"):
        raise ArgumentError(f"CUNEST_BACKEND is {choice!r}; set it to 'cuda' or 'cpu'")
    if choice == "cpu":
        return "cpu"
    version = installation.driver_version()
    if version is None:
        if choice:
            raise Error(
                "CUNEST_BACKEND is 'cuda', but no NVIDIA driver with a usable GPU was found"
            )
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


def get_device(device: object = None) -> Device:
    """The device for a user's `device=` argument. None is the current one."""
    on_cuda = backend() == "cuda"
    if device is not None:
        index = _index_of(device)
    elif on_cuda:
        from cunest.backends.cuda.device import current_index

        index = current_index()
    else:
        index = 0
    if index not in _devices:
        with _lock:
            if index not in _devices:
                _devices[index] = _open(index, on_cuda)
    return _devices[index]


def _open(index: int, on_cuda: bool) -> Device:
    if on_cuda:
        from cunest.backends.cuda.device import CudaDevice

        return CudaDevice(index)
    from cunest.backends.cpu.device import CpuDevice

    if index:
        raise ArgumentError(f"device: the CPU back end has only device 0, got {index}")
    return CpuDevice()


def _index_of(device: object) -> int:
    """Takes a number, or a device of cuda.core, CuPy, PyTorch or Numba."""
    for name in ("device_id", "id", "index"):
        if isinstance(number := getattr(device, name, None), int):
            return number
    if isinstance(device, bool) or not hasattr(device, "__index__"):
        raise ArgumentError(f"device: expected a device number or None, got {device!r:.80}")
    return operator.index(device)


def _new_lock() -> None:
    global _lock
    _lock = threading.RLock()


os.register_at_fork(after_in_child=_new_lock)
