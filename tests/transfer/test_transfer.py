"""Values go up and come back the same, and those that do not fit are refused with their path."""

from __future__ import annotations

import collections
import concurrent.futures
import gc
import re
import sys
import weakref
from dataclasses import dataclass, field
from typing import Annotated

import numpy as np
import pytest
from numpy.typing import NDArray
from shapes import (
    Branch,
    Colour,
    Graph,
    Link,
    Point,
    Trace,
    Vertex,
    assert_same,
    make_chain,
    make_everything,
    make_graph,
    make_traces,
    round_trip,
)
from support import run_isolated

import cunest as cn

Grid = Annotated[NDArray[np.int16], cn.ndim(2)]


def test_every_kind_of_field_comes_back():
    assert_same(round_trip(make_everything()), make_everything())


@pytest.mark.parametrize("count", [0, 1, 300, 30_000])
def test_rows_come_back(count):
    traces = make_traces(count)
    assert_same(round_trip(traces, list[Trace]), traces)


@pytest.mark.parametrize("nbytes", [15, 16, 17, 61_440, 65_537, 262_144, 262_145, 20_000_001])
def test_blocks_around_each_boundary_come_back(nbytes):
    rng = np.random.default_rng(nbytes)
    arrays = [rng.integers(0, 256, n, np.uint8) for n in (3, nbytes, 5, nbytes)]
    with cn.to_device(arrays) as nest:
        assert_same(nest.to_host(), arrays)
        assert nest.stats().live_bytes == 24 + 4 * 24 + 8 + 2 * nbytes
        assert nest.leaks() == []
    texts = ["x" * (nbytes - 1), "é" * (nbytes // 2)]
    assert round_trip(texts) == texts


@pytest.mark.parametrize("length", [0, 3, 128, 129])
def test_arrays_come_back_owning_their_data(length):
    array = round_trip(np.ones(length, np.float32))
    assert array.flags.owndata
    assert array.flags.writeable
    array.resize(1000, refcheck=False)
    assert array.sum() == length


def test_a_large_bag_comes_back():
    assert round_trip(list(range(100_000)), cn.Bag[int]) == list(range(100_000))
    assert round_trip(np.arange(100_000), cn.Bag[cn.i32]) == list(range(100_000))


def test_a_small_nest_takes_one_data_slab():
    with cn.to_device(make_everything()) as nest, cn.zeros(int) as least:
        assert nest.stats().reserved_bytes == least.stats().reserved_bytes <= 256 * 1024


def test_zeros_are_empty_and_null():
    with cn.zeros(Trace, 2) as traces, cn.zeros(Link) as link, cn.zeros(cn.f32, 100_000) as many:
        assert_same(traces.to_host(), [Trace(0, np.empty(0, np.float32)) for _ in range(2)])
        assert_same(link.to_host(), Link(0, None))
        assert list(many.to_host()) == [0.0] * 100_000


def test_the_value_may_change_once_the_upload_returns():
    array = np.ones(3_000_000, np.float32)
    traces = [Trace(1, array), Trace(2, array[:5])]
    with cn.to_device(traces) as nest:
        array[:] = 0
        assert [trace.samples.sum() for trace in nest.to_host()] == [3_000_000, 5]


@dataclass
class Counted:
    value: int
    made = 0

    def __post_init__(self):
        Counted.made += 1


def test_init_is_not_called():
    value, before = Counted(3), Counted.made
    assert round_trip(value) == value
    assert Counted.made == before


def test_attributes_are_found_however_an_instance_keeps_them():
    @dataclass
    class Late:
        a: int
        b: float

    unusual = object.__new__(Late)
    unusual.other, unusual.b, unusual.a = "x", 2.0, 1
    values = [unusual, *(Late(1, 2.0) for _ in range(3))]
    vars(values[1])["a"] = 1
    for i in range(40):
        setattr(values[2], f"extra{i}", i)
    assert round_trip(values) == [Late(1, 2.0)] * 4
    del values[3].b
    with pytest.raises(cn.DataError, match=r"^\[3\]\.b: the field has no value"):
        cn.to_device(values)


def test_no_reference_is_kept_or_lost():
    value = make_everything()
    parts = [value, value.link, value.traces, value.traces[1].samples, value.graph.vertices[0]]
    before = [sys.getrefcount(part) for part in parts]
    link = weakref.ref(round_trip(value).link)
    value.rows = [["bad"]]
    with pytest.raises(cn.DataError):
        cn.to_device(value)
    gc.collect()
    assert [sys.getrefcount(part) for part in parts] == before
    assert link() is None
    assert gc.isenabled()


class TestIdentity:
    def test_a_million_links(self):
        link, count = round_trip(make_chain(1_000_000)), 0
        while link:
            assert link.value == count
            link, count = link.next, count + 1
        assert count == 1_000_000

    def test_deep_lists(self):
        root = Branch("leaf")
        for depth in range(20_000):
            root = Branch(str(depth), [Branch("side"), root])
        assert_same(round_trip(root), root)

    @pytest.mark.parametrize("count", [1, 5, 20_000])
    def test_pointers_lead_into_the_list(self, count):
        graph = make_graph(count)
        with cn.to_device(graph) as nest:
            assert nest.stats().live_blocks == 2 + count
            assert_same(nest.to_host(), graph)

    def test_pointers_lead_into_a_root_list(self):
        vertices = make_graph(50).vertices
        assert_same(round_trip(vertices), vertices)

    @pytest.mark.parametrize("kind", [tuple, collections.deque, np.array])
    def test_other_sequences_stand_for_lists(self, kind):
        graph = make_graph(5)
        assert_same(round_trip(Graph(graph.start, kind(graph.vertices))), graph)
        branch = Branch("loop")
        branch.children = kind([branch])
        with pytest.raises(cn.DataError, match="contains itself"):
            cn.to_device(branch)

    def test_a_pointer_leads_to_a_field(self):
        pair = Pair(None, (Link(1), Link(2)))
        pair.first = pair.links[0].next = pair.links[1]
        holder = Holder(pair.links[0], pair)
        with cn.to_device(holder) as nest:
            assert nest.stats().live_blocks == 2
            assert_same(nest.to_host(), holder)

    def test_a_list_is_copied_at_each_occurrence_but_its_targets_are_not(self):
        shared = [Link(1)]
        first, second = round_trip([shared, shared], list[list[Link | None]])
        assert first is not second
        assert first[0] is second[0]

    def test_an_object_behind_a_property_keeps_its_identity(self):
        root = Twig(Twig(None))
        root.child.up = weakref.ref(root)
        back = round_trip(root)
        assert back.child.parent is back

    def test_an_object_held_twice_is_copied_if_nothing_points_to_it(self):
        vertex = Vertex(1)
        back = round_trip(Graph(None, [vertex, vertex]))
        assert back.vertices[0] is not back.vertices[1]

    def test_a_pointer_to_an_object_held_twice_is_refused(self):
        vertex = Vertex(1)
        with pytest.raises(cn.DataError, match=r"^\.start: .* more than one place"):
            cn.to_device(Graph(vertex, [vertex], [vertex]))
        shared = [vertex]
        with pytest.raises(cn.DataError, match="more than one place"):
            cn.to_device(Graph(vertex, shared, shared))

    @pytest.mark.parametrize("length", [1, 3, 500])
    def test_a_list_that_holds_itself_is_refused(self, length):
        branches = [Branch(str(i)) for i in range(length)]
        for i, branch in enumerate(branches):
            branch.children = [branches[(i + 1) % length]] * 2
        with pytest.raises(cn.DataError, match=r"^\.children\[0\].* contains itself"):
            cn.to_device(branches[0])


@dataclass(eq=False)
class Pair:
    first: Link | None
    links: tuple[Link, Link]


@dataclass(eq=False)
class Holder:
    link: Link | None
    pair: cn.Ref[Pair]


@dataclass(eq=False)
class Twig:
    child: Twig | None
    parent: Twig | None = field(init=False)
    up = None


Twig.parent = property(
    lambda twig: twig.up and twig.up(),
    lambda twig, parent: setattr(twig, "up", parent and weakref.ref(parent)),
)


@dataclass
class Labelled(Trace):
    label: str = ""


class Plain(Trace):
    pass


class TestConversion:
    @pytest.mark.parametrize(
        ("value", "type", "expected"),
        [
            (np.int64(7), cn.u8, 7),
            (np.array(7), cn.u8, 7),
            (True, cn.i32, 1),
            (np.True_, bool, True),
            (3, float, 3.0),
            (0.1, cn.f32, float(np.float32(0.1))),
            (0.1, cn.f16, float(np.float16(0.1))),
            (-1e9, cn.f16, -np.inf),
            (5, Colour, Colour.GREEN),
            (bytearray(b"ab"), bytes, b"ab"),
            ("bad \udcff byte", str, "bad \udcff byte"),
            (range(3), list[cn.u8], [0, 1, 2]),
            ((1, 2), list[int], [1, 2]),
            (np.array([1, 2], ">i8"), list[cn.i8], [1, 2]),
            (np.array([]), list[cn.i8], []),
            (np.eye(2, dtype=int), list[list[int]], [[1, 0], [0, 1]]),
            (np.array([1, 2]), tuple[float, float], (1.0, 2.0)),
            (np.array(["a", "bc"]), list[str], ["a", "bc"]),
            ([1, 2.5], NDArray[np.float32], np.array([1, 2.5], np.float32)),
            ([[1, 2]], Grid, np.array([[1, 2]], np.int16)),
            ([], Grid, np.empty((0, 0), np.int16)),
            (np.empty((0, 3)), Grid, np.empty((0, 3), np.int16)),
            (Plain(1, [2]), Trace, Trace(1, np.array([2], np.float32))),
        ],
    )
    def test_values_convert(self, value, type, expected):
        assert_same(round_trip(value, type), expected)

    @pytest.mark.parametrize("rows", [3, 3000])
    def test_any_strides_and_byte_order(self, rows):
        whole = np.random.default_rng(0).integers(-999, 999, (rows, 500))
        for array in (whole.T, whole[::-1, ::2], whole.astype(">i2"), whole.astype("i2").T):
            assert_same(round_trip(array, Grid), np.ascontiguousarray(array, np.int16))

    @pytest.mark.parametrize(
        ("value", "type", "message"),
        [
            ([128], list[cn.i8], "[0]: 128 is out of range for int8"),
            ([0, -1], list[cn.u64], "[1]: -1 is out of range"),
            ([2**64], list[cn.u64], "out of range"),
            ([10**5000], list[int], "out of range"),
            ([10**400], list[float], "too large for float64"),
            ([2], list[bool], "out of range for bool"),
            ([1.0], list[int], "[0]: expected int64, got float"),
            (["1"], list[float], "[0]: expected float64, got str"),
            ([None], list[int], "got None"),
            ([1], list[Colour], "1 is not a value of Colour"),
            (
                [np.array([1.0])],
                list[list[int]],
                "[0]: expected a list of int64, got an array of f",
            ),
            (np.array([1, 300, 2]), list[cn.u8], "300 at [1] is out of range"),
            (np.ones((2, 2), "f4"), NDArray[np.float32], "got a 2-D array"),
            (np.ones(2, complex), NDArray[np.float32], "got an array of complex128"),
            (np.ma.array([1, 2], mask=[0, 1]), list[int], "masked"),
            ([[1], [1, 2]], Grid, "at [1], expected the shape (1,), got (2,)"),
            ("abc", list[str], "expected a list of str, got str"),
            ({1: 2}, list[int], "got dict"),
            ([b"a"], list[str], "[0]: expected str, got bytes"),
            (["a"], list[bytes], "[0]: expected bytes, got str"),
            (["\ud800"], list[str], "has no UTF-8 form"),
            ([(1, 2, 3)], list[tuple[int, int]], "[0]: expected 2 items, got 3"),
            ([Point(1, 2, 3)], list[Trace], "[0]: expected Trace, got Point"),
            ([Labelled(1, [])], list[Trace], "'label' would be lost"),
            ([Vertex(1, [None])], list[Vertex], "[0].edges[0]: expected Ref[Vertex], got None"),
            ([object.__new__(Vertex)], list[Vertex], "[0].id: the field has no value"),
        ],
        ids=lambda each: each if isinstance(each, str) and each.isascii() else "",
    )
    def test_misfits_are_refused(self, value, type, message):
        with pytest.raises(cn.DataError, match=re.escape(message)):
            cn.to_device(value, type)

    def test_the_path_of_a_late_misfit(self):
        traces = make_traces(20_000)
        traces[19_941].samples = "text"
        with pytest.raises(cn.DataError) as caught:
            cn.to_device(traces)
        assert str(caught.value) == "[19941].samples: expected an array of float32, got str"

    def test_the_path_of_a_deep_misfit(self):
        link = head = make_chain(5000)
        for _ in range(4321):
            link = link.next
        link.value = "text"
        with pytest.raises(cn.DataError, match=r"^\(\.next 4,321 times\)\.value: expected int32"):
            cn.to_device(head)

    def test_a_list_that_shrinks_during_the_upload_is_refused(self):
        class Shrinking:
            def __index__(self):
                values.clear()
                return 1

        values = [Shrinking(), 2, 3]
        with pytest.raises(cn.DataError, match="changed during the upload"):
            cn.to_device(values, list[int])


class TestLimit:
    def test_an_upload_past_the_limit_is_refused(self):
        with pytest.raises(cn.OutOfMemory):
            cn.to_device(make_traces(20_000), limit=1 << 20)

    def test_an_upload_can_use_nearly_all_of_the_limit(self):
        arrays = [np.ones(1000, np.uint8)] * 7000
        with cn.to_device(arrays, limit=8 << 20) as nest:
            assert nest.stats().reserved_bytes <= 8 << 20

    def test_an_absurd_size_is_refused(self):
        with pytest.raises(cn.OutOfMemory):
            cn.zeros(Trace, 10**30)
        with pytest.raises(cn.OutOfMemory):
            cn.to_device(np.broadcast_to(np.float64(1), 2**50))


class TestDeviceArrays:
    def test_a_device_array_is_copied(self):
        with cn.to_device(np.arange(5, dtype=np.float32)) as source:
            nest = cn.to_device([Trace(1, source.root), Trace(2, source.root)])
            source.root[0] = 9
        with nest:
            assert [trace.samples.tolist() for trace in nest.to_host()] == [[0, 1, 2, 3, 4]] * 2

    def test_one_of_another_dtype_is_converted(self):
        with cn.to_device(np.array([1, 300])) as source:
            assert round_trip(Trace(1, [], source.root)).peaks == [1, 300]
            with pytest.raises(cn.DataError, match=r"^\[0\]: 300 at"):
                cn.to_device([source.root], list[list[cn.u8]])

    def test_a_borrowed_array_is_shared_and_keeps_its_size(self):
        with cn.to_device(np.arange(3, dtype=np.float32)) as source:
            with cn.to_device(Trace(1, cn.borrow(source.root))) as nest:
                source.root[0] = 9
                assert nest.to_host().samples.tolist() == [9, 1, 2]
                assert nest.stats().live_blocks == 1
                with pytest.raises(cn.DataError, match="borrowed"):
                    nest.root.samples.append(1)
            with pytest.raises(cn.DataError, match=r"^\.peaks: .* not converted"):
                cn.to_device(Trace(1, [], cn.borrow(source.root)))


def test_an_interrupt_ends_a_transfer_and_leaks_nothing():
    run_isolated(
        """
        import signal
        import cunest as cn

        def interrupt(*args):
            raise KeyboardInterrupt

        def until_interrupted(call):
            signal.setitimer(signal.ITIMER_REAL, 0.01)
            try:
                call()
            except KeyboardInterrupt:
                return
            raise AssertionError("the call ran to its end")

        signal.signal(signal.SIGALRM, interrupt)
        rows = [list(range(100))] * 300_000
        with cn.to_device(rows, list[list[cn.u8]]) as nest:
            used = cn.memory_in_use()
            until_interrupted(lambda: cn.to_device(rows, list[list[cn.u8]]))
            until_interrupted(nest.to_host)
            assert cn.memory_in_use() == used
            assert nest.root[299_999].to_host() == rows[0]
        assert cn.memory_in_use() == 0
        """
    )


def test_threads_share_the_staging_buffers():
    def work(seed):
        value = [*make_traces(3000, seed), Trace(seed, np.full(5_000_000, seed, np.float32))]
        for _ in range(3):
            assert_same(round_trip(value), value)

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


def test_large_arrays_that_come_back_are_independent_and_can_be_resized():
    array = np.arange(300_000)
    with cn.to_device(array) as nest:
        kept = nest.to_host()
        for _ in range(3):
            other = nest.to_host()
            assert np.array_equal(other, array)
            other.fill(-1)
            del other
        cn.trim()
        assert np.array_equal(kept, array)
        assert (kept.flags.owndata, kept.flags.writeable) == (True, True)
        for size in (400_000, 10):
            kept.resize(size, refcheck=False)
            assert np.array_equal(kept[:300_000], array[:size])


def test_ordinary_memory_outlives_its_queued_copy():
    """A driver may read it as late as the stream allows, as the deferring device does."""
    run_isolated("""
        import numpy as np, probes
        import cunest as cn

        probes.watch()
        probes.library().limit_pinned_buffers(probes.ON_GPU, 0, 0)
        data = np.random.default_rng(0).integers(256, size=20 << 20, dtype=np.uint8)
        with cn.to_device(np.zeros(20 << 20, np.uint8)) as nest:
            nest.root[:] = data
            assert probes.copies_in_flight() == 0
            assert np.array_equal(nest.to_host(), data)
        assert np.array_equal(cn.to_device(data).to_host(), data)
    """)


def test_a_transfer_that_outgrows_the_pinned_buffers():
    run_isolated("""
        import numpy as np, probes
        from test_transfer import assert_same, make_graph, round_trip

        probes.watch()
        probes.library().limit_pinned_buffers(probes.ON_GPU, 2, 1)
        value = [make_graph(5000) for _ in range(20)]
        assert_same(round_trip(value), value)
        array = np.arange(4_000_000)
        assert_same(round_trip(array), array)
    """)
