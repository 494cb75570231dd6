"""Runs a kernel source with its containers on CUDA's own heap."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from cuda.bindings import driver, nvrtc

from cunest.backends.code import INCLUDE_DIR
from cunest.schema.annotations import type_of
from cunest.schema.render import render

HEAP_BYTES = 8 << 30
_BLOCK = 256


def _ok(result: tuple) -> object:
    status, *values = result
    if status != 0:
        raise RuntimeError(status.name)
    return values[0] if values else None


def enlarge_heap() -> None:
    """Call this before any kernel has used the heap."""
    torch.zeros(1, device="cuda")
    _ok(driver.cuCtxSetLimit(driver.CUlimit.CU_LIMIT_MALLOC_HEAP_SIZE, HEAP_BYTES))


def compile_cubin(source: str, types: Sequence[type], names: Sequence[str], arch: str):
    """The cubin, and the symbol of each kernel."""
    # Bare NVRTC has no <stddef.h>, which only the checks of the layout need.
    lines = render([*map(type_of, types)]).splitlines()
    structs = [line for line in lines if not line.startswith(("#include", "static_assert"))]
    text = "\n".join(['#include "cuda_heap_containers.cuh"', *structs, source])
    program = _ok(nvrtc.nvrtcCreateProgram(text.encode(), b"on_cuda_heap.cu", 0, [], []))
    for name in names:
        _ok(nvrtc.nvrtcAddNameExpression(program, name.encode()))
    folders = [INCLUDE_DIR, Path(__file__).parent / "kernels"]
    options = [f"-arch={arch}".encode(), *(f"-I{folder}".encode() for folder in folders)]
    if nvrtc.nvrtcCompileProgram(program, len(options), options)[0] != 0:
        log = bytearray(_ok(nvrtc.nvrtcGetProgramLogSize(program)))
        nvrtc.nvrtcGetProgramLog(program, log)
        raise RuntimeError(log.decode())
    cubin = bytearray(_ok(nvrtc.nvrtcGetCUBINSize(program)))
    _ok(nvrtc.nvrtcGetCUBIN(program, cubin))
    symbols = {name: _ok(nvrtc.nvrtcGetLoweredName(program, name.encode())) for name in names}
    return np.frombuffer(cubin, np.uint8), symbols


class Rows:
    """A source's kernels, and a vector of `count` vectors at `address` for them to fill."""

    def __init__(self, source: str, types: Sequence[type], names: Sequence[str], count: int):
        names = [*names, "load_rows", "count_rows", "unload_rows"]
        arch = "sm_{}{}".format(*torch.cuda.get_device_capability())
        cubin, symbols = compile_cubin(source, types, names, arch)
        module = _ok(driver.cuModuleLoadData(cubin.ctypes.data))
        self._kernels = {n: _ok(driver.cuModuleGetFunction(module, s)) for n, s in symbols.items()}
        self._count = count
        self._rows = torch.zeros(count, 3, dtype=torch.int64, device="cuda")
        self._header = torch.tensor([self._rows.data_ptr(), count, count], device="cuda")
        self.address = self._header.data_ptr()

    def launch(self, name: str, threads: int, *arguments: int | bytes) -> None:
        """Each argument is an address, or the bytes of a struct."""
        values = [
            np.frombuffer(a, "u1") if isinstance(a, bytes) else np.uint64([a]) for a in arguments
        ]
        pointers = np.uint64([value.ctypes.data for value in values])
        shape = (-(-threads // _BLOCK), 1, 1, _BLOCK, 1, 1)
        _ok(driver.cuLaunchKernel(self._kernels[name], *shape, 0, 0, pointers.ctypes.data, 0))

    def load(self, offsets: torch.Tensor, values: torch.Tensor) -> None:
        self.launch("load_rows", self._count, self.address, offsets.data_ptr(), values.data_ptr())

    def unload(self, dtype: torch.dtype) -> tuple[torch.Tensor, torch.Tensor]:
        """Empty the rows, and return what they held as offsets and values."""
        offsets = torch.zeros(self._count + 1, dtype=torch.int64, device="cuda")
        self.launch("count_rows", self._count, self.address, offsets.data_ptr())
        offsets = offsets.cumsum(0)
        values = torch.empty(int(offsets[-1]), dtype=dtype, device="cuda")
        self.launch("unload_rows", self._count, self.address, offsets.data_ptr(), values.data_ptr())
        return offsets, values
