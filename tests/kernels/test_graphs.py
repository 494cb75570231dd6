"""Launches that are recorded and replayed, and grids that cover a shape or a list."""

import gc
import threading
from dataclasses import dataclass, field
from types import SimpleNamespace

import numpy as np
import probes
import pytest
from heap_validator import validate
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ON_GPU, needs_cpu, needs_gpu, new_stream, once

import cunest as cn

SOURCE = """
using Numbers = cunest::vector<int64_t>;
__device__ size_t position() { return blockIdx.x * size_t(blockDim.x) + threadIdx.x; }

__global__ void add(int64_t* to, int64_t n) { *to += n; }
__global__ void times(int64_t* to, int64_t n) { *to *= n; }
__global__ void push(Numbers& list, int64_t n) { list.push_back(n); }
__global__ void lengthen(Numbers& list, size_t by) { list.resize(list.size() + by); }
__global__ void leak(size_t bytes) { *static_cast<volatile char*>(malloc(bytes)) = 1; }
__global__ void age(Numbers& list) { if (position() < list.size()) ++list[position()]; }
__global__ void count_threads(unsigned long long* total) { atomicAdd(total, 1ull); }
__global__ void fill_bag(cunest::bag<int64_t>& bag) { bag.push(position()); }
__global__ void grow_rows(World& world, size_t by) { world.rows.resize(world.rows.size() + by); }
__global__ void mark(int* cells, int w, int h, int d) {
    const int x = position(), y = blockIdx.y * blockDim.y + threadIdx.y;
    const int z = blockIdx.z * blockDim.z + threadIdx.z;
    if (x < w && y < h && z < d) ++cells[(z * h + y) * w + x];
}
__global__ void crash(int64_t* to) { *(volatile int*)*to = 1; }
"""

pytestmark = pytest.mark.usefixtures("each_device")


@dataclass
class World:
    ages: list[int] = field(default_factory=list)
    rows: list[list[int]] = field(default_factory=list)


@pytest.fixture(scope="module")
def kernels():
    return cn.Module(SOURCE, types=[World]).kernels


def test_launches_are_recorded_and_not_run_and_then_replayed_in_order(kernels):
    with cn.to_device(1) as number:
        with cn.Graph() as step:
            kernels.add[1, 1, new_stream()](number, 2)
            kernels.times[1, 1](number, 3)
            kernels.add.forall(0)(number, 100)
        assert number.to_host() == 1
        expected = 1
        for stream in (None, new_stream(), 2, new_stream()):
            step.launch(stream)
            kernels.add[1, 1, new_stream()](number, 5)
            expected = (expected + 2) * 3 + 5
        assert number.to_host() == expected


def test_a_nest_grows_during_replays_and_forall_follows_its_length(kernels):
    with cn.to_device(World()) as world:
        ages = world.root.ages
        with cn.Graph() as step:
            kernels.lengthen[1, 1](ages, 3000)
            kernels.age.forall(ages)(ages)
        for _ in range(30):
            step.launch()
        assert world.to_host().ages == np.repeat(np.arange(30, 0, -1), 3000).tolist()
        assert world.leaks() == []
        validate(world)


def test_a_graph_keeps_its_nests_arrays_and_code_alive():
    start, total = cn.memory_in_use(), cn.zeros(int, 1)
    source = (
        "__global__ void add(int64_t* to, const int64_t* a, const int64_t* b) { *to += *a + *b; }"
    )

    array = cn.to_device([10]).root
    exporter = SimpleNamespace(__dlpack_device__=array.__dlpack_device__)
    capsule, exporter.__dlpack__ = array.__dlpack__(), lambda **_: capsule
    with cn.Graph() as step:
        cn.Module(source).kernels.add[1, 1](total, cn.to_device([1]), exporter)
    del array, exporter
    capsule = None
    gc.collect()
    cn.trim()
    with cn.to_device([7]), cn.to_device([7]):
        step.launch()
        step.launch()
    del step
    assert total.to_host() == [22]
    total.close()
    cn.synchronize()
    assert cn.memory_in_use() == start


def test_a_closed_nest_makes_the_next_launch_an_error(kernels):
    with cn.zeros(int) as kept, cn.zeros(int) as closed:
        with cn.Graph() as step:
            kernels.add[1, 1](kept, 1)
            kernels.add[1, 1](closed, 1)
        step.launch()
        closed.close()
        with pytest.raises(cn.ClosedError):
            step.launch()
        assert kept.to_host() == 1


def test_a_call_that_must_wait_is_refused_while_recording(kernels):
    with cn.to_device(World([1])) as world:
        calls = [world.to_host, world.stats, cn.synchronize, lambda: world.root.ages[0]]
        calls += [lambda: world.root.ages.append(2), lambda: len(world.root.rows)]
        with cn.Graph() as step:
            for call in calls:
                with pytest.raises(cn.ArgumentError, match="being recorded"):
                    call()
            elsewhere = threading.Thread(target=lambda: world.root.ages.append(5))
            elsewhere.start()
            elsewhere.join()
            kernels.push[1, 1](world.root.ages, 9)
        step.launch()
        assert world.to_host().ages == [1, 5, 9]


@once
def test_a_graph_that_is_misused_says_how(kernels):
    graph, done = cn.Graph(), cn.Graph()
    with done:
        pass
    done.launch()
    with pytest.raises(cn.ArgumentError, match="not been recorded"):
        graph.launch()
    with pytest.raises(KeyError), graph:  # noqa: PT012
        for misuse, words in [
            (graph.launch, "still being"),
            (done.launch, "while another"),
            (cn.Graph().__enter__, "already recording"),
        ]:
            with pytest.raises(cn.ArgumentError, match=words):
                misuse()
        raise KeyError
    with pytest.raises(cn.ArgumentError, match="exception ended"):
        graph.launch()
    with pytest.raises(cn.ArgumentError, match="recorded once"):
        done.__enter__()


def test_a_recorded_address_is_never_used_once_its_data_has_moved(kernels):
    with cn.to_device([1]) as nest:
        kernels.add[1, 1](nest, 1)
        with cn.Graph() as step:
            kernels.add[1, 1](nest, 10)
        kernels.age[1, 1](nest)  # it could have moved them, and did not
        step.launch()
        kernels.lengthen[1, 1](nest, 100)
        with pytest.raises(cn.ArgumentError, match="root has moved"):
            step.launch()
        with cn.Graph():
            kernels.lengthen[1, 1](nest, 100)
            with pytest.raises(cn.ArgumentError, match="'to' may be moved by an earlier kernel"):
                kernels.add[1, 1](nest, 10)
        assert nest.root[0] == 13


@once
def test_a_graph_is_refused_once_a_template_has_moved_its_variables():
    module = cn.Module(
        "__device__ int n; __global__ void bump() { ++n; } template <int k> __global__ void t() {}"
    )
    with cn.Graph() as step:
        module.kernels.bump[1, 1]()
    step.launch()
    assert module.globals.n == 1
    module.kernels["t<1>"]
    with pytest.raises(cn.ArgumentError, match="new build"):
        step.launch()


@once
@needs_cpu
def test_a_fault_ends_the_replay_and_is_raised_once(kernels):
    with cn.to_device(8) as nest:
        with cn.Graph() as step:
            kernels.crash[1, 1](nest)
            kernels.add[1, 1](nest, 1)
        step.launch()
        with pytest.raises(cn.KernelError, match="crash"):
            nest.synchronize()
        assert nest.to_host() == 8


@pytest.mark.parametrize(("owners", "replays"), [(40, 10_000 if ON_GPU else 30), (150, 3)])
def test_replays_give_each_block_to_its_owner_while_other_threads_launch(kernels, owners, replays):
    nests, stop, wrong = [cn.zeros(cn.u8) for _ in range(owners)], threading.Event(), []
    with cn.Graph() as step:
        for size, nest in enumerate(nests, 1):
            kernels.leak[1, 1](size, owner=nest)

    def disturb(size, stream):
        while not stop.is_set():
            with cn.zeros(cn.u8) as nest:
                kernels.leak[1, 1, stream](size, owner=nest)
                wrong.extend([size] * ([leak.size for leak in nest.leaks()] != [size]))

    threads = [threading.Thread(target=disturb, args=(900 + n, new_stream())) for n in range(3)]
    for thread in threads:
        thread.start()
    try:
        for turn in range(replays):
            step.launch()
            if turn % 100 == 0:
                nests[0].synchronize()
        nests[0].synchronize()
    finally:
        stop.set()
        for thread in threads:
            thread.join()
    assert wrong == []
    found = [(s.live_blocks - 1, s.live_bytes - 1) for s in (nest.stats() for nest in nests)]
    assert found == [(replays, replays * size) for size in range(1, owners + 1)]


def test_any_graphs_and_launches_equal_the_same_steps_in_python(kernels):
    steps = st.lists(st.tuples(st.integers(0, 2), st.integers(-9, 9)), max_size=5)
    streams = [None, new_stream(), new_stream()]

    @settings(max_examples=25)
    @given(st.lists(steps, min_size=1, max_size=3), st.lists(st.integers(0, 99), max_size=12))
    def check(recorded, order):
        nests, model, graphs = [cn.zeros(list[int]) for _ in range(3)], [[], [], []], []
        for launches in recorded:
            with cn.Graph() as graph:
                for which, value in launches:
                    kernels.push[1, 1](nests[which], value)
            graphs.append(graph)
        for choice in order:
            launches, stream = recorded[choice % len(graphs)], streams[choice // 7 % 3]
            if choice < 70:
                graphs[choice % len(graphs)].launch(stream)
            for which, value in launches:
                model[which].append(value)
                if choice >= 70:
                    kernels.push[1, 1, stream](nests[which], value)
        assert [nest.to_host() for nest in nests] == model

    check()


@pytest.mark.parametrize("shape", [(5,), (33, 9), (640, 3), (1, 70), (17, 5, 9), (0, 4), (4, 0, 2)])
def test_forall_covers_each_cell_of_a_shape_once(kernels, shape):
    width, height, depth = (*shape, 1, 1)[:3]
    with cn.zeros(cn.i32, width * height * depth) as cells:
        kernels.mark.forall(shape)(cells, width, height, depth)
        assert cells.to_host() == [1] * (width * height * depth)


def test_forall_covers_a_container_as_it_is_when_the_kernel_runs(kernels):
    def threads_for(container):
        with cn.zeros(cn.u64) as total:
            kernels.count_threads.forall(container)(total)
            return total.to_host()

    with cn.to_device(World([], [[]])) as world, cn.zeros(cn.Bag[int]) as bag:
        row = world.root.rows[0]
        age_row = kernels.age.forall(row)
        for by in (1, 255, 1, 5000):
            kernels.lengthen[1, 1](row, by)
            kernels.grow_rows[1, 1](world, 100)
            age_row(row)
            assert len(row) <= threads_for(row) < len(row) + 256
        assert row[:258].tolist() == [4] + [3] * 255 + [2, 1]
        kernels.fill_bag[3, 200](bag)
        assert threads_for(bag) == 768
        with cn.to_device(np.zeros((300, 40))) as grid, cn.to_device((1.0,) * 33) as fixed:
            assert [threads_for(each) for each in (grid, grid.root[0], fixed.root)] == [512, 64, 64]
        for bad, words in [(world, "not World"), ((1, 2, 3, 4), "not 4"), ((2, -1), "forall's y")]:
            with pytest.raises(cn.ArgumentError, match=words):
                kernels.count_threads.forall(bad)


@once
@needs_cpu
def test_neither_a_replay_nor_a_covering_launch_waits(kernels, watched):
    with cn.to_device(World()) as world:
        ages = world.root.ages
        with cn.Graph() as step:
            kernels.lengthen[1, 1](ages, 300)
        world.synchronize()
        with probes.paused(0):
            step.launch()
            kernels.age.forall(ages)(ages)
        assert ages.to_host() == [1] * 300


def capture_with_torch(work):
    torch = pytest.importorskip("torch")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work(torch.cuda.current_stream(), lambda: torch.zeros(1, dtype=torch.int64, device="cuda"))
    return graph.replay


def capture_with_cupy(work):
    cupy = pytest.importorskip("cupy")
    array = cupy.zeros(1, np.int64)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        work(stream, lambda: array.fill(0) or array)
        graph = stream.end_capture()
    return lambda: graph.launch(stream)


@needs_gpu
@pytest.mark.parametrize("capture", [capture_with_torch, capture_with_cupy])
def test_another_library_captures_launches_and_nests_grow_under_its_replays(kernels, capture):
    arrays = []

    def work(stream, zeros):
        arrays.append(zeros())
        for _ in range(2):
            kernels.add[1, 1, stream](arrays[0], 21)
        kernels.lengthen[1, 1, stream](ages, 100_000)
        kernels.age.forall(2_000_000, stream)(ages)
        with pytest.raises(cn.ArgumentError, match="cannot capture forall over a view"):
            kernels.age.forall(ages, stream)(ages)
        kernels.leak[1, 1, stream](5, owner=other)
        kernels.add[1, 1, stream](counter, 1)
        with pytest.raises(cn.ArgumentError, match="earlier kernel"):
            kernels.add[1, 1, stream](ages, 1)

    with cn.to_device(World()) as world, cn.zeros(cn.u8) as other, cn.zeros(int, 1) as counter:
        ages = world.root.ages
        replay = capture(work)
        for turn in range(1, 21):
            replay()
            for _ in range(4):
                with cn.zeros(cn.u8) as third:
                    kernels.leak[1, 1](7, owner=third)
            assert len(ages) == turn * 100_000
        assert np.array_equal(ages[:], np.repeat(np.arange(20, 0, -1), 100_000))
        assert [leak.size for leak in other.leaks()] == [5] * 20
        assert (int(arrays[0][0]), counter.to_host(), world.leaks()) == (42, [20], [])
        validate(world)
