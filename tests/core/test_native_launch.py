"""cunest calls the driver as its manual says. A stand-in driver records the calls."""

import gc
import itertools
from ctypes import CFUNCTYPE, POINTER, addressof, c_int, c_size_t, c_uint, c_void_p, cast, string_at
from functools import partial

import pytest
from support import needs_cpu

import cunest as cn
from cunest.backends.cuda import _launch
from cunest.compile.recipe import Binary
from cunest.heap import _native
from cunest.heap.format import SLABS, Mailroom

OURS, ANOTHER = 0x1000, 0x2000
BUFFER_POINTER, BUFFER_SIZE, END = 1, 2, None
GLOBAL, RELAXED = 0, 2
LEGACY_STREAM = 1
OUT_OF_MEMORY = 2
Out = POINTER(c_void_p)


class Driver:
    """The symbols that native code calls. `memory_calls` has the context and mode of each."""

    def __init__(self, current, status=0):
        self.stack, self.status, self.mode = [current], status, GLOBAL
        self.calls, self.memory_calls = [], {}
        self.functions = {
            "cuCtxGetCurrent": CFUNCTYPE(c_int, Out)(self.get),
            "cuCtxPushCurrent_v2": CFUNCTYPE(c_int, c_void_p)(self.push),
            "cuCtxPopCurrent_v2": CFUNCTYPE(c_int, Out)(self.pop),
            "cuLaunchKernel": CFUNCTYPE(c_int, c_void_p, *[c_uint] * 7, c_void_p, c_void_p, Out)(
                self.launch
            ),
            "cuEventRecord": CFUNCTYPE(c_int, c_void_p, c_void_p)(self.record),
            "cuThreadExchangeStreamCaptureMode": CFUNCTYPE(c_int, POINTER(c_int))(self.exchange),
        }
        for name in (
            "AddressReserve",
            "Create",
            "GetInfo_v2",
            "Map",
            "Release",
            "SetAccess",
            "Unmap",
        ):
            self.functions[f"cuMem{name}"] = CFUNCTYPE(c_int, Out)(partial(self.memory, name))
        self.addresses = {name: cast(f, c_void_p).value for name, f in self.functions.items()}
        self.addresses["context"] = OURS
        self.context = _launch.Context(self.addresses)

    def exchange(self, mode):
        mode[0], self.mode = self.mode, mode[0]
        return 0

    def memory(self, name, out):
        self.memory_calls[name] = self.stack[-1], self.mode
        if name in ("AddressReserve", "Create", "GetInfo_v2"):
            out[0] = 1 << 40
        return 0

    def get(self, out):
        out[0] = self.stack[-1]
        return 0

    def push(self, context):
        self.stack.append(context)
        return 0

    def pop(self, out):
        out[0] = self.stack.pop()
        return 0

    def launch(self, *args):
        *plain, extra = args
        params = None
        if extra and (extra[0], extra[2], extra[4]) == (BUFFER_POINTER, BUFFER_SIZE, END):
            params = string_at(extra[1], c_size_t.from_address(extra[3]).value)
        return self.record(*plain, params)

    def record(self, *args):
        self.calls.append((self.stack[-1], *args))
        return self.status


@pytest.mark.parametrize("current", [OURS, ANOTHER, None])
def test_calls_run_in_our_context_and_leave_the_callers(current):
    driver = Driver(current)
    assert driver.context.launch(7, (1, 2, 3), (4, 5, 6), 16, 9, b"a\0b", 0) == 0
    assert driver.context.launch(7, (1, 1, 1), (1, 1, 1), 0, 0, b"", 5) == 0
    assert driver.context.record(8, 9) == 0
    assert driver.calls == [
        (OURS, 7, 1, 2, 3, 4, 5, 6, 16, 9, None, b"a\0b"),
        (OURS, 7, 1, 1, 1, 1, 1, 1, 0, None, None, None),
        (OURS, 5, None),
        (OURS, 8, 9),
    ]
    assert driver.stack == [current]


def test_a_failure_gives_the_status_and_restores_the_context():
    driver = Driver(ANOTHER, status=700)
    assert driver.context.launch(7, (1, 1, 1), (1, 1, 1), 0, 0, b"", 5) == 700
    assert len(driver.calls) == 1
    assert driver.stack == [ANOTHER]


def test_memory_is_mapped_in_our_context_and_spoils_no_capture():
    driver, mailroom = Driver(ANOTHER), Mailroom()
    pool = _native.Pool(driver.addresses, 0, 0, addressof(mailroom))
    _native.Lease(pool, 1, 1).close()
    pool.trim()
    assert len(driver.memory_calls) == 7
    assert set(driver.memory_calls.values()) == {(OURS, RELAXED)}
    assert (driver.stack, driver.mode) == ([ANOTHER], GLOBAL)


class Ledger(Driver):
    """Fails the `turn`th call that may be refused, and keeps count of what the others hold."""

    def __init__(self, turn):
        super().__init__(ANOTHER)
        self.calls_left, self.handles, self.mapped, self.usable = turn + 1, 0, set(), set()

    def memory(self, name, out):
        if name in ("Create", "GetInfo_v2", "Map", "SetAccess"):
            self.calls_left -= 1
            if self.calls_left == 0:
                return OUT_OF_MEMORY
        address = cast(out, c_void_p).value
        self.handles += {"Create": 1, "Release": -1}.get(name, 0)
        if name == "Map":
            self.mapped.add(address)
        elif name == "SetAccess":
            self.usable.add(address)
        elif name == "Unmap":
            self.mapped.remove(address)
            self.usable.discard(address)
        return super().memory(name, out)


def test_a_failed_mapping_call_leaves_nothing_and_the_pool_works():
    def take_40_mib():
        lease = _native.Lease(pool, 1, SLABS)
        first = pool.take(lease.owner % SLABS, 640) if lease.owner else None
        assert driver.mapped == driver.usable
        lease.close()
        return first is not None

    refusals = 0
    for turn in itertools.count():
        driver, mailroom = Ledger(turn), Mailroom()
        pool = _native.Pool(driver.addresses, 0, 0, addressof(mailroom))
        refusals += not take_40_mib()
        if driver.calls_left > 0:
            break
        assert take_40_mib(), f"call {turn}"
        pool.trim()
        assert (driver.handles, driver.mapped, driver.stack) == (0, set(), [ANOTHER])
        assert pool.held_bytes() == pool.committed_bytes() == 0
    # Three calls for each of five mappings: the nest's state, the table and three of data.
    assert refusals >= 15


class Bindings(Driver):
    """Also the functions of `cuda.bindings`. `bound` has each one's context, mode and arguments."""

    def __init__(self, patch, granularity=2 << 20):
        from cunest.backends.cuda import device, driver

        super().__init__(ANOTHER)
        self.bound, self.statuses, self.memory_block = {}, {}, Mailroom()
        results = {
            "cuDeviceGetCount": [1],
            "cuDeviceGetName": [b"stand-in"],
            "cuDevicePrimaryCtxRetain": [OURS],
            "cuMemGetAllocationGranularity": [granularity],
            "cuMemHostAlloc": [addressof(self.memory_block)],
            "cuModuleGetGlobal": [9, 9],
            "cuGetErrorString": [b"refused"],
        }
        for name in dir(driver.cu):
            if name.startswith("cu") and name[2].isupper():
                patch.setattr(driver.cu, name, self.binding(name, results.get(name, [9])))
        patch.setattr(driver.cu, "cuCtxGetCurrent", lambda: (0, self.stack[-1]))
        patch.setattr(driver.cu, "cuCtxPushCurrent", lambda context: (self.push(context),))
        patch.setattr(driver.cu, "cuCtxPopCurrent", lambda: (0, self.stack.pop()))
        patch.setattr(device, "_address_of", self.addresses.__getitem__)
        patch.setattr(device.CudaFence, "_unused", {})
        self.device = device.CudaDevice(0)
        self.bound.clear()

    def binding(self, name, results):
        def function(*args):
            self.bound[name] = self.stack[-1], self.mode, *args
            return self.statuses.get(name, 0), *results

        function.__name__ = name
        return function


@pytest.fixture
def bindings(monkeypatch):
    pytest.importorskip("cuda.bindings")
    yield Bindings(monkeypatch)
    gc.collect()  # finalisers must not reach the real bindings


@needs_cpu
def test_a_gpu_that_maps_memory_too_coarsely_is_refused(monkeypatch):
    pytest.importorskip("cuda.bindings")
    with pytest.raises(cn.Error, match="4,194,304 bytes at a time"):
        Bindings(monkeypatch, granularity=4 << 20)


@needs_cpu
def test_the_bindings_get_the_legacy_stream_by_its_own_handle(bindings):
    device, fence = bindings.device, bindings.device.fence()
    bindings.bound.clear()
    for queue in (device.copy_in, device.copy_out, device.copy_within):
        queue(100, 200, 8, 0)
    device.zero(100, 8, 0)
    device.store(100, 8, 0)
    device.wait(0)
    assert [call[-1] for call in bindings.bound.values()] == [LEGACY_STREAM] * 6
    fence.record(0)
    fence.hold(0)
    assert bindings.bound["cuStreamWaitEvent"][2] == LEGACY_STREAM


@needs_cpu
def test_calls_and_finalisers_use_our_context_and_spoil_no_capture(bindings):
    device = bindings.device
    device.wait(device.own_stream)
    device.pinned(8)
    device.load(Binary(b"", ())).function("kernel")
    assert {"cuMemFreeHost", "cuModuleUnload", "cuModuleGetFunction"} <= bindings.bound.keys()
    assert {call[:2] for call in bindings.bound.values()} == {(OURS, RELAXED)}
    fence = device.fence()
    fence.record(0)
    assert fence.done()
    assert bindings.bound["cuEventQuery"][1] == RELAXED
    assert (bindings.stack, bindings.mode) == ([ANOTHER], GLOBAL)


@needs_cpu
@pytest.mark.parametrize(
    ("status", "error", "words"),
    [
        (3, cn.ClosedError, "spawn"),
        (209, cn.Error, "-arch"),
        (226, cn.KernelError, "only close"),
        (721, cn.KernelError, "tensor memory"),
        (998, cn.Error, r"unknown error \(998\)"),
    ],
)
def test_a_status_becomes_an_error_that_says_what_to_do(bindings, status, error, words):
    bindings.status = status
    with pytest.raises(error, match=words):
        bindings.device.fence().record(0)


@needs_cpu
def test_a_driver_that_cannot_fence_a_whole_context_is_waited_for(bindings):
    not_supported, capturing = 801, 900
    bindings.statuses = {"cuCtxRecordEvent": not_supported}
    bindings.device.fence().record_all()
    assert "cuCtxSynchronize" in bindings.bound
    bindings.statuses = {"cuCtxRecordEvent": capturing, "cuCtxSynchronize": capturing}
    with pytest.raises(cn.ArgumentError):
        bindings.device.fence().record_all()
