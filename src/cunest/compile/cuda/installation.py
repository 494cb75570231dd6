"""The machine's NVIDIA driver, and the packages that cunest needs beside it."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from importlib.util import find_spec

BACK_TO_CUDA_12 = "pip uninstall nvidia-cuda-nvrtc nvidia-nvjitlink && pip install 'cunest[cu12]'"
"""The bindings load the latest compiler that is installed, whatever their own version."""

_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76
_VOLTA = range(70, 75)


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


def has_cuda_extra(version: int) -> bool:
    """A driver loads code from any NVRTC of its own major version or an earlier one."""
    if not find_spec("cuda") or not find_spec("cuda.bindings"):
        return False
    from cuda.bindings import nvrtc

    try:
        major: int = nvrtc.nvrtcVersion()[1]
    except (RuntimeError, OSError):
        return False
    return major <= version // 1000
