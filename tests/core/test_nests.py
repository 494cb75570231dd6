"""A nest's life: its arguments, its release, its errors, and the process around it."""

import gc
import threading
import time
import weakref

import numpy as np
import probes
import pytest
from shapes import Trace, make_traces
from support import ON_GPU, UNDER_ASAN, needs_cpu, needs_gpu, new_stream, once, run_isolated

import cunest as cn
from cunest import _native
from cunest.compile.cuda import installation
from cunest.devices import select

SOURCE = """
__global__ void grow(cunest::vector<int64_t>& items, size_t count) { items.resize(count); }
__global__ void add_one(cunest::vector<int64_t>& items) { items.push_back(items.back() + 1); }
__global__ void scribble_late(cunest::vector<int64_t>& items, long long cycles) {
    for (long long start = clock64(); clock64() - start < cycles;) {}
    for (int64_t& item : items) item = -1;
}
__global__ void crash(cunest::vector<int64_t>& items) { *(volatile int*)items[0] = 1; }
"""
PRELUDE = "import cunest as cn, test_nests; kernels = cn.Module(test_nests.SOURCE).kernels"

pytestmark = pytest.mark.usefixtures("each_device")


@pytest.fixture(scope="module")
def kernels():
    return cn.Module(SOURCE).kernels


def test_stats_count_uploaded_blocks_exactly():
    with cn.to_device([np.zeros(n, np.float32) for n in (1, 0, 100_000)]) as nest:
        stats = nest.stats()
        # The root, its three elements, and the two arrays that are not empty.
        assert (stats.live_blocks, stats.live_bytes) == (4, 24 + 3 * 24 + 4 + 400_000)
        assert stats.live_bytes <= stats.reserved_bytes
        assert stats.failed_allocations == 0
        assert nest.leaks() == []


def test_zeros_are_empty_containers():
    with cn.zeros(Trace) as one, cn.zeros(Trace, 2) as two, cn.zeros(Trace, 0) as none:
        assert (one.to_host().id, one.to_host().peaks) == (0, [])
        assert [len(trace.samples) for trace in two.to_host()] == [0, 0]
        assert none.to_host() == []


@pytest.mark.parametrize(
    "use",
    [
        lambda nest: nest.to_host(),
        lambda nest: nest.root,
        lambda nest: nest.stats(),
        lambda nest: nest.leaks(),
        lambda nest: nest.reserve(1),
        lambda nest: nest.synchronize(),
        lambda nest: nest.__enter__(),
    ],
)
def test_a_closed_nest_refuses_all_but_closing(use):
    nest = cn.to_device([1])
    nest.close()
    nest.close()
    with pytest.raises(cn.ClosedError):
        use(nest)
    assert "closed" in repr(nest)


def test_dropping_the_last_reference_frees_at_once_and_a_view_is_one(kernels):
    start = cn.memory_in_use()
    gc.disable()
    try:
        nest = cn.to_device([1])
        kernels.grow[1, 1](nest, 1 << 20)
        view = nest.root
        del nest
        assert len(view) == 1 << 20
        assert cn.memory_in_use() > start + (8 << 20)
        del view
        assert cn.memory_in_use() == start
    finally:
        gc.enable()


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"limit": -1}, cn.ArgumentError, "limit"),
        ({"limit": 1e9}, cn.ArgumentError, "limit"),
        ({"limit": 1000}, cn.OutOfMemory, "1,000"),
        ({"limit": 1 << 20}, cn.OutOfMemory, "1,048,576"),
        ({"device": 99}, cn.ArgumentError, "device"),
        ({"device": "gpu"}, cn.ArgumentError, "device"),
        ({"stream": "default"}, cn.ArgumentError, "stream"),
        ({"stream": -5}, cn.ArgumentError, "stream"),
    ],
)
def test_bad_options_are_refused_with_nothing_allocated(options, error, words):
    start = cn.memory_in_use()
    with pytest.raises(error, match=words):
        cn.to_device(make_traces(10_000), **options)
    with pytest.raises(error, match=words):
        cn.zeros(Trace, 100_000, **options)
    assert cn.memory_in_use() == start


@pytest.mark.parametrize("n", [1 << 37, 1 << 60, 1 << 100])
def test_more_than_the_device_has_is_refused_quickly(n):
    with pytest.raises(cn.OutOfMemory):
        cn.zeros(cn.u8, n)
    with cn.zeros(cn.u8) as nest, pytest.raises(cn.OutOfMemory):
        nest.reserve(n)


@once
def test_one_nest_too_many_is_refused():
    run_isolated("""
        import pytest, cunest as cn
        from cunest.devices.select import get_device
        from cunest._native import Nest
        held = []
        with pytest.raises(cn.OutOfMemory, match="65,536 open nests"):
            while len(held) <= 65_536:
                held.append(Nest(get_device()))
        del held[-2:]
        assert cn.to_device([1, 2]).to_host() == [1, 2]
    """)


def test_leaving_with_raises_what_is_pending_and_still_frees(kernels):
    start = cn.memory_in_use()
    with pytest.raises(cn.OutOfMemory), cn.to_device([1], limit=1 << 20) as nest:
        kernels.grow[1, 1](nest, 1 << 20)
    assert cn.memory_in_use() == start


def test_leaving_with_keeps_the_users_own_exception(kernels):
    def fail():
        with cn.to_device([1], limit=1 << 20) as nest:
            kernels.grow[1, 1](nest, 1 << 20)
            raise KeyError

    with pytest.raises(KeyError):
        fail()


def test_synchronize_raises_each_nests_error_once(kernels):
    with cn.to_device([1], limit=1 << 20) as nest:
        kernels.grow[1, 1](nest, 1 << 20)
        with pytest.raises(cn.OutOfMemory, match="8,388,608 bytes"):
            cn.synchronize()
        kernels.add_one[1, 1](nest)
        assert nest.to_host() == [1, 2]


def test_a_closed_nests_memory_is_not_reused_under_its_kernel(kernels):
    nest = cn.to_device([0] * 100)
    kernels.scribble_late[1, 1, new_stream()](nest, 200_000_000)
    nest.close()
    with cn.to_device([7] * 100, stream=new_stream()) as other:
        cn.synchronize()
        assert other.to_host() == [7] * 100


def test_launches_with_more_owners_than_slots_keep_them_apart():
    source = """__global__ void late(int64_t* out, long long cycles) {
        for (long long start = clock64(); clock64() - start < cycles;) {}
        *out = int64_t(malloc(*out));
    }"""
    late = cn.Module(source).kernels.late
    nests = [cn.to_device(size) for size in range(1, 151)]
    for nest in nests:
        late[1, 1, new_stream()](nest, 20_000_000 if ON_GPU else 100_000)
    assert [[leak.size for leak in nest.leaks()] for nest in nests] == [[n] for n in range(1, 151)]


@needs_gpu
def test_a_capturing_stream_is_refused_for_all_but_launches(kernels):
    from driver import call, cu

    stream = new_stream()
    with cn.to_device([1]) as nest:
        with cn.Graph() as graph:
            kernels.add_one[1, 1](nest)
        nest.synchronize()
        call(cu.cuStreamBeginCapture, stream, cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED)
        try:
            with pytest.raises(cn.ArgumentError, match="captured"):
                cn.to_device([1], stream=stream)
            with pytest.raises(cn.ArgumentError, match="captured"):
                graph.launch(stream)
            kernels.add_one[1, 1, stream](nest)
        finally:
            call(cu.cuStreamEndCapture, stream)
        assert nest.to_host() == [1]


def test_eight_threads_create_launch_and_close(kernels):
    results = {}

    def work(number):
        for turn in range(50):
            with cn.to_device([number, turn]) as nest:
                kernels.add_one[1, 1](nest)
                results[number, turn] = nest.to_host()
            cn.memory_in_use()

    threads = [threading.Thread(target=work, args=(n,)) for n in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {(n, t): [n, t, t + 1] for n in range(8) for t in range(50)}


def test_dropping_an_export_never_waits_for_its_nest():
    """Or a thread that drops one while it holds another nest could deadlock with a launch."""
    start, nest = cn.memory_in_use(), cn.to_device(np.arange(3))
    exports = [nest.root.__dlpack__()]
    dropper = threading.Thread(target=lambda: (nest.close(), exports.clear()))
    with nest._core.settled():
        dropper.start()
        dropper.join(10)
        assert not dropper.is_alive()
    assert cn.memory_in_use() == start


def test_ctrl_c_in_a_launch_leaves_the_nests_usable_by_other_threads(kernels):
    run_isolated(f"""
        {PRELUDE}
        import random, signal, threading
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        nest, other, chance = cn.to_device([1]), cn.to_device([1]), random.Random(0)
        kernels.grow[1, 1](nest, 1, owner=other)
        for _ in range(300):
            try:
                signal.setitimer(signal.ITIMER_REAL, chance.uniform(1e-4, 6e-4))
                for _ in range(1000):  # a finaliser may swallow the interrupt
                    kernels.grow[1, 1](nest, 1, owner=other)
            except KeyboardInterrupt:
                pass
        user = threading.Thread(target=lambda: (nest.to_host(), other.to_host()), daemon=True)
        user.start()
        user.join(20)
        assert not user.is_alive()
    """)


@once
def test_a_launch_that_names_no_owner_gets_the_default_heap():
    """The sizes of shared memory that such a launch might have are in core/nest_test.cpp."""
    run_isolated("""
        import numpy as np, probes
        import cunest as cn

        module = cn.Module('extern "C" __global__ void keep(long* p) { *p = (long)malloc(9); }')
        raw = module.kernels._loader.home.code.function("keep")
        with cn.zeros(int, 1) as nest:
            module.kernels.keep[1, 1](nest)
            device, mine = nest._core.device, nest.root[0]
            where = np.uint64(nest._core.known[None].address)
            probes.library().serve_unseen_launches(probes.ON_GPU)
            raw.launch((1, 1, 1), (1, 1, 1), 0, where.tobytes())
            probes.wait_for_device()
            (default,) = [each.owner for each in probes.nests() if each.rootless]
            assert (device.holder(mine), device.holder(nest.root[0])) == (nest._core.owner, default)
    """)


@once
@needs_cpu
def test_ctrl_c_lets_threads_that_wait_for_growth_finish_their_allocation():
    run_isolated("""
        import signal, pytest
        import cunest as cn
        from heap_validator import validate

        fill = cn.Module('''__global__ void fill(int n) {
            for (int i = 0; i < n; ++i) malloc(1 + threadIdx.x * 100);
            while (*(volatile int*)&n) {}
        }''').kernels.fill
        fill[1, 1](0)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for _ in range(30):
            cn.trim()
            with cn.zeros(int) as nest:
                signal.setitimer(signal.ITIMER_REAL, 0.005)
                with pytest.raises(KeyboardInterrupt):
                    fill[400, 32](10_000, owner=nest)
                validate(nest)
    """)


@once
@needs_cpu
@pytest.mark.parametrize("blocks", [1, 400])
def test_ctrl_c_stops_an_endless_kernel_and_the_nest_stays_usable(blocks):
    run_isolated(f"""
        import signal, pytest
        import cunest as cn
        from heap_validator import validate

        kernels = cn.Module('''
            __global__ void spin(volatile int* p) {{ while (*p >= 0) {{}} }}
            __global__ void churn(int* p) {{ for (;;) free(malloc(1 + ++*p % 50000)); }}
            __global__ void set(int* p) {{ *p = 7; free(malloc(100)); }}''').kernels
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        with cn.zeros(cn.i32) as nest:
            for kernel in [kernels.spin] + [kernels.churn] * 10:
                signal.setitimer(signal.ITIMER_REAL, 0.03)
                with pytest.raises(KeyboardInterrupt):
                    kernel[{blocks}, 32](nest)
                validate(nest)
            kernels.set[1, 1](nest)
            assert nest.to_host() == 7
    """)


@once
@pytest.mark.parametrize(
    "work",
    [
        "cn.to_device([1])",
        "cn.to_device(array)",
        "nest.to_host()",
        "nest.root.append(Slow())",
        "cn.to_device([Slow()] * 9, list[int])",
        "kernels.add_one[1, 1](nest)",
    ],
)
def test_the_process_exits_cleanly_while_a_daemon_thread_works(kernels, work):
    for _ in range(2):
        run_isolated(f"""
            {PRELUDE}
            import threading, time, numpy as np
            array, nest = np.ones(1 << 20), cn.to_device([1] * 100_000)
            class Slow:
                def __index__(self):
                    time.sleep(1e-4)
                    return 1
            def loop():
                while True: {work}
            {work}
            threading.Thread(target=loop, daemon=True).start()
            time.sleep(0.1)
        """)


@once
def test_the_smallest_limit_is_the_one_that_the_error_names():
    with pytest.raises(cn.OutOfMemory, match="at least 131,072 bytes"):
        cn.to_device([1], limit=0)
    assert cn.to_device([1], limit=131_072).to_host() == [1]


@once
@pytest.mark.parametrize(
    ("value", "type"),
    [
        (np.arange(6, dtype="f4").reshape(2, 3), None),
        ([1, 2, 3], None),
        ([(1, 2), (3, 4)], list[tuple[cn.i16, cn.i16]]),
        (2.5, None),
    ],
)
def test_numpy_takes_a_nest_of_numbers_as_its_array(value, type):
    expected = np.asarray(value, np.int16 if type else None)
    with cn.to_device(value, type) as nest:
        np.testing.assert_array_equal(np.asarray(nest), expected, strict=True)
        assert np.sum(nest) == expected.sum()


@once
def test_a_nest_that_is_taken_for_its_value_says_where_that_is():
    with cn.to_device(make_traces(2)) as nest:
        for use in (len, lambda n: n[0], lambda n: n.__setitem__(0, 1), lambda n: n.shape):
            with pytest.raises((TypeError, AttributeError), match=r"nest\.root"):
                use(nest)
        with pytest.raises(cn.ArgumentError, match="to_host"):
            np.asarray(nest)
        assert nest
        assert not hasattr(nest, "shape")


def test_modules_may_use_each_others_heaps():
    source = "__device__ void* kept; __global__ void keep(int n) { kept = malloc(n); }"
    first, second = cn.Module(source), cn.Module(source)
    first.kernels.keep[1, 1](5, owner=second.heap)
    second.kernels.keep[1, 1](7, owner=first.heap)
    cn.synchronize()
    assert [[leak.size for leak in m.heap.leaks()] for m in (first, second)] == [[7], [5]]


@needs_gpu
def test_the_default_stream_is_refused_and_leaves_a_blocking_capture_whole(kernels):
    from driver import call, cu

    stream = call(cu.cuStreamCreate, 0)
    with cn.to_device([1]) as nest:
        kernels.add_one[1, 1](nest)
        nest.synchronize()
        call(cu.cuStreamBeginCapture, stream, cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL)
        for use in (lambda: cn.to_device([1]), lambda: kernels.add_one[1, 1](nest)):
            with pytest.raises(cn.ArgumentError, match="non-blocking"):
                use()
        call(cu.cuGraphDestroy, call(cu.cuStreamEndCapture, stream))
        assert nest.to_host() == [1, 2]


@needs_gpu
def test_waiting_does_not_spoil_a_graph_that_another_library_captures(kernels):
    from driver import call, cu

    stream = new_stream()
    with cn.to_device([1]) as nest:
        kernels.scribble_late[1, 1, new_stream()](nest, 100_000_000)
        call(cu.cuStreamBeginCapture, stream, cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL)
        nest.synchronize()
        call(cu.cuGraphDestroy, call(cu.cuStreamEndCapture, stream))
        assert nest.to_host() == [-1]


def test_trim_gives_the_pool_back():
    committed = probes.committed_bytes
    cn.zeros(cn.u8).close()
    cn.trim()
    start = committed()
    with cn.zeros(cn.u8) as nest:
        nest.reserve(256 << 20)
    assert committed() >= start + (200 << 20)
    cn.trim()
    assert committed() == start


def test_the_growth_thread_sleeps_while_no_kernel_runs(kernels):
    def switches():
        tasks = probes.threads_named("cunest-grower")
        lines = [line for task in tasks for line in (task / "status").read_text().splitlines()]
        return [line for line in lines if "ctxt_switches" in line]

    with cn.to_device([1]) as nest:
        kernels.grow[1, 1](nest, 1 << 20)
        nest.synchronize()
        time.sleep(0.3)
        before = switches()
        if not before:
            pytest.skip("this system does not name threads")
        time.sleep(0.2)
        assert switches() == before


def test_a_module_is_unloaded_when_it_is_dropped():
    module = cn.Module(SOURCE)
    with cn.to_device([1]) as nest:
        module.kernels.add_one[1, 1](nest)
        heap = weakref.ref(module.heap)
        del module
        cn.synchronize()
        gc.collect()
        assert heap() is None
        assert nest.to_host() == [1, 2]


def test_a_fault_is_a_kernel_error_and_close_still_works(kernels):
    run_isolated(f"""
        {PRELUDE}
        import pytest
        nest, other, is_fatal = cn.to_device([8]), cn.to_device([1]), {probes.queues_work()}
        kernels.crash[1, 1](nest)
        with pytest.raises(cn.KernelError, match="only close" if is_fatal else "crash"):
            nest.to_host()
        if is_fatal:
            with pytest.raises(cn.KernelError, match="only close"):
                other.to_host()
        else:
            kernels.add_one[1, 1](nest)
            assert nest.to_host() == [8, 9]
        nest.close(), other.close()
        assert cn.memory_in_use() == 0
    """)


def test_the_process_exits_cleanly_with_open_nests_and_queued_kernels(kernels):
    output = run_isolated(f"""
        {PRELUDE}
        import sys
        sys.stderr = sys.stdout
        nests = [cn.to_device([1]) for _ in range(3)]
        views = [nest.root for nest in nests]
        nests.append(nests)
        kernels.scribble_late[1, 1](nests[0], 100_000_000)
        kernels.grow[1, 1](nests[1], 1 << 22)
    """)
    assert output == ""


def test_after_fork_inherited_objects_raise_and_the_parent_is_unharmed(kernels):
    run_isolated(f"""
        {PRELUDE}
        import os, sys, probes, pytest
        nest = cn.to_device([1])
        kernels.add_one[1, 1](nest)
        view = nest.root
        if {UNDER_ASAN}:  # Its malloc stays locked in the child if another thread is inside it.
            probes.wait_for_deferring_threads()
        if os.fork() == 0:
            for use in (nest.to_host, lambda: view[0], lambda: kernels.add_one[1, 1](nest)):
                with pytest.raises(cn.ClosedError, match="fork"):
                    use()
            nest.close()
            del nest, view
            assert cn.memory_in_use() == 0
            if {ON_GPU}:
                with pytest.raises(cn.ClosedError, match="spawn"):
                    cn.to_device([5])
            else:
                own = cn.to_device([5])
                cn.Module(test_nests.SOURCE).kernels.add_one[1, 1](own)
                assert own.to_host() == [5, 6]
            sys.exit(0)
        assert os.wait()[1] == 0
        kernels.add_one[1, 1](nest)
        assert nest.to_host() == [1, 2, 3]
    """)


def test_a_host_that_does_not_answer_costs_a_bounded_wait(kernels):
    run_isolated(f"""
        {PRELUDE}
        import pytest
        import probes
        from heap_validator import validate
        nest = cn.to_device([1])
        probes.library().stop_growth({ON_GPU})
        kernels.grow[1, 1](nest, 1 << 20)
        with pytest.raises(cn.OutOfMemory, match="did not answer in time.*reserve"):
            nest.synchronize()
        nest.reserve(32 << 20)
        kernels.grow[1, 1](nest, 1 << 20)
        assert len(nest.root) == 1 << 20
        validate(nest)
    """)


@needs_cpu
@once
def test_a_full_device_gives_a_clear_error_and_memory_moves_between_nests(kernels):
    run_isolated(f"""
        import probes
        probes.library().set_cpu_memory(256 << 20)
        {PRELUDE}
        import pytest, test_heap
        heap = cn.Module(test_heap.SOURCE).kernels
        first, second = cn.zeros(cn.u64, 40_000), cn.zeros(cn.u64, 40_000)
        for nest in (first, second, first):
            heap.fill.forall(40_000)(nest, 8192)
            with pytest.raises(cn.OutOfMemory, match="the CPU .* has too little left"):
                nest.synchronize()
            assert nest.stats().live_bytes > 200 << 20
            with pytest.raises(cn.OutOfMemory, match="too little left"):
                cn.zeros(cn.u8, 100 << 20)
            heap.thin.forall(40_000)(nest, 0)
        # A nest that never came near the end gives way too.
        cn.trim()
        for nest, count in ((first, 10_240), (second, 25_600)):
            heap.fill[count // 256, 256](nest, 8192)
            assert nest.stats().live_blocks == count + 2
            heap.thin.forall(count)(nest, 0)
        # And so does one that is only an argument of the launch.
        with cn.zeros(cn.u8) as owner:
            heap.fill[100, 256](second, 8192, owner=owner)
            assert owner.stats().live_blocks == 25_600 + 1
    """)


@once
def test_the_back_end_is_chosen_by_the_environment():
    code = """
        import cunest as cn
        try:
            print(cn.backend())
        except cn.Error as error:
            print(error)
    """
    assert run_isolated(code, {"CUNEST_BACKEND": "cpu"}) == "cpu\n"
    assert "'cuda' or 'cpu'" in run_isolated(code, {"CUNEST_BACKEND": "gpu"})
    asked = run_isolated(code, {"CUNEST_BACKEND": "cuda", "CUDA_VISIBLE_DEVICES": ""})
    assert "no NVIDIA driver with a usable GPU" in asked


@pytest.mark.parametrize(("version", "extra"), [(12080, "cu12"), (13000, "cu13")])
@once
def test_a_driver_without_the_extra_gets_a_warning(monkeypatch, version, extra):
    monkeypatch.delenv("CUNEST_BACKEND", raising=False)
    monkeypatch.setattr(_native, "driver_version", lambda: version)
    monkeypatch.setattr(installation, "has_cuda_extra", lambda version: False)
    with pytest.warns(RuntimeWarning, match=rf"pip install 'cunest\[{extra}\]'"):
        assert select.backend.__wrapped__() == "cpu"


@needs_cpu  # on a GPU, the driver's own buffers take longer to settle
@once
def test_many_cycles_leave_memory_flat():
    run_isolated("""
        import soak
        host, pool, _ = soak.growth(15_000)
        assert host < 1 << 20 and pool == 0, (host, pool)
    """)


@pytest.mark.parametrize("name", ["n", "limit", "device"])
def test_an_array_in_place_of_an_integer_is_refused_by_name(name):
    with pytest.raises(cn.ArgumentError, match=f"^{name}: expected"):
        cn.zeros(int, **{name: np.array([0, 0])})
