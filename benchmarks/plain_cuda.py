"""Compiles and launches kernels without cunest, for baselines."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from cuda.bindings import nvrtc
from driver import call, cu

from cunest.compile.recipe import INCLUDE_DIR
from cunest.devices.select import get_device

HEAP_BYTES = 8 << 30
BLOCK = 256


def _ok(result: tuple) -> object:
    status, *values = result
    if status != 0:
        raise RuntimeError(status.name)
    return values[0] if values else None


def enlarge_heap() -> None:
    """Call this before any kernel has used CUDA's heap."""
    call(cu.cuCtxSetLimit, cu.CUlimit.CU_LIMIT_MALLOC_HEAP_SIZE, HEAP_BYTES)


def compile_cubin(text: str, names: Sequence[str], arch: str) -> tuple[bytes, dict[str, bytes]]:
    """The cubin, and the symbol of each kernel."""
    program = _ok(nvrtc.nvrtcCreateProgram(text.encode(), b"plain.cu", 0, [], []))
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
    return bytes(cubin), {n: _ok(nvrtc.nvrtcGetLoweredName(program, n.encode())) for n in names}


def registers(cubin: bytes, kernel: str) -> int:
    module = call(cu.cuModuleLoadData, cubin)
    function = call(cu.cuModuleGetFunction, module, kernel.encode())
    return call(cu.cuFuncGetAttribute, cu.CUfunction_attribute.CU_FUNC_ATTRIBUTE_NUM_REGS, function)


class PlainModule:
    def __init__(self, text: str, names: Sequence[str]) -> None:
        device = get_device()
        cubin, symbols = compile_cubin(text, names, f"sm_{device.capability}")
        module = call(cu.cuModuleLoadData, cubin)
        self._kernels = {n: call(cu.cuModuleGetFunction, module, s) for n, s in symbols.items()}

    def launch(self, name: str, threads: int, *arguments: int | bytes) -> None:
        """In the default stream. Each argument is an integer, an address or a struct's bytes."""
        values = [
            np.frombuffer(a, "u1") if isinstance(a, bytes) else np.uint64([a]) for a in arguments
        ]
        pointers = np.uint64([0, *(value.ctypes.data for value in values)])
        shape = (-(-threads // BLOCK), 1, 1, BLOCK, 1, 1)
        call(cu.cuLaunchKernel, self._kernels[name], *shape, 0, 0, pointers.ctypes.data + 8, 0)
