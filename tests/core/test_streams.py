"""The order of work across streams and Python threads.

Each test of an order also runs with that order taken out, to show that the test would notice.
"""

import contextlib
import gc
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import probes
import pytest
from numpy.typing import NDArray
from support import ON_GPU, needs_cpu, needs_gpu, new_stream, run_isolated

import cunest as cn

SOURCE = """
__device__ void dawdle(long long cycles) {
    for (long long start = clock64(); clock64() - start < cycles;) {}
}
__global__ void set_late(int* value, int to, long long cycles) { dawdle(cycles); *value = to; }
__global__ void times_ten(int* value) { *value *= 10; }
__global__ void append_size(cunest::vector<int>& sizes) { sizes.push_back(sizes.size()); }
__global__ void count_up(cunest::vector<cunest::vector<int>>& rows, const int* lengths) {
    for (int k = 0; k < lengths[threadIdx.x]; ++k) rows[threadIdx.x].push_back(k);
}
__global__ void await_flag(int& seen, const int* flag, long long cycles) {
    for (long long start = clock64(); !seen && clock64() - start < cycles;)
        seen = *(const volatile int*)flag;
}
"""

LONG = 400_000_000

pytestmark = pytest.mark.usefixtures("each_device")


@pytest.fixture(scope="module")
def kernels():
    return cn.Module(SOURCE).kernels


@pytest.fixture(autouse=True)
def no_garbage():
    """Unloading an earlier test's module waits for the whole device, which would order the work."""
    gc.collect()
    cn.synchronize()


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


class Unordered:
    """A producer that ignores the consumer's stream."""

    def __init__(self, array):
        self.array = array
        self.__dlpack_device__ = array.__dlpack_device__

    def __dlpack__(self, stream=None, **options):
        return self.array.__dlpack__(stream=-1, **options)


class WithStream:
    def __init__(self, array, stream):
        self.array = array
        self.__cuda_array_interface__ = array.__cuda_array_interface__ | {
            "version": 3,
            "stream": stream,
        }


@pytest.mark.parametrize(("ordered", "expected"), [(True, 70), (False, 7)])
def test_launches_on_one_nest_are_ordered_across_streams(kernels, watched, ordered, expected):
    first, second = new_stream(), new_stream()
    with cn.zeros(cn.i32) as nest:
        # A kernel's first launch may wait for the whole device.
        kernels.set_late[1, 1, first](nest, 0, 0)
        kernels.times_ten[1, 1, second](nest)
        nest.synchronize()
        with probes.broken("stream_wait", "" if ordered else "dropped"):
            kernels.set_late[1, 1, first](nest, 7, LONG)
            kernels.times_ten[1, 1, second](nest)
        probes.wait_for_device()
        assert nest.to_host() == expected


@needs_gpu
@pytest.mark.parametrize(
    ("wrap", "expected"),
    [
        (lambda tensor, stream: tensor, 7),
        (lambda tensor, stream: Unordered(tensor), 0),
        (lambda tensor, stream: WithStream(tensor, stream.cuda_stream), 7),
        (lambda tensor, stream: WithStream(tensor, None), 0),
    ],
    ids=["dlpack", "dlpack unordered", "interface", "interface unordered"],
)
def test_an_upload_waits_for_the_producer(kernels, torch, wrap, expected):
    producer, consumer = torch.cuda.Stream(), torch.cuda.Stream()
    tensor = torch.zeros(1, dtype=torch.int32, device="cuda")
    # The first round loads kernels and pins memory, which may wait for the whole device.
    for value, cycles in [(0, 0), (7, LONG)]:
        torch.cuda.synchronize()
        with torch.cuda.stream(producer):
            kernels.set_late[1, 1, producer](tensor, value, cycles)
            with cn.to_device(wrap(tensor, producer), NDArray[np.int32], stream=consumer) as nest:
                got = nest.to_host()
    torch.cuda.synchronize()
    assert got == [expected]


@needs_gpu
@pytest.mark.parametrize(("names_stream", "expected"), [(True, 70), (False, 7)])
def test_a_producer_that_names_its_stream_is_held_back(kernels, torch, names_stream, expected):
    producer, consumer = torch.cuda.Stream(), torch.cuda.Stream()
    tensor = torch.zeros(1, dtype=torch.int32, device="cuda")
    array = WithStream(tensor, producer.cuda_stream if names_stream else None)
    for cycles in (0, LONG):
        torch.cuda.synchronize()
        kernels.set_late[1, 1, consumer](array, 7, cycles)
        with torch.cuda.stream(producer):
            tensor *= 10
    torch.cuda.synchronize()
    assert tensor.item() == expected


@needs_gpu
@pytest.mark.parametrize("name", ["torch", "cupy"])
def test_an_array_like_the_last_is_still_checked_ordered_and_kept(kernels, torch, name):
    """Such an array is read by its own attributes, and not through DLPack."""
    library = pytest.importorskip(name)
    options = {"device": "cuda"} if name == "torch" else {}
    side = torch.cuda.Stream() if name == "torch" else library.cuda.Stream(non_blocking=True)
    for cycles in (0, 0, LONG):
        with torch.cuda.stream(side) if name == "torch" else side:
            array = library.zeros(2 + bool(cycles), dtype=library.int32, **options)
            kernels.set_late[1, 1, side](array, 7, cycles)
            kernels.times_ten[1, 1, new_stream()](array)
        torch.cuda.synchronize()
        assert array.tolist()[:2] == [70, 0]
    for unlike, words in [(array[::2], "contiguous"), (array.view(library.float32), "float32")]:
        with pytest.raises(cn.ArgumentError, match=words):
            kernels.times_ten[1, 1](unlike)
    if name == "torch":
        with pytest.raises(cn.ArgumentError, match="host memory"):
            kernels.times_ten[1, 1](array.cpu())
    kept = weakref.ref(array)
    kernels.set_late[1, 1](array, 1, LONG)
    del array, unlike
    gc.collect()
    assert kept() is not None
    cn.synchronize()
    assert kept() is None


def test_a_tensor_goes_in_on_a_side_stream_and_ragged_tensors_come_out(kernels, torch):
    side = torch.cuda.Stream() if ON_GPU else None
    with torch.cuda.stream(side) if ON_GPU else contextlib.nullcontext():
        lengths = torch.tensor([0, 1, 3], dtype=torch.int32, device=cn.backend())
        kernels.set_late[1, 1, side](lengths, 2, LONG)
        with cn.zeros(list[cn.i32], 3, stream=side) as rows:
            kernels.count_up[1, 3, side](rows, lengths)
            offsets, values = map(torch.from_dlpack, rows.root.flatten())
        assert values.device == lengths.device
        assert (offsets.tolist(), values.tolist()) == ([0, 2, 3, 6], [0, 1, 0, 0, 1, 2])


@needs_gpu
def test_memory_is_not_reused_under_a_consumer_s_queued_work(kernels, torch):
    side, late = torch.cuda.Stream(), torch.zeros(1, dtype=torch.int32, device="cuda")
    for cycles in (0, LONG):
        with torch.cuda.stream(side):
            exported = torch.from_dlpack(cn.to_device(np.ones(1000, np.int32)).root)
            kernels.set_late[1, 1, side](late, 0, cycles)
            total = exported.sum()
            del exported
        with cn.to_device(np.zeros(1000, np.int32)):
            side.synchronize()
        assert total.item() == 1000


@needs_gpu
def test_separate_nests_overlap(kernels, torch):
    def flag_is_seen(value, cycles):
        first, second = torch.cuda.Stream(), torch.cuda.Stream()
        with cn.zeros(cn.i32, 1) as flag, cn.zeros(cn.i32) as seen:
            kernels.await_flag[1, 1, first](seen, torch.from_dlpack(flag.root), cycles)
            kernels.set_late[1, 1, second](flag, value, 0)
            return seen.to_host()

    assert not flag_is_seen(0, 0)
    # The driver may put any two streams in one hardware queue, so several pairs are tried.
    assert any(flag_is_seen(1, 5 * LONG) for _ in range(4))


def test_the_default_stream_keeps_its_order_when_the_bindings_use_per_thread_streams():
    code = """
        import cunest as cn
        from support import new_stream
        from test_streams import LONG, SOURCE

        kernels, side = cn.Module(SOURCE).kernels, new_stream()
        with cn.zeros(cn.i32) as nest:
            for cycles in (0, LONG):
                kernels.set_late[1, 1, side](nest, 7, cycles)
                kernels.times_ten[1, 1](nest)
                assert nest.to_host() == 70
        # A launch that did not wait for this copy would be overwritten by it.
        with cn.to_device([1] * (1 << 22), list[cn.i32]) as nest:
            kernels.times_ten[1, 1](nest)
            assert nest.root[0] == 10
    """
    run_isolated(code, {"CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM": "1"})


@needs_gpu
@pytest.mark.parametrize(
    "work",
    [
        "assert cn.to_device(ones).to_host().sum() == len(ones); cn.synchronize(); cn.trim()",
        "new = cn.Module(SOURCE); new.kernels.times_ten[1, 1](nest); assert nest.to_host() == 10",
        "del module; gc.collect()",
    ],
    ids=["transfers", "loading", "unloading"],
)
def test_work_beside_a_capture_does_not_spoil_it(work):
    run_isolated(f"""
        import gc
        import numpy as np
        import cunest as cn
        from driver import call, cu
        from support import new_stream
        from test_streams import SOURCE

        module, nest, stream = cn.Module(SOURCE), cn.to_device(1, cn.i32), new_stream()
        ones = np.ones(8 << 20)
        call(cu.cuStreamBeginCapture, stream, cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL)
        {work}
        call(cu.cuGraphDestroy, call(cu.cuStreamEndCapture, stream))
    """)


def test_python_threads_run_while_one_waits_for_a_kernel(kernels, torch):
    flag = torch.zeros(1, dtype=torch.int32, device=cn.backend()).fill_(0)
    side = torch.cuda.Stream() if ON_GPU else None

    def raise_flag():
        time.sleep(0.2)
        with torch.cuda.stream(side) if ON_GPU else contextlib.nullcontext():
            flag.fill_(1)

    with cn.zeros(cn.i32) as seen:
        kernels.await_flag[1, 1](seen, flag, 0)
        seen.synchronize()
        thread = threading.Thread(target=raise_flag)
        thread.start()
        kernels.await_flag[1, 1](seen, flag, 20 * LONG)
        assert seen.to_host() == 1
        thread.join()


def test_eight_threads_share_one_nest(kernels):
    streams = [new_stream() for _ in range(7)] + [2]

    def work(stream):
        for _ in range(50):
            kernels.append_size[1, 1, stream](nest)
            sizes = nest.to_host()
            assert sizes == list(range(len(sizes)))

    with cn.zeros(list[cn.i32]) as nest, ThreadPoolExecutor(8) as pool:
        list(pool.map(work, streams))
        assert nest.to_host() == list(range(400))


@needs_cpu
def test_a_launch_and_a_close_do_not_wait_and_the_memory_is_kept(kernels, watched):
    stream = new_stream()
    kernels.append_size[1, 1](warm := cn.zeros(list[cn.i32]))
    warm.synchronize()
    start = probes.held_bytes()
    with probes.paused(stream):
        nest = cn.to_device([5], list[cn.i32], stream=stream)
        kernels.append_size[1, 1, stream](nest)
        assert "busy" in repr(nest.root)
        nest.close()
        time.sleep(0.02)
        assert probes.held_bytes() > start
    deadline = time.monotonic() + 10
    while probes.held_bytes() > start:  # with no further call of cunest's
        assert time.monotonic() < deadline


@needs_cpu
def test_exported_memory_is_kept_under_any_stream_s_work(watched):
    start, stream = probes.held_bytes(), new_stream()
    with cn.to_device(np.ones(1000)) as nest:
        export = nest.root.__dlpack__()
    with probes.paused(stream):
        del export
        time.sleep(0.02)
        assert probes.held_bytes() > start
    cn.synchronize()
    assert probes.held_bytes() == start


def test_two_nests_in_turn_keep_their_own_slots(kernels, watched):
    with cn.zeros(list[cn.i32]) as first, cn.zeros(list[cn.i32]) as second:
        before = probes.count("store")
        for nest in (first, second) * 50:
            kernels.append_size[1, 1](nest)
        assert probes.count("store") - before <= 2
        assert first.to_host() == second.to_host() == list(range(50))


@pytest.mark.parametrize("size", [3, 1024, 48 << 10])
def test_a_size_in_the_place_of_the_stream_is_refused_with_the_order(kernels, size):
    with cn.zeros(cn.i32) as nest, pytest.raises(cn.ArgumentError, match="stream, shared_bytes"):
        kernels.times_ten[1, 1, size](nest)


def test_eight_threads_convert_their_own_rows():
    def work(seed):
        rng = np.random.default_rng(seed)
        for _ in range(10):
            offsets = np.cumsum([0, *rng.integers(0, 50, 3000)])
            values = rng.random(offsets[-1])
            with cn.from_offsets(offsets, values) as nest:
                flat = [part.to_host() for part in nest.root.flatten()]
            assert all(map(np.array_equal, flat, (offsets, values)))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
