"""A failure at each device call, and at each host allocation, in turn."""

import gc
import itertools
import pickle
import sys
import time
from contextlib import contextmanager, suppress

import numpy as np
import pyarrow as pa
import pytest
from heap_validator import validate
from shapes import Trace, assert_same, make_everything, make_traces
from support import ON_GPU, needs_cpu, run_isolated

import cunest as cn
from cunest.backends.select import get_device
from cunest.heap.arena import arena_of
from cunest.heap.format import ARENA_BYTES
from cunest.heap.service import service_of
from cunest.transfer.staging import StagePool

SOURCE = """
__global__ void mark(cunest::vector<Trace>& traces) {
    for (Trace& trace : traces) trace.peaks.push_back(trace.id);
}"""
TRACES = make_traces(300)
TABLE = pa.table({"values": [[1.0, 2.0], [], [3.0]], "name": ["a", "bc", ""]})


def round_trip(kernels):
    value = make_everything()
    with cn.to_device(value) as nest:
        assert_same(nest.to_host(), value)


def large_array(kernels):
    array = np.arange(3 << 20)
    with cn.to_device(array) as nest:
        assert np.array_equal(nest.to_host(), array)


def launch(kernels):
    with cn.to_device(TRACES) as nest:
        nest.reserve(1 << 20)
        kernels.mark[1, 1](nest)
        assert nest.stats().live_blocks > 300
        assert nest.leaks() == []
        assert nest.root[7].peaks[-1] == 7


def edit(kernels):
    with cn.to_device(TRACES[:5]) as nest:
        nest.root[2].peaks = [4, 5]
        nest.root.append(TRACES[9])
        assert nest.root[2].peaks.to_host() == [4, 5]


def interchange(kernels):
    with cn.to_device(TABLE) as nest, pickle.loads(pickle.dumps(nest, 5)) as copy:
        assert copy.to_arrow().to_pylist() == TABLE.to_pylist()
        with cn.from_offsets(*nest.root.flatten("values")) as rows:
            assert len(rows.root) == 3


JOBS = [round_trip, large_array, launch, edit, interchange]


@pytest.fixture(scope="module")
def kernels():
    return cn.Module(SOURCE, types=[Trace]).kernels


class Saboteur:
    """Fails the `turn`th call of all those that it wraps."""

    def __init__(self, turn):
        self.calls_left = turn + 1

    def wrap(self, function):
        def wrapped(*arguments):
            self.calls_left -= 1
            if self.calls_left == 0:
                raise cn.OutOfMemory("injected")
            return function(*arguments)

        return wrapped


@contextmanager
def sabotage(turn):
    """Every call into the driver goes through one of these."""
    saboteur, device = Saboteur(turn), get_device()
    function = service_of(arena_of(device))._function("free_blocks")
    calls = [
        (device, "fence pinned copy_in copy_out copy_within zero store wait load"),
        (type(device.fence()), "record record_all wait hold"),
        (type(function), "launch relaunch"),
    ]
    with pytest.MonkeyPatch.context() as patch:
        for holder, names in calls:
            for name in names.split():
                patch.setattr(holder, name, saboteur.wrap(getattr(holder, name)))
        yield saboteur


@pytest.fixture
def in_flight(monkeypatch):
    """The host's own copies that nobody has waited for, as pairs of addresses.

    A GPU may finish one at any later time, so it must not outlive a call, nor its staging buffer's
    return to the pool. The CPU copies at once, and would never show that.
    """
    device, copies, fenced = get_device(), [], {}
    fence = type(device.fence())
    if not ON_GPU:
        monkeypatch.setattr(device, "own_stream", 7)

    def after(holder, name, note):
        function = getattr(holder, name)

        def noted(*arguments):
            function(*arguments)
            note(*arguments)

        monkeypatch.setattr(holder, name, noted)

    def copied(target, source, nbytes, stream):
        if stream == device.own_stream:
            copies.append([target, source])

    def recorded(fence, stream):
        fenced[fence] = copies[:] if stream == device.own_stream else []

    def passed(fence):
        copies[:] = [copy for copy in copies if not any(copy is c for c in fenced.get(fence, ()))]

    def given_back(pool, stage, busy_in=None):
        touched = [at for copy in copies for at in copy if 0 <= at - stage.address < pool.nbytes]
        assert busy_in is not None or not touched, "a buffer is reused under a copy"

    for name in ("copy_in", "copy_out", "copy_within"):
        after(device, name, copied)
    after(device, "wait", lambda stream: stream == device.own_stream and copies.clear())
    after(fence, "record", recorded)
    after(fence, "wait", passed)
    after(StagePool, "give_back", given_back)
    return copies


def held_bytes():
    cn.synchronize()
    return arena_of(get_device()).pool.held_bytes()


@pytest.mark.parametrize("job", JOBS)
def test_a_failed_device_call_leaves_nothing_and_the_library_works(job, kernels, in_flight):
    job(kernels)
    gc.collect()
    start = held_bytes()
    for turn in itertools.count():
        with sabotage(turn) as saboteur, suppress(cn.OutOfMemory):
            job(kernels)
        assert in_flight == [], f"call {turn}"
        if held_bytes() != start:
            gc.collect()
        assert held_bytes() == start, f"call {turn}"
        job(kernels)
        if saboteur.calls_left > 0:
            break
    assert turn > 5


def test_a_nest_whose_first_launch_failed_is_set_up_in_full_by_the_next(kernels):
    for turn in range(4):
        used = [cn.zeros(cn.u8) for _ in range(3)]
        for nest in used:
            nest.reserve(1 << 20)
        for nest in used:
            nest.close()
        # It spans two zones, and so takes a second slab of state: one of those above.
        with cn.zeros(cn.u8, 300 << 20) as owner, cn.to_device(TRACES[:1]) as traces:
            kernels.mark[1, 1](traces)
            with sabotage(turn), suppress(cn.OutOfMemory):
                kernels.mark[1, 1](traces, owner=owner)
            validate(owner)
    cn.trim()


def test_exported_memory_is_kept_until_the_whole_device_can_be_fenced(monkeypatch):
    def capturing(fence):
        raise cn.ArgumentError("a stream is being captured")

    gc.collect()
    start = held_bytes()
    with cn.to_device(np.ones(1000)) as nest:
        export = nest.root.__dlpack__()
    with monkeypatch.context() as patch:
        patch.setattr(type(get_device().fence()), "record_all", capturing)
        del export
        assert held_bytes() > start
    deadline = time.monotonic() + 10
    while held_bytes() > start:
        assert time.monotonic() < deadline


def test_a_device_that_has_faulted_is_not_reported_as_full(monkeypatch):
    def faulted(stream):
        raise cn.KernelError("a kernel trapped", "trap")

    device = get_device()
    too_much = device.total_memory + (1 << 30)
    if too_much > ARENA_BYTES:
        pytest.skip("the device has more memory than a nest can address")
    with cn.zeros(cn.u8) as nest, monkeypatch.context() as patch:
        nest.reserve(1 << 20)
        patch.setattr(device, "wait", faulted)
        with pytest.raises(cn.KernelError):
            nest.reserve(too_much)


def fail_each_host_allocation(job):
    import _testcapi

    kernels = cn.Module(SOURCE, types=[Trace]).kernels
    job(kernels)
    gc.collect()
    start, failures, survived = held_bytes(), 0, 0
    for turn in itertools.count():
        _testcapi.set_nomemory(turn, turn + 1)
        try:
            job(kernels)
            survived += 1
        except Exception:  # NumPy and CPython turn some MemoryErrors into others
            failures += 1
            survived = 0
        finally:
            _testcapi.remove_mem_hooks()
        if held_bytes() != start:
            gc.collect()
        assert held_bytes() == start, f"allocation {turn}"
        if survived == 100:
            break
    job(kernels)
    assert failures > 20


@needs_cpu
@pytest.mark.skipif(
    sys.version_info >= (3, 12), reason="CPython crashes when it cannot allocate a function"
)
@pytest.mark.parametrize("job", [round_trip, large_array, launch, edit])
def test_a_failed_host_allocation_leaves_nothing_and_the_library_works(job, kernels):
    pytest.importorskip("_testcapi")
    # Its own process, since the failure strikes whichever thread allocates next.
    run_isolated(f"""
        import test_failures
        test_failures.fail_each_host_allocation(test_failures.{job.__name__})
    """)
