"""Both launch forms, and arguments against the compiled signature."""

import enum
import gc
import time
import weakref
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, make_dataclass

import numpy as np
import probes
import pytest
from numpy.typing import NDArray
from support import ON_GPU, ROOT, needs_gpu

import cunest as cn

pytestmark = pytest.mark.usefixtures("each_device")


class Colour(enum.Enum):
    RED = 1
    BLUE = -7


@dataclass
class Point:
    x: cn.f32
    y: cn.f32


@dataclass
class Trace:
    id: cn.i32
    samples: NDArray[np.float32]


@pytest.fixture(scope="module")
def module():
    source = ROOT / "tests/sources/launches.cu"
    return cn.Module(source, types=[Trace, Point, Colour], counts={"Job.values": "n"})


@pytest.fixture
def kernels(module):
    return module.kernels


class Foreign:
    """An array of another library: CuPy's on a GPU, and on the CPU NumPy's behind DLPack."""

    def __init__(self, array, select=lambda array: array):
        self.array = select(pytest.importorskip("cupy").asarray(array) if ON_GPU else array)

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def tolist(self):
        return self.array.tolist()


def floats(*values):
    return np.array(values, np.float32)


SCALARS = [True, -128, 65535, -(2**31), 2**63, 0.5, 1e300, 1.5, Colour.BLUE]


def test_scalars_arrive_by_value(kernels):
    numpy = [np.True_, np.int64(-128), np.uint16(65535), np.int32(-(2**31)), np.uint64(2**63)]
    numpy += [np.float64(0.5), np.float64(1e300), np.float16(1.5), Colour.BLUE]
    for values in (SCALARS, numpy):
        with cn.zeros(float, 9) as out:
            kernels.scalars[1, 1](out, *values)
            assert list(out.to_host()) == [*SCALARS[:-1], -7]


@pytest.mark.parametrize(
    ("position", "name", "value"),
    [
        (1, "b", 128),
        (2, "c", -1),
        (3, "d", 1.0),
        (4, "e", 2**64),
        (5, "f", "1"),
        (8, "colour", 0.5),
    ],
)
def test_a_scalar_that_does_not_fit_is_refused_with_the_signature(kernels, position, name, value):
    values = [*SCALARS[:position], value, *SCALARS[position + 1 :]]
    with cn.zeros(float, 9) as out, pytest.raises(cn.ArgumentError) as caught:
        kernels.scalars[1, 1](out, *values)
    assert str(caught.value).startswith("scalars(double* out, bool a, ")
    assert f"'{name}' does not fit" in str(caught.value)


def test_the_number_of_arguments_is_checked(kernels):
    kernels.nothing[1, 1]()
    with pytest.raises(cn.ArgumentError, match=r"nothing\(\): takes 0 argument.*got 1"):
        kernels.nothing[1, 1](1)
    with pytest.raises(cn.ArgumentError, match="give it a shape"):
        kernels.nothing()


def test_a_shape_has_up_to_three_dimensions(kernels):
    with cn.zeros(cn.u32, 6) as out:
        kernels.shape[(2, np.int64(3)), [4, 5, 6], None](out)
        assert list(out.to_host()) == [2, 3, 1, 4, 5, 6]


@pytest.mark.parametrize(
    "shape",
    [
        1,
        (0, 1),
        (1, 1025),
        (1, (33, 32)),
        ((1, 65536), 1),
        (1.5, 1),
        (np.array([2, 2]), 1),
        ((1, 1, 1, 1), 1),
        (1, 1, None, -1),
        (1, 1, None, 1 << 30),
        (1, 1, None, 0, 0),
    ],
)
def test_an_impossible_shape_is_refused(kernels, shape):
    with pytest.raises(cn.ArgumentError, match=r"^nothing\(\)"):
        kernels.nothing[shape]()


def test_shared_memory_may_pass_48_kib(kernels):
    with cn.zeros(cn.i32) as out:
        kernels.use_shared[1, 1, None, 60_000](out, 15_000)
        assert out.to_host() == 42


@pytest.mark.parametrize("n", [0, 1, 33, 64, 1000])
def test_forall_covers_n_threads_within_the_launch_bounds(kernels, n):
    with cn.zeros(cn.u32) as count:
        kernels.count_threads.forall(n)(count, n)
        assert count.to_host() == n


def test_forall_of_nothing_still_checks_its_arguments(kernels):
    with pytest.raises(cn.ArgumentError, match="'count'"):
        kernels.count_threads.forall(0)("count", 0)
    with pytest.raises(cn.ArgumentError, match="forall"):
        kernels.count_threads.forall(-1)


def test_a_pointer_takes_a_list_a_view_or_a_device_array(kernels):
    array = Foreign(floats(1, 2))
    with cn.to_device([1, 2], list[cn.f32]) as nest, cn.to_device(Trace(0, floats(1, 2))) as trace:
        for target in (nest, trace.root.samples, array):
            kernels.add[1, 2](target, 2, 0.5)
        assert nest.to_host() == trace.to_host().samples.tolist() == [1.5, 2.5]
    cn.synchronize()
    assert array.tolist() == [1.5, 2.5]


def test_a_reference_takes_a_view_of_one_element(kernels):
    with cn.to_device([Trace(i, floats()) for i in range(3)]) as nest:
        kernels.set_id[1, 1](nest.root[1], 50)
        assert [trace.id for trace in nest.to_host()] == [0, 50, 2]
        with pytest.raises(cn.ArgumentError, match=r"'trace' is a nest of list\[Trace\]"):
            kernels.set_id[1, 1](nest, 50)


def test_any_class_with_the_same_layout_fits(kernels):
    same = make_dataclass("Other", [("id", np.int32), ("samples", list[cn.f32])])
    wider = make_dataclass("Trace", [("id", np.int64), ("samples", list[cn.f32])])
    with cn.to_device(same(0, [])) as nest, cn.to_device(wider(0, [])) as wrong:
        kernels.set_id[1, 1](nest, 9)
        assert nest.to_host() == same(9, [])
        with pytest.raises(cn.ArgumentError, match=r"Trace\.id: expected int, got long long"):
            kernels.set_id[1, 1](wrong, 9)


def test_elements_are_found_again_after_they_move(kernels):
    with cn.to_device(floats(0)) as nest:
        kernels.add[1, 1](nest, 1, 1.0)
        kernels.grow[1, 1](nest, 5000)
        kernels.add[1, 1](nest, 1, 1.0)
        nest.root.resize(100_000)
        kernels.add[1, 1](nest, 1, 1.0)
        assert nest.root[0] == 3
    with cn.to_device([Trace(0, floats(0))]) as nest:
        samples = nest.root[0].samples
        for _ in range(3):
            kernels.add[1, 1](samples, 1, 1.0)
            kernels.grow_first[1, 1](nest, 5000)
        assert samples[0] == 3


@contextmanager
def no_waiting():
    """A launch that waited would read the nest, or on the CPU hang behind the paused stream."""
    before = probes.count("bytes to host")
    with nullcontext() if probes.ON_GPU else probes.paused(0):
        yield
    assert probes.count("bytes to host") == before, "a launch waited"


def test_launches_on_elements_that_cannot_have_moved_do_not_wait(kernels, watched):
    with cn.to_device(floats(0)) as nest, cn.to_device(Trace(0, floats(0))) as trace:
        targets = (nest, trace.root.samples)
        for target in targets:
            kernels.add[1, 1](target, 1, 1.0)
        with no_waiting():
            for target in targets * 2:
                kernels.add[1, 1](target, 1, 1.0)
        assert nest.root[0] == trace.root.samples[0] == 3


def test_a_launch_on_a_new_nest_or_its_fields_does_not_wait(kernels, watched):
    with cn.to_device(floats()) as nest, cn.to_device(Trace(0, floats())) as trace:
        with no_waiting():
            kernels.grow[1, 1](nest, 2)
            kernels.grow[1, 1](trace.root.samples, 3)
        assert (len(nest.root), len(trace.root.samples)) == (2, 3)


def test_a_root_that_is_a_pointer_stands_for_itself_or_its_target(kernels):
    with cn.zeros(Trace | None) as head:
        kernels.make_trace[1, 1](head)
        kernels.set_id[1, 1](head, 4)
        assert head.to_host().id == 4


def test_a_repeated_launch_is_checked_like_the_first():
    module = cn.Module("__global__ void add(long* total, short step) { *total += step; }")
    launch = module.kernels.add[1, 1]
    with cn.zeros(int) as one, cn.zeros(int, 1) as many, cn.zeros(float) as wrong:
        for step in (1, np.int16(2), np.int64(3), 4) * 50:
            launch(one, step)
            launch(many, step)
        for args in [(one, 2**15), (one, 1.0), (one, np.int64(2**15)), (one,), (wrong, 1)]:
            with pytest.raises(cn.ArgumentError):
                launch(*args)
        assert one.to_host() == many.root[0] == 500
        launch(one, 1)
    with pytest.raises(cn.ClosedError):
        launch(one, 1)


def test_none_is_a_null_pointer_and_never_a_reference(kernels):
    with cn.zeros(bool) as out:
        kernels.is_null[1, 1](None, out)
        assert out.to_host() is True
        kernels.is_null[1, 1](out, out)
        assert out.to_host() is False
    with pytest.raises(cn.ArgumentError, match="'trace' is None"):
        kernels.set_id[1, 1](None, 1)


def test_rows_of_numbers_stand_in_for_vector_types(kernels):
    points = np.arange(6, dtype=np.float32).reshape(2, 3)
    with cn.zeros(cn.f32) as out, cn.to_device(points) as nest:
        for given in (nest, Foreign(points)):
            kernels.last_z[1, 1](given, 2, out)
            assert out.to_host() == 5
        with pytest.raises(cn.ArgumentError, match="rows of 3"):
            kernels.last_z[1, 1](Foreign(points.reshape(3, 2)), 2, out)


def test_a_string_is_a_c_string(kernels):
    with cn.to_device("hello") as text, cn.zeros(cn.i32) as out:
        kernels.second_letter[1, 1](text, out)
        assert out.to_host() == ord("e")


def test_bytes_fit_both_kinds_of_char(kernels):
    numbers = np.array([1, 2], np.uint8)
    with cn.to_device(b"\0\xff") as data, cn.to_device(numbers) as nest, cn.zeros(cn.i32) as out:
        kernels.second_byte[1, 1](data, out)
        assert out.to_host() == 255
        for given in (nest, Foreign(numbers)):
            kernels.second_letter[1, 1](given, out)
            assert out.to_host() == 2


@pytest.mark.parametrize("stream", [None, 0])
def test_a_keyword_is_refused_with_the_signature(kernels, stream):
    with pytest.raises(cn.ArgumentError, match=r"add\(float\* values, .*no keyword 'amount'"):
        kernels.add[1, 1, stream](None, 0, amount=1.0)


def test_a_list_of_other_items_is_refused_by_its_items(kernels):
    with cn.to_device([1.0]) as nest, pytest.raises(cn.ArgumentError) as caught:
        kernels.grow[1, 1](nest, 1)
    assert "expected float, got double" in str(caught.value)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: floats(1), r"NumPy array in host memory; pass cn\.to_device"),
        (lambda: [1.0], r"of type list; .*to_device"),
        (lambda: 0x7F0000000000, "of type int"),
        (lambda: Foreign(np.zeros(2)), "holds float64; expected float32"),
        (lambda: Foreign(floats(1, 2, 3), lambda array: array[::2]), "not contiguous"),
        (lambda: cn.to_device([1.0]), r"nest of list\[float64\]"),
        (lambda: cn.to_device([Point(1, 2)]), r"nest of list\[Point\]"),
    ],
)
def test_the_wrong_memory_is_refused(kernels, make, words):
    with pytest.raises(cn.ArgumentError, match=rf"^add\(float\* values, .*'values' .*{words}"):
        kernels.add[1, 1](make(), 1, 1.0)


@pytest.mark.parametrize("size", [1, 1 << 19])
def test_device_arrays_are_let_go_once_their_launches_end(kernels, size):
    class Counted(Foreign):
        def __dlpack__(self, **options):
            # The capsule holds this view, as cunest holds the capsule.
            view = self.array[:]
            capsule = view.__dlpack__(**options)
            views.append(weakref.ref(view))
            return capsule

    views, array = [], Counted(np.zeros(size, np.float32))
    for _ in range(100):
        kernels.add[1, 1](array, 1, 1.0)
    cn.synchronize()
    assert array.array[0] == 100
    # Another thread may be the one that is letting go of them.
    deadline = time.monotonic() + 10
    while any(view() is not None for view in views) and time.monotonic() < deadline:
        time.sleep(0.01)
    assert [view() is None for view in views] == [True] * 100


def test_a_closed_nest_is_refused(kernels):
    with cn.to_device(floats(1)) as nest:
        kernels.add[1, 1](nest, 1, 1.0)
    with pytest.raises(cn.ClosedError):
        kernels.add[1, 1](nest, 1, 1.0)


def test_a_span_takes_any_strides(kernels):
    grid = np.arange(24, dtype=np.float32).reshape(4, 6)
    expected = sum(x * (10 * i + j) for (i, j), x in np.ndenumerate(grid[::2, 1::2].T))
    with cn.to_device(grid[::2, 1::2].T) as nest:
        for given in (nest, nest.root, Foreign(grid, lambda array: array[::2, 1::2].T)):
            with cn.zeros(cn.f32) as out:
                kernels.weigh[1, 1](given, out)
                assert out.to_host() == expected
        with pytest.raises(cn.ArgumentError, match="'grid' has 1 dimension"):
            kernels.weigh[1, 1](nest.root[0], None)


def test_a_by_value_struct_holds_nests_views_and_device_arrays(module):
    Job = module.structs.Job
    with cn.to_device(Trace(0, floats(0, 0))) as trace:
        job = Job(Point(0, 10), trace, Foreign(floats(1, 2)), 2, trace.root.samples)
        module.kernels.work[1, 1](job)
        back = trace.to_host()
        assert (back.id, back.samples.tolist()) == (-1, [11, 12])
        job.n, idle = 3, Job(out=trace.root.samples)
        with pytest.raises(cn.ArgumentError, match=r"\.values: has 2 items, but n is 3"):
            module.kernels.work[1, 1](job)
        with pytest.raises(cn.ArgumentError, match=r"\.two\[1\]\.values: has 2 items, but n is 3"):
            module.kernels.work_on_two[1, 1](module.structs.Jobs((idle, job)))
        with pytest.raises(cn.ArgumentError, match=r"'job' .*\.values: .*to_device"):
            module.kernels.work[1, 1](Job(values=floats(1), n=1))
        with pytest.raises(cn.ArgumentError, match="not trivially copyable"):
            module.kernels.by_value[1, 1](back)


def test_allocations_belong_to_the_owner_then_the_first_nest_then_the_module(module):
    launch = module.kernels.allocate[1, 1]
    with cn.zeros(int) as first, cn.zeros(int) as second, module.heap as heap:
        launch(first, second, 100)
        launch(first, second, 200, owner=second)
        launch(None, second, 300)
        launch(None, None, 400)
        launch(first, None, 500, owner=heap)
        sizes = [sorted(leak.size for leak in nest.leaks()) for nest in (first, second, heap)]
        assert sizes == [[100], [200, 300], [400, 500]]
        with pytest.raises(cn.ArgumentError, match="owner must be a nest"):
            launch(first, None, 1, owner="first")
    assert module.heap.stats().live_blocks == 0


WAITING = """
__device__ volatile int flag;
__device__ int seen;
__global__ void wait_for_flag(int* out, long long cycles) {
    for (long long start = clock64(); !flag && clock64() - start < cycles;) {}
    *out = seen = 1 + flag;
}
__global__ void raise_flag(int*) { flag = 1; }
"""


def test_the_host_waits_for_launches_that_may_touch_a_variable():
    module = cn.Module(WAITING)
    with cn.zeros(cn.i32) as out:
        for cycles in (0, 50_000_000):
            module.globals.seen = 0
            module.kernels.wait_for_flag[1, 1](out, cycles)
            assert module.globals.seen == 1


@needs_gpu
def test_variables_do_not_make_launches_on_other_nests_wait():
    cupy = pytest.importorskip("cupy")
    module = cn.Module(WAITING)
    wait, raise_flag = module.kernels.wait_for_flag, module.kernels.raise_flag

    def overlaps(cycles):
        first, second = (cupy.cuda.Stream(non_blocking=True) for _ in range(2))
        module.globals.flag = 0
        with cn.zeros(cn.i32) as out, cn.zeros(cn.i32) as other:
            wait[1, 1, first](out, cycles)
            raise_flag[1, 1, second](other)
            return out.to_host() == 2

    overlaps(0)
    # The driver may put any two streams in one hardware queue, so several pairs are tried.
    assert any(overlaps(1_000_000_000) for _ in range(4))


def test_a_dropped_module_frees_its_heap_without_the_collector():
    before = cn.memory_in_use()
    module = cn.Module("__global__ void leak() { *(volatile char*)malloc(64) = 1; }")
    module.kernels.leak[1, 1]()
    heap = weakref.ref(module.heap)
    gc.disable()
    try:
        del module
        assert heap() is None
    finally:
        gc.enable()
    assert cn.memory_in_use() <= before
