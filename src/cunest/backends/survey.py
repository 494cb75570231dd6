"""What this machine offers to each back end, and what to install where something is missing."""

from __future__ import annotations

import os
import shutil
import warnings
from collections.abc import Iterator

from cunest.backends import select
from cunest.compile import store
from cunest.compile.cpu import tools, translate
from cunest.compile.cuda import installation, nvcc
from cunest.errors import Error


def survey() -> Iterator[tuple[str, str]]:
    """Names and values, for `cunest info`."""
    with warnings.catch_warnings(action="ignore"):
        try:
            backend: str = select.backend()
        except Error as error:
            backend = f"none: {error}"
    yield "back end", backend
    driver = installation.driver_version()
    yield "driver", f"CUDA {driver // 1000}.{driver % 1000 // 10}" if driver else "no NVIDIA GPU"
    if backend == "cuda":
        yield from _gpus()
    yield "CPU", f"{len(os.sched_getaffinity(0))} cores"
    yield "NVRTC", _nvrtc(driver)
    yield "nvcc", _nvcc()
    yield "g++", _host_compiler()
    yield "addr2line", shutil.which("addr2line") or "missing, for faults' lines: install binutils"
    cccl = translate.find_cccl()
    yield "Thrust", str(cccl or "missing, for checking programs: pip install 'cunest[thrust]'")
    yield "cache", _cache()


def _gpus() -> Iterator[tuple[str, str]]:
    from cunest.backends.cuda.driver import call, cu

    for index in range(call(cu.cuDeviceGetCount)):
        device = call(cu.cuDeviceGet, index)
        name = call(cu.cuDeviceGetName, 256, device).partition(b"\0")[0].decode()
        yield f"GPU {index}", f"{name}, {call(cu.cuDeviceTotalMem, device) / 2**30:.0f} GiB"


def _nvrtc(driver: int | None) -> str:
    try:
        from cunest.compile.cuda import nvrtc

        return nvrtc.version()
    except (ImportError, OSError, RuntimeError):
        return (
            f"missing: {installation.install_command(driver)}"
            if driver
            else "not needed without a GPU"
        )


def _nvcc() -> str:
    return str(nvcc.find() or f"missing, for sources with host code on a GPU: {nvcc.INSTALL_HINT}")


def _host_compiler() -> str:
    path = tools.find_compiler()
    if path is None:
        return f"missing, for the CPU back end and `cunest check`: {tools.INSTALL_HINT}"
    try:
        return f"{path} {tools.run([path, '-dumpfullversion']).strip()}"
    except Error as error:
        return f"{path} does not run: {error}"


def _cache() -> str:
    folder = store.cache_dir()
    try:
        size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    except OSError as error:
        return f"{folder} cannot be read: {error.strerror}"
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    state = "" if os.access(nearest, os.W_OK) else ", read-only: set CUNEST_CACHE_DIR"
    return f"{folder}, {size / 2**20:.0f} MiB{state}"
