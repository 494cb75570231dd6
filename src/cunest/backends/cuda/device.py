"""One GPU, through its primary context."""

from __future__ import annotations

import ctypes
import time
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, Literal

from cunest.backends.cuda import _launch
from cunest.backends.cuda.driver import NOT_READY, call, cu, error_for, forked, result_of
from cunest.backends.cuda.program import CudaProgram
from cunest.backends.protocol import LEGACY_STREAM, PER_THREAD_STREAM
from cunest.backends.streams import handle_of
from cunest.compile.cuda.compiler import CudaCompiler
from cunest.compile.recipe import Binary, Compiler, Program
from cunest.errors import ArgumentError, Error

_NATIVE_CALLS = (
    "cuCtxGetCurrent",
    "cuCtxPopCurrent_v2",
    "cuCtxPushCurrent_v2",
    "cuEventRecord",
    "cuLaunchKernel",
    "cuMemAddressReserve",
    "cuMemCreate",
    "cuMemGetInfo_v2",
    "cuMemMap",
    "cuMemRelease",
    "cuMemSetAccess",
    "cuMemUnmap",
    "cuThreadExchangeStreamCaptureMode",
)
_ALREADY_CURRENT = nullcontext()
_RELAXED_CAPTURE = 2
_SMALLEST_MAPPING = 2 << 20  # of native/heap/pool.cpp
_SPIN_SECONDS = 0.02


def current_index() -> int:
    return int(call(cu.cuCtxGetDevice)) if int(call(cu.cuCtxGetCurrent)) else 0


def _address_of(function: str) -> int:
    return ctypes.cast(ctypes.CDLL("libcuda.so.1")[function], ctypes.c_void_p).value or 0


class CudaDevice:
    """The bindings are never given stream 0, which an environment variable makes per-thread."""

    kind: Literal["cuda", "cpu"] = "cuda"
    survives_faults = False
    owner_slots = _launch.kOwnerSlots

    def __init__(self, index: int) -> None:
        call(cu.cuInit, 0)
        count = call(cu.cuDeviceGetCount)
        if not 0 <= index < count:
            raise ArgumentError(f"device: expected a number from 0 to {count - 1}, got {index}")
        self.index = index
        self._device = call(cu.cuDeviceGet, index)
        self.name: str = call(cu.cuDeviceGetName, 128, self._device).split(b"\0")[0].decode()
        major, minor = (self._attribute(f"COMPUTE_CAPABILITY_{p}") for p in ("MAJOR", "MINOR"))
        if major < 7 or not self._attribute("VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED"):
            raise Error(
                f"{self.name} (compute capability {major}.{minor}) cannot run cunest, which needs "
                "7.0 and virtual memory management; set CUNEST_BACKEND=cpu"
            )
        if _SMALLEST_MAPPING % (granule := self._granularity()):
            raise Error(
                f"{self.name} cannot run cunest: it maps memory {granule:,} bytes at a time, and "
                f"cunest needs {_SMALLEST_MAPPING:,}; set CUNEST_BACKEND=cpu"
            )
        self.arch = f"sm_{major}{minor}"
        self.most_shared = self._attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        self.total_memory: int = call(cu.cuDeviceTotalMem, self._device)
        self.sanitized = b"libsanitizer-collection" in Path("/proc/self/maps").read_bytes()
        self.compiler: Compiler = CudaCompiler(self.arch)
        self.context = call(cu.cuDevicePrimaryCtxRetain, self._device)
        self._context = int(self.context)
        self.native = _launch.Context(self.driver_calls())
        self.own_stream = int(
            self.call(cu.cuStreamCreate, cu.CUstream_flags.CU_STREAM_NON_BLOCKING)
        )

    def current(self) -> AbstractContextManager[None]:
        """Make the context current. It stays so in a thread that had none, as with the runtime."""
        current = int(call(cu.cuCtxGetCurrent))
        if current == self._context:
            return _ALREADY_CURRENT
        if not current:
            call(cu.cuCtxSetCurrent, self.context)
            return _ALREADY_CURRENT
        return _Pushed(self.context)

    def call(self, function: Callable[..., tuple[Any, ...]], *args: object) -> Any:
        with self.current():
            return result_of(function, self.relaxed(function, *args))

    def relaxed(self, function: Callable[..., tuple[Any, ...]], *args: object) -> tuple[Any, ...]:
        """The driver's own answer, in the relaxed capture mode.

        In any other, a query, wait or allocation spoils a graph that some thread is capturing.
        """
        mode = self.native.exchange_capture_mode(_RELAXED_CAPTURE)
        try:
            return function(*args)
        finally:
            self.native.exchange_capture_mode(mode)

    def release(self, function: Callable[..., tuple[Any, ...]], handle: object) -> None:
        """For finalisers, in any thread. The status is dropped: after a fault, every call fails."""
        if not forked() and not cu.cuCtxPushCurrent(self.context)[0]:
            try:
                self.relaxed(function, handle)
            finally:
                cu.cuCtxPopCurrent()

    def stream_handle(self, stream: object) -> int:
        handle = handle_of(stream)
        if handle > PER_THREAD_STREAM and int(call(cu.cuStreamGetCtx, handle)) != self._context:
            raise ArgumentError(f"stream: it is not in the primary context of device {self.index}")
        if handle and self.call(cu.cuStreamIsCapturing, handle):
            raise ArgumentError(
                "stream: it is being captured into a graph, and cunest's calls cannot be replayed"
            )
        return handle

    def fence(self) -> CudaFence:
        return CudaFence(self)

    def pinned(self, nbytes: int) -> CudaPinned:
        return CudaPinned(self, nbytes)

    def copy_in(self, target: int, host_source: int, nbytes: int, stream: int) -> None:
        self.call(cu.cuMemcpyHtoDAsync, target, host_source, nbytes, stream or LEGACY_STREAM)

    def copy_out(self, host_target: int, source: int, nbytes: int, stream: int) -> None:
        self.call(cu.cuMemcpyDtoHAsync, host_target, source, nbytes, stream or LEGACY_STREAM)

    def copy_within(self, target: int, source: int, nbytes: int, stream: int) -> None:
        self.call(cu.cuMemcpyDtoDAsync, target, source, nbytes, stream or LEGACY_STREAM)

    def zero(self, target: int, nbytes: int, stream: int) -> None:
        self.call(cu.cuMemsetD8Async, target, 0, nbytes, stream or LEGACY_STREAM)

    def store(self, target: int, word: int, stream: int) -> None:
        self.call(cu.cuMemsetD32Async, target, word, 1, stream or LEGACY_STREAM)

    def wait(self, stream: int) -> None:
        self.call(cu.cuStreamSynchronize, stream or LEGACY_STREAM)

    def load(self, binary: Binary) -> Program:
        return CudaProgram(self, binary)

    def allocation_site(self, address: int) -> tuple[str, int] | None:
        return None

    def driver_calls(self) -> dict[str, int]:
        return {name: _address_of(name) for name in _NATIVE_CALLS} | {"context": self._context}

    def _granularity(self) -> int:
        memory = cu.CUmemAllocationProp()
        memory.type = cu.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        memory.location.type = cu.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
        memory.location.id = self.index
        least = cu.CUmemAllocationGranularity_flags.CU_MEM_ALLOC_GRANULARITY_MINIMUM
        return int(call(cu.cuMemGetAllocationGranularity, memory, least))

    def _attribute(self, name: str) -> int:
        attribute = getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(call(cu.cuDeviceGetAttribute, attribute, self._device))


class _Pushed(AbstractContextManager[None]):
    def __init__(self, context: object) -> None:
        self._context = context

    def __enter__(self) -> None:
        call(cu.cuCtxPushCurrent, self._context)

    def __exit__(self, *exception: object) -> None:
        cu.cuCtxPopCurrent()


class CudaFence:
    # Events are reused, since destroying one is a driver call that a finaliser should not make.
    _unused: dict[int, list[Any]] = {}  # noqa: RUF012

    def __init__(self, device: CudaDevice) -> None:
        self._device = device
        self._pool = self._unused.setdefault(device.index, [])
        self._recorded = False
        self._event = None
        try:
            self._event = self._pool.pop()
        except IndexError:
            self._event = device.call(cu.cuEventCreate, cu.CUevent_flags.CU_EVENT_DISABLE_TIMING)
        self.handle = int(self._event)

    def __del__(self) -> None:
        if self._event is not None:
            self._pool.append(self._event)

    def record(self, stream: int) -> None:
        if status := self._device.native.record(self.handle, stream):
            raise error_for(status, "cuEventRecord")
        self._recorded = True

    def record_all(self) -> None:
        try:
            self._device.call(cu.cuCtxRecordEvent, self._device.context, self._event)
            self._recorded = True
        except (RuntimeError, Error):  # drivers have the call from CUDA 12.5 on
            self._device.call(cu.cuCtxSynchronize)

    def done(self) -> bool:
        return not self._recorded or self._query() != NOT_READY

    def wait(self) -> None:
        """Polls, since Ctrl-C cannot interrupt the driver's own wait."""
        if not self._recorded:
            return
        start = time.perf_counter()
        while (status := self._query()) == NOT_READY:
            waited = time.perf_counter() - start
            if waited > _SPIN_SECONDS:
                time.sleep(min(waited / 200, 0.002))
        if status:
            raise error_for(status, "cuEventQuery")

    def hold(self, stream: int) -> None:
        if self._recorded:
            self._device.call(cu.cuStreamWaitEvent, stream or LEGACY_STREAM, self._event, 0)

    def _query(self) -> Any:
        return self._device.relaxed(cu.cuEventQuery, self._event)[0]


class CudaPinned:
    def __init__(self, device: CudaDevice, nbytes: int) -> None:
        flags = cu.CU_MEMHOSTALLOC_PORTABLE | cu.CU_MEMHOSTALLOC_DEVICEMAP
        self.address = int(device.call(cu.cuMemHostAlloc, max(nbytes, 1), flags))
        memory = (ctypes.c_ubyte * nbytes).from_address(self.address)
        # Tied to the buffer, so that an array made from `view` keeps the memory too.
        weakref.finalize(memory, device.release, cu.cuMemFreeHost, self.address).atexit = False
        self.view = memoryview(memory).cast("B")
