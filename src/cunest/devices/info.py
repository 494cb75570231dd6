"""What this machine offers to each back end, and what to install where something is missing."""

import os
import shutil
import warnings
from collections.abc import Iterator

from cunest import _native
from cunest.compile import store
from cunest.compile.cpu import headers, tools
from cunest.compile.cuda import installation, nvcc
from cunest.devices import select
from cunest.errors import Error


def machine_info() -> Iterator[tuple[str, str]]:
    """Names and values, for `cunest info`."""
    with warnings.catch_warnings(action="ignore"):
        try:
            backend: str = select.backend()
        except Error as error:
            backend = f"none: {error}"
    yield "back end", backend
    driver = _native.driver_version()
    yield "driver", f"CUDA {driver // 1000}.{driver % 1000 // 10}" if driver else "no NVIDIA GPU"
    if backend == "cuda":
        for index, (name, memory, _) in enumerate(_native.gpus()):
            yield f"GPU {index}", f"{name}, {memory / 2**30:.0f} GiB"
    yield "CPU", f"{len(os.sched_getaffinity(0))} cores"
    yield "NVRTC", _nvrtc(driver)
    found = nvcc.find()
    yield "nvcc", str(found or f"missing, for sources with host code on a GPU: {nvcc.INSTALL_HINT}")
    yield "g++", _host_compiler()
    yield "addr2line", shutil.which("addr2line") or "missing, for faults' lines: install binutils"
    for name, folder in (("Thrust", headers.find_cccl()), ("cuRAND", headers.find_curand())):
        yield name, str(folder or f"missing, for the CPU: {headers.INSTALL_HINT}")
    yield "cache", _cache()


def _nvrtc(driver: int | None) -> str:
    try:
        from cunest.compile.cuda import nvrtc

        return nvrtc.version()
    except (ImportError, OSError, RuntimeError):
        if not driver:
            return "not needed without a GPU"
        return f"missing: {installation.install_command(driver)}"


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
