"""A cubin that is loaded on a GPU."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any

from cunest.backends.cuda.driver import cu, error_for
from cunest.compile.recipe import Binary, Dim3

if TYPE_CHECKING:
    from cunest.backends.cuda.device import CudaDevice


class CudaProgram:
    def __init__(self, device: CudaDevice, binary: Binary) -> None:
        self.device = device
        self._module = device.call(cu.cuModuleLoadData, binary.image)
        self._variables: dict[str, tuple[int, int]] = {}
        weakref.finalize(self, device.release, cu.cuModuleUnload, self._module).atexit = False

    def function(self, symbol: str) -> CudaFunction:
        return CudaFunction(self, self._find(cu.cuModuleGetFunction, symbol)[0])

    def variable(self, symbol: str) -> tuple[int, int]:
        if symbol not in self._variables:
            address, size = self._find(cu.cuModuleGetGlobal, symbol)
            self._variables[symbol] = int(address), size
        return self._variables[symbol]

    def _find(self, lookup: Any, symbol: str) -> list[Any]:
        with self.device.current():
            status, *found = self.device.relaxed(lookup, self._module, symbol.encode())
        if status == cu.CUresult.CUDA_ERROR_NOT_FOUND:
            raise KeyError(symbol)
        if status:
            raise error_for(status, lookup.__name__)
        return list(found)


class CudaFunction:
    def __init__(self, program: CudaProgram, handle: Any) -> None:
        self._program = program
        self._handle = handle
        device = program.device
        self.max_block = self._attribute("MAX_THREADS_PER_BLOCK")
        self._allowed_shared = self._attribute("MAX_DYNAMIC_SHARED_SIZE_BYTES")
        self.spare_shared = device.most_shared - self._attribute("SHARED_SIZE_BYTES")
        self._address, self._launch = int(handle), device.native.launch

    def launch(self, grid: Dim3, block: Dim3, shared: int, stream: int, params: bytes) -> None:
        if shared > self._allowed_shared:
            self._allow_all_shared()
        if status := self._launch(self._address, grid, block, shared, stream, params, 0):
            raise error_for(status, "cuLaunchKernel")

    def relaunch(self, grid: Dim3, block: Dim3, shared: int, params: bytes, fence: Any) -> None:
        if shared > self._allowed_shared:
            self._allow_all_shared()
        if status := self._launch(self._address, grid, block, shared, 0, params, fence.handle):
            raise error_for(status, "cuLaunchKernel")

    def _allow_all_shared(self) -> None:
        """More than 48 KiB has to be asked for."""
        limit = cu.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        self._program.device.call(cu.cuFuncSetAttribute, self._handle, limit, self.spare_shared)
        self._allowed_shared = self.spare_shared

    def _attribute(self, name: str) -> int:
        attribute = getattr(cu.CUfunction_attribute, f"CU_FUNC_ATTRIBUTE_{name}")
        return int(self._program.device.call(cu.cuFuncGetAttribute, attribute, self._handle))
