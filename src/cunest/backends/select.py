"""Choosing the back end, once for each process, and a device of it."""

from __future__ import annotations

import ctypes
import operator
import os
import threading
import warnings
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from typing import Literal

from cunest.backends.protocol import Device
from cunest.errors import ArgumentError, Error

BACK_TO_CUDA_12 = "pip uninstall nvidia-cuda-nvrtc nvidia-nvjitlink && pip install 'cunest[cu12]'"
"""The bindings load the latest compiler that is installed, whatever their own version."""

_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76
_VOLTA = range(70, 75)

_devices: dict[int, Device] = {}
_lock = threading.RLock()


def _driver() -> tuple[ctypes.CDLL, int] | None:
    """The NVIDIA driver and the number of its GPUs, if it finds any."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    count = ctypes.c_int()
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)) or not count.value:
        return None
    return driver, count.value


def driver_version() -> int | None:
    """The newest CUDA that the NVIDIA driver supports (13000 for 13.0), if it finds a GPU."""
    if not (found := _driver()):
        return None
    version = ctypes.c_int()
    found[0].cuDriverGetVersion(ctypes.byref(version))
    return version.value


def _capabilities() -> Iterator[int]:
    """Of each GPU: 90 for compute capability 9.0."""
    if not (found := _driver()):
        return
    driver, count = found
    device, major, minor = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    for index in range(count):
        driver.cuDeviceGet(ctypes.byref(device), index)
        driver.cuDeviceGetAttribute(ctypes.byref(major), _CAPABILITY_MAJOR, device)
        driver.cuDeviceGetAttribute(ctypes.byref(minor), _CAPABILITY_MINOR, device)
        yield 10 * major.value + minor.value


def install_command(version: int) -> str:
    from importlib.metadata import distributions

    # CUDA 13's first drivers still run Volta, but its compilers make no code for it.
    if version >= 13000 and not any(each in _VOLTA for each in _capabilities()):
        return "pip install 'cunest[cu13]'"
    has_13 = any(True for _ in distributions(name="nvidia-cuda-nvrtc"))
    return BACK_TO_CUDA_12 if has_13 else "pip install 'cunest[cu12]'"


def _has_cuda_extra() -> bool:
    """A driver loads code from any NVRTC of its own major version or an earlier one."""
    if not find_spec("cuda") or not find_spec("cuda.bindings"):
        return False
    from cuda.bindings import nvrtc

    try:
        major: int = nvrtc.nvrtcVersion()[1]
    except (RuntimeError, OSError):
        return False
    return major <= (driver_version() or 0) // 1000


@cache
def backend() -> Literal["cuda", "cpu"]:
    """The back end in use: CUDA when a device is present, unless `CUNEST_BACKEND` chooses."""
    choice = os.environ.get("CUNEST_BACKEND", "").strip().lower()
    if choice not in ("", "cuda", "cpu"):
        raise ArgumentError(f"CUNEST_BACKEND is {choice!r}; set it to 'cuda' or 'cpu'")
    if choice == "cpu":
        return "cpu"
    version = driver_version()
    if version is None:
        if choice:
            raise Error(
                "CUNEST_BACKEND is 'cuda', but no NVIDIA driver with a usable GPU was found"
            )
        if os.path.exists("/dev/nvidiactl") and "CUDA_VISIBLE_DEVICES" not in os.environ:
            _warn("this machine has an NVIDIA driver, but CUDA does not start in this process")
        return "cpu"
    if _has_cuda_extra():
        return "cuda"
    problem = f"this machine has an NVIDIA GPU, which needs: {install_command(version)}"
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
