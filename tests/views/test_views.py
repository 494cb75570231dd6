"""Views read and change one part of a nest, as the same steps change Python's own objects."""

from __future__ import annotations

import gc
import pickle
import threading

import numpy as np
import probes
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from shapes import Colour, Link, Point, Trace, assert_same, make_everything, make_graph, make_traces

import cunest as cn
from cunest.views.access import elements_of
from cunest.views.index import ROOT


@pytest.fixture
def nest():
    with cn.to_device(make_everything()) as nest:
        yield nest


def test_fields_are_read(nest):
    root = nest.root
    assert (root.flag, root.small, root.wide, root.half) == (True, -128, 2**64 - 1, 0.5)
    assert (root.colour, root.text, root.blob) == (Colour.BLUE, "héllo ☃\0!", b"\0\xff")
    assert (root.triple[-2], root.point.y, root["point"]["tag"]) == (-2, -2.25, 255)
    assert root.link.next.next.value == 1
    assert root.graph.start.edges[0].id == 0
    assert [list(row) for row in root.rows] == [[], [1], [2, 65535]]
    assert (len(root.words), list(root.words)) == (3, ["one", "", "three"])
    assert [trace.id for trace in root.traces[::-1]] == [2, 1, 0]
    assert_same(root.traces[2].to_host(), make_everything().traces[2])
    assert_same(root.graph.to_host(), make_everything().graph)


def test_a_root_that_is_not_a_container_is_its_value():
    with cn.to_device(7) as number, cn.to_device("text") as text, cn.zeros(Link | None) as null:
        assert (number.root, text.root, null.root) == (7, "text", None)


def test_fields_are_assigned_and_old_storage_is_freed(nest):
    expected = make_everything()
    for root in (nest.root, expected):
        root.small = 5
        root.colour = Colour.GREEN
        root.triple = (7, 8, 9)
        root.point = Point(0.5, 1.5, 2)
        root.text = "x" * 300_000
        root.grid = np.ones((3, 1), np.int16)
        root.rows[2] = [4, 5, 6]
        root.rows[1][0] = 9
        root.words[1] = "two"
        root.traces = make_traces(50)
        root.traces[3] = Trace(-1, np.ones(2, np.float32), [1])
        root.link.next.value = 20
        root.graph.vertices[1].id = 10
    assert_same(nest.to_host(), expected)
    assert nest.leaks() == []


def test_a_pointers_old_target_is_not_freed(nest):
    nest.root.link = Link(5, Link(6))
    assert nest.root.link.next.value == 6
    assert len(nest.leaks()) == 2
    nest.root.link = None
    assert nest.root.link is None


def test_a_pointer_takes_a_view_of_its_own_nest(nest):
    graph = nest.root.graph
    graph.start = graph.vertices[1]
    graph.vertices[0].edges.append(graph.vertices[2])
    back = graph.to_host()
    assert back.start is back.vertices[1]
    assert back.vertices[0].edges[-1] is back.vertices[2]
    with pytest.raises(cn.DataError, match="got a view of Point"):
        graph.start = nest.root.point


def test_other_views_are_copied(nest):
    with cn.to_device(make_traces(3)) as other:
        other.root[0] = nest.root.traces[2]
        other.root.extend(other.root)
        assert_same(other.root[3].to_host(), make_everything().traces[2])


def test_arrays_are_indexed_like_numpy(nest):
    grid, expected = nest.root.grid, make_everything().grid
    for array in (grid, expected):
        array[0, -1] = 50
        array[1][0] = 60
        array[1, 1:] = [70, 80]
    assert (grid.shape, grid.dtype, len(grid[0])) == ((2, 3), np.int16, 3)
    assert [list(row) for row in grid] == expected.tolist()
    for index in (slice(None), slice(None, None, -1), (1, slice(0, 3, 2)), slice(5, 9)):
        assert_same(grid[index], expected[index].copy())
    assert_same(np.asarray(grid), expected)
    assert_same(grid[1].to_host(), expected[1])
    grid[:] = 0
    assert not grid.to_host().any()


def test_a_view_survives_reallocation_and_notices_removal():
    with cn.to_device(make_traces(2)) as nest:
        peaks = nest.root[1].peaks
        nest.root.extend(make_traces(5000))
        nest.root[1] = Trace(1, [], [4, 2])
        assert list(peaks) == [4, 2]
        nest.root.resize(1)
        with pytest.raises(IndexError, match=r"root: index 1 is out of range for 1 items"):
            len(peaks)


def test_a_view_keeps_its_nest_alive():
    before = cn.memory_in_use()
    samples = cn.to_device([Trace(1, [2.0])]).root[0].samples
    gc.collect()
    assert samples[0] == 2
    del samples
    assert cn.memory_in_use() == before


def test_a_view_of_a_closed_nest_raises(nest):
    root = nest.root
    nest.close()
    for use in (lambda: root.small, lambda: root.point, root.to_host, lambda: nest.root):
        with pytest.raises(cn.ClosedError):
            use()
    assert "ClosedError" in repr(root)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ("root.small = 200", cn.DataError, r"^root\.small: 200 is out of range"),
        ("root.traces[1].peaks = [1, 'a']", cn.DataError, r"^root\.traces\[1\]\.peaks\[1\]: "),
        ("root.traces = make_traces(9000) + [0]", cn.DataError, r"^root\.traces\[9000\]: "),
        ("root.traces.append(Trace(1, 'a'))", cn.DataError, r"^root\.traces\[3\]\.samples: "),
        ("root.traces.extend(make_traces(9000) + [0])", cn.DataError, r"\[9000\]: expected Trace"),
        ("root.traces.extend(5)", cn.DataError, "expected a list of Trace"),
        ("root.traces.resize(-1)", cn.ArgumentError, "0 or more"),
        ("root.traces.resize(10**30)", cn.OutOfMemory, "more than"),
        ("root.triple.append(1)", cn.DataError, "only a list"),
        ("root.traces[3]", IndexError, "out of range for 3 items"),
        ("root.traces['id']", TypeError, "integer index"),
        ("root.grid[0, 3] = 1", IndexError, "out of range"),
        ("root.grid[0, 0, 0]", IndexError, "too many"),
        ("root.grid[1, 1] = 1.5", cn.DataError, r"^root\.grid\[1\]\[1\]: expected int16"),
        ("root.grid[0] = [1, 2]", cn.DataError, r"shape \(3,\)"),
        ("root.smal = 1", AttributeError, "no field 'smal'; it has flag, small"),
        ("pickle.dumps(root)", cn.ArgumentError, "to_host"),
    ],
)
def test_a_failed_change_leaves_the_nest_as_it_was(nest, change, error, message):
    before = nest.stats()
    names = {"root": nest.root, "Trace": Trace, "make_traces": make_traces, "pickle": pickle}
    with pytest.raises(error, match=message):
        exec(change, names)
    assert nest.stats() == before
    assert_same(nest.to_host(), make_everything())


@pytest.mark.parametrize(
    "make",
    [
        lambda: cn.to_device(make_traces(3)),
        lambda: cn.to_device(np.ones((2, 3), np.int16)),
        lambda: cn.to_device(np.ones((0, 3))),
        lambda: cn.zeros(Trace, 5),
        lambda: cn.zeros(Trace, 0),
        lambda: cn.zeros(list[int]),
    ],
)
def test_a_new_nest_knows_where_its_elements_are(make):
    with make() as nest:
        assert nest._core.known[ROOT] == elements_of(nest._core)


def test_small_writes_share_slabs():
    with cn.zeros(list[str]) as nest:
        before = nest.stats().reserved_bytes
        for i in range(300):
            nest.root.append(str(i))
        assert nest.stats().reserved_bytes == before
        assert nest.to_host() == [str(i) for i in range(300)]


def test_reassigning_reuses_memory():
    with cn.to_device(Trace(1, []), limit=2 << 20) as nest:
        for i in range(200):
            nest.root.samples = np.full((10_000, 100_000)[i % 2], i, np.float32)
        assert nest.root.samples[-1] == 199


def test_growth_near_the_limit_takes_only_what_it_needs():
    with cn.to_device(np.ones(1 << 20, np.uint8), limit=5 << 19) as nest:
        nest.root.append(2)
        assert nest.root[-2:].tolist() == [1, 2]


def test_one_field_of_a_large_nest_moves_little(watched):
    with cn.to_device([Trace(i, np.full(1000, i, np.float32)) for i in range(10_000)]) as nest:
        before = probes.count("bytes to host")
        assert nest.root[7777].samples[5] == 7777
        assert 0 < probes.count("bytes to host") - before < 600_000


def test_repr_shows_the_type_the_path_and_some_data(nest):
    assert repr(nest.root.traces[2]) == (
        "<view of Trace at root.traces[2]: "
        "Trace(id=2, samples=[0.0, 1.0, 2.0, 3.0, 4.0, 5.0], peaks=[2, 2])>"
    )
    assert repr(nest.root.grid[1]).endswith("at root.grid[1]: shape (3,)>")
    assert len(repr(nest.root)) < 800
    assert "link" in dir(nest.root)


ROWS = st.lists(st.text(max_size=20), max_size=3)
EDITS = st.one_of(
    st.tuples(st.just("append"), ROWS),
    st.tuples(st.just("extend"), st.lists(ROWS, max_size=4)),
    st.tuples(st.just("resize"), st.integers(0, 8)),
    st.tuples(st.just("assign"), st.tuples(st.integers(0, 99), ROWS)),
    st.tuples(st.just("grow row"), st.tuples(st.integers(0, 99), st.text(max_size=20))),
)


@settings(max_examples=60)
@given(st.lists(EDITS, max_size=12))
def test_random_edits_match_a_python_list(edits):
    rows: list[list[str]] = []
    with cn.zeros(list[list[str]]) as nest:
        for edit, value in edits:
            if edit == "resize":
                nest.root.resize(value)
                rows = (rows + [[] for _ in range(value)])[:value]
                continue
            for target in (nest.root, rows):
                if edit == "append":
                    target.append(list(value))
                elif edit == "extend":
                    target.extend(list(row) for row in value)
                elif rows and edit == "assign":
                    target[value[0] % len(rows)] = list(value[1])
                elif rows:
                    target[value[0] % len(rows)].append(value[1])
        assert nest.to_host() == rows
        assert nest.leaks() == []


def test_views_compare_as_their_copies_do(nest):
    root = nest.root
    assert root.triple == (1, -2, 3)
    assert root.rows == [[], [1], [2, 65535]]
    assert root.rows[1] != root.rows[2]
    assert [1] in root.rows
    assert root.point == Point(1.5, -2.25, 255)
    assert (root.traces[1].samples != 1).tolist() == [True, False, True]
    with pytest.raises(TypeError, match="unhashable"):
        hash(root.point)


def test_views_of_one_object_are_equal_by_any_path(nest):
    ring = nest.root.link
    assert ring.next.next == ring
    assert ring.next != ring
    assert nest.root.graph.start in nest.root.graph.vertices


@pytest.mark.parametrize("make", [int, str])
def test_iteration_reaches_what_is_appended_meanwhile(make):
    with cn.to_device([make(1)]) as nest:
        for queue in (nest.root, expected := [make(1)]):
            for item in queue:
                if int(item) < 8:
                    queue.extend([make(2 * int(item)), make(2 * int(item) + 1)])
        assert nest.to_host() == expected


def test_extend_takes_sets_and_a_dictionarys_parts():
    with cn.to_device([0]) as nest:
        for items in ({1}, {2: 0}, {3: 0}.keys(), {0: 4}.values()):
            nest.root.extend(items)
        assert nest.to_host() == [0, 1, 2, 3, 4]


def test_the_root_is_assigned():
    with cn.zeros(int) as counter, cn.to_device([[1], [2]]) as rows:
        counter.root += 5
        rows.root = [[3, 4]]
        assert (counter.root, rows.to_host(), rows.leaks()) == (5, [[3, 4]], [])
        assert elements_of(rows._core).shape == (1,)


def test_a_slice_takes_a_device_array():
    with cn.to_device(np.zeros((2, 3), np.int8)) as nest, cn.to_device([1, 2, 300]) as source:

        class Tensor:
            __dlpack__ = source.root.__dlpack__
            __dlpack_device__ = source.root.__dlpack_device__

        with pytest.raises(cn.DataError, match="300"):
            nest.root[0] = Tensor()
        source.root[2] = 3
        nest.root[0] = Tensor()
        nest.root[1, 1:] = np.array(7)
        assert nest.to_host().tolist() == [[1, 2, 3], [0, 7, 7]]


def test_a_list_is_not_a_pointers_target(nest):
    graph = nest.root.graph
    with pytest.raises(cn.DataError, match=r"root\.graph\.start: expected .* got a view of list"):
        graph.start = graph.vertices


def test_an_array_is_not_an_index(nest):
    with pytest.raises(cn.ArgumentError, match="expected an integer index, got ndarray"):
        nest.root.rows[np.array([0, 1])]


def test_a_nest_cannot_borrow_from_itself(nest):
    traces = nest.root.traces
    with pytest.raises(cn.DataError, match="cannot borrow its own array"):
        traces[1].samples = cn.borrow(traces[2].samples)


def test_a_copied_view_keeps_the_pointers_into_its_lists():
    with cn.to_device([make_graph(3), make_graph(2)]) as nest, cn.to_device(make_graph(4)) as other:
        graphs = nest.root
        graphs[1] = graphs[0]
        graphs.append(graphs[0])
        graphs.extend([other.root])
        graphs.extend(graphs)
        nest.root = graphs[::-1]
        assert_same(nest.to_host(), [make_graph(n) for n in (4, 3, 3, 3) * 2])
        assert nest.leaks() == []


def test_a_view_is_copied_into_a_new_nest(nest):
    expected = make_everything()
    for name in ("graph", "traces", "link", "rows", "grid", "triple", "words"):
        with cn.to_device(nest.root[name]) as part:
            assert_same(part.to_host(), getattr(expected, name))
    with cn.to_device(nest.root.traces[1:], list[Trace]) as part:
        assert_same(part.to_host(), expected.traces[1:])
    with cn.to_device([nest.root.link] * 2, list[cn.Ref[Link]]) as part:
        assert_same(part.to_host(), [expected.link] * 2)


def test_two_threads_assign_each_others_views():
    a, b = cn.to_device([[1], [2]]), cn.to_device([[1], [2]])
    done = []

    def copy(target, source):
        for _ in range(200):
            target.root = list(source.root)
        done.append(target.to_host())

    threads = [threading.Thread(target=copy, args=pair, daemon=True) for pair in ((a, b), (b, a))]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(60)
    assert done == [[[1], [2]]] * 2
    a.close()
    b.close()
