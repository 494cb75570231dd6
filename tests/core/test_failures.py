"""A failure at each device call, and at each host allocation, in turn."""

import gc
import itertools
import pickle
import sys
import time
from contextlib import suppress

import numpy as np
import probes
import pyarrow as pa
import pytest
from heap_validator import validate
from shapes import Trace, assert_same, make_everything, make_traces
from support import needs_cpu, run_isolated

import cunest as cn
from cunest._native import ARENA_BYTES
from cunest.devices.select import get_device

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


def held_bytes():
    cn.synchronize()
    return probes.held_bytes()


@pytest.mark.parametrize("job", JOBS)
def test_a_failed_device_call_leaves_nothing_and_the_library_works(job, kernels, watched):
    job(kernels)
    gc.collect()
    start = held_bytes()
    for turn in itertools.count():
        with probes.failing(turn), suppress(cn.OutOfMemory):
            job(kernels)
        assert probes.copies_in_flight() == 0, f"call {turn}"
        if held_bytes() != start:
            gc.collect()
        assert held_bytes() == start, f"call {turn}"
        job(kernels)
        if not probes.has_failed():
            break
    assert turn > 5


def test_a_nest_whose_first_launch_failed_is_set_up_in_full_by_the_next(kernels, watched):
    for turn in range(4):
        used = [cn.zeros(cn.u8) for _ in range(3)]
        for nest in used:
            nest.reserve(1 << 20)
        for nest in used:
            nest.close()
        # It spans two zones, and so takes a second slab of state: one of those above.
        with cn.zeros(cn.u8, 300 << 20) as owner, cn.to_device(TRACES[:1]) as traces:
            kernels.mark[1, 1](traces)
            with probes.failing(turn), suppress(cn.OutOfMemory):
                kernels.mark[1, 1](traces, owner=owner)
            validate(owner)
    cn.trim()


def test_exported_memory_is_kept_until_the_whole_device_can_be_fenced(watched):
    gc.collect()
    start = held_bytes()
    with cn.to_device(np.ones(1000)) as nest:
        export = nest.root.__dlpack__()
    with probes.broken("record_everywhere", "capturing"):
        del export
        assert held_bytes() > start
    deadline = time.monotonic() + 10
    while held_bytes() > start:
        assert time.monotonic() < deadline


def test_a_device_that_has_faulted_is_not_reported_as_full(watched):
    device = get_device()
    too_much = device.total_memory + (1 << 30)
    if too_much > ARENA_BYTES:
        pytest.skip("the device has more memory than a nest can address")
    with cn.zeros(cn.u8) as nest:
        nest.reserve(1 << 20)
        with probes.broken("synchronize", "faulted"), pytest.raises(cn.KernelError):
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
@pytest.mark.skipif(
    np.__version__ < "2", reason="NumPy crashes when it cannot allocate an iterator"
)
@pytest.mark.parametrize("job", [round_trip, large_array, launch, edit])
def test_a_failed_host_allocation_leaves_nothing_and_the_library_works(job, kernels):
    pytest.importorskip("_testcapi")
    # Its own process, since the failure strikes whichever thread allocates next.
    run_isolated(f"""
        import test_failures
        test_failures.fail_each_host_allocation(test_failures.{job.__name__})
    """)
