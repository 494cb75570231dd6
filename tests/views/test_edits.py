"""An edit happens whole or not at all, keeps memory flat, and leaves pointers and views right."""

import random
import signal
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, make_dataclass

import numpy as np
import probes
import pytest
from heap_validator import validate
from support import run_isolated

import cunest as cn
from cunest.views.place import Visit

MIB = 1 << 20


@dataclass
class Link:
    value: int
    next: "Link | None" = None
    notes: list[int] = field(default_factory=list)


@dataclass(eq=False)
class Vertex:
    name: int
    edges: "list[cn.Ref[Vertex]]" = field(default_factory=list)


@dataclass
class Graph:
    vertices: list[Vertex]
    start: Vertex | None


@dataclass
class Tree:
    value: int
    children: "list[Tree]"


def chain(length):
    head = None
    for value in reversed(range(length)):
        head = Link(value, head)
    return head


@pytest.mark.parametrize(("items", "limit"), [(100_000, None), (20_000, MIB), (3, None)])
def test_assigning_again_and_again_takes_no_more_memory(items, limit):
    array = np.ones(items, "i4")
    with cn.to_device([[1]], list[list[cn.i32]], limit=limit) as nest:
        cn.trim()
        start = probes.committed_bytes()
        for _ in range(1500):
            nest.root[0] = array
        assert probes.committed_bytes() - start <= 18 * MIB  # one step of the pool
        assert nest.stats().reserved_bytes <= 2 * MIB
        assert nest.to_host() == [[1] * items]


def test_a_nest_that_kernels_grow_and_the_host_empties_takes_no_more_memory():
    grow = cn.Module(
        "__global__ void grow(cunest::vector<int>& v) { v.resize(1 << 20); }"
    ).kernels.grow
    with cn.zeros(list[cn.i32]) as nest:
        cn.trim()
        start = probes.committed_bytes()
        for _ in range(100):
            grow[1, 1](nest)
            nest.root = []
        assert probes.committed_bytes() - start <= 50 * MIB


def test_lasting_blocks_among_short_lived_ones_do_not_keep_their_spans():
    chance, model = random.Random(0), [b""]
    with cn.to_device(model) as nest:
        for turn in range(600):
            for target in (nest.root, model):
                target.append(b"%d" % turn)
            nest.root[0] = model[0] = chance.randbytes(chance.randrange(20_000, 60_000))
        assert nest.to_host() == model
        assert nest.stats().reserved_bytes < 2 * MIB
        assert nest.leaks() == []
        validate(nest)


def test_a_failed_edit_leaves_the_holes_that_it_took():
    with cn.to_device([["keep", "x" * 100]]) as nest:
        nest.root[0][1] = "y"
        before = validate(nest)
        with pytest.raises(cn.DataError):
            nest.root.append(["fits the hole", 5])
        assert all(map(np.array_equal, validate(nest), before))


def test_an_interrupted_edit_happens_whole_or_not_at_all():
    run_isolated("import test_edits; test_edits.interrupt_edits()")


def interrupt_edits():
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    chance, nest = random.Random(0), cn.to_device([[0, 0, 0]])
    nest.root[0] = [1, 1, 1]
    works = [
        lambda n: nest.root.__setitem__(0, [n] * 3),
        lambda n: nest.root[0].__setitem__(slice(None), n),
        lambda n: nest.root.extend([[n] * 3] * 2),
        lambda n: nest.root.resize(1),
        lambda n: cn.to_device([n]).close(),
    ]
    elsewhere = ThreadPoolExecutor(1)
    for turn in range(1000):
        # The exception is kept, and with it every frame that it passed.
        with pytest.raises(KeyboardInterrupt) as kept:  # noqa: PT012 (none may be swallowed)
            signal.setitimer(signal.ITIMER_REAL, chance.uniform(1e-4, 1e-3))
            for n in range(100_000):
                works[(turn + n) % len(works)](n)
        rows = elsewhere.submit(nest.to_host).result(60)
        del kept
        assert len(rows) % 2 == 1
        assert all(row == row[:1] * 3 for row in rows)
        assert nest.leaks() == []
    validate(nest)
    assert cn.memory_in_use() == nest.stats().reserved_bytes


class Meddler:
    def __init__(self, meddle):
        self.meddle = meddle

    def __index__(self):
        self.meddle()
        return 9


@pytest.mark.parametrize(
    "edit",
    [
        lambda view, number: view.append(number),
        lambda view, number: view.extend([number]),
        lambda view, number: view.__setitem__(0, number),
        lambda view, number: view.__setitem__(slice(0, 1), [number]),
    ],
)
@pytest.mark.parametrize("how", ["append", "assign", "launch"])
def test_a_change_from_inside_an_edit_is_refused(edit, how):
    grow = cn.Module(
        "__global__ void grow(cunest::vector<int64_t>& v) { v.resize(999); }"
    ).kernels.grow
    with cn.to_device([1, 2]) as nest:
        meddle = {
            "append": lambda: nest.root.append(5),
            "assign": lambda: setattr(nest, "root", [7] * 100),
            "launch": lambda: grow[1, 1](nest),
        }[how]
        with pytest.raises(cn.DataError, match="inside one of its own edits"):
            edit(nest.root, Meddler(meddle))
        assert (nest.to_host(), nest.leaks()) == ([1, 2], [])
        edit(nest.root, Meddler(nest.to_host))
        assert 9 in nest.to_host()


def test_pointers_follow_a_list_that_grows():
    vertices = [Vertex(i) for i in range(3)]
    for i, vertex in enumerate(vertices):
        vertex.edges = [vertices[i - 1], vertex]
    with cn.to_device(Graph(vertices, vertices[2])) as nest:
        view = nest.root.vertices
        for name in range(3, 40):
            view.append(Vertex(name, [view[name - 1], view[0]]))
        view.extend([Vertex(40, [view[39]])] * 60)
        view.resize(500)
        graph = nest.to_host()
        assert nest.leaks() == []
    expected = [[2, 0], [0, 1], [1, 2], *([i - 1, 0] for i in range(3, 40)), *[[39]] * 60]
    found = [[graph.vertices.index(to) for to in each.edges] for each in graph.vertices]
    assert found == expected + [[]] * 400
    assert graph.start is graph.vertices[2]


def test_a_raw_pointer_follows_an_array_of_numbers():
    source = "struct __attribute__((packed)) Cursor { char c; int n; float* at; };"
    source += "struct Text { cunest::vector<float> all; Cursor cursor; };"
    structs = cn.Module(source, counts={"Cursor.at": "n"}).structs
    with cn.to_device(structs.Text([1, 2], structs.Cursor(0, 2, [0, 0]))) as nest:
        nest.root.cursor.at = nest.root.all
        nest.root.all.extend(range(1000))
        nest.root.all[1] = 5
        assert nest.root.cursor.at.to_host().tolist() == [1, 5]


def test_a_pointer_to_another_class_of_the_same_layout_follows():
    first, second = (make_dataclass(name, [("x", int)]) for name in "AB")
    both = make_dataclass("Both", [("all", list[first]), ("z", list[int]), ("one", second | None)])
    with cn.to_device(both([first(7)], [], None)) as nest:
        nest.root.one = nest.root.all[0]
        nest.root.all.append(first(8))
        nest.root.z = [999]
        nest.root.all[0].x = 5
        assert nest.root.one.x == 5


def test_spans_and_the_pointers_in_other_variables_follow():
    module = cn.Module("""
        struct Window { cunest::vector<int> all; cunest::span<int> part; };
        __device__ Window* window;
        __device__ int* cursor;
        __global__ void aim() {
            window->part = cunest::span<int>(window->all.data(), 1);
            cursor = &window->all[1];
        }
        __global__ void mark() { window->part[0] = 5, *cursor = 6; }
        __global__ void make() { window = new Window(); }""")
    module.kernels.make[1, 1]()
    numbers = module.globals.window.all
    numbers.resize(2)
    module.kernels.aim[1, 1]()
    numbers.resize(100)
    module.kernels.mark[1, 1]()
    assert list(numbers) == [5, 6] + [0] * 98


@pytest.fixture
def steps(monkeypatch):
    """Counts the steps that walks take along their paths."""
    taken, enter = [], Visit.enter
    monkeypatch.setattr(Visit, "enter", lambda *step: taken.append(1) or enter(*step))
    return taken


def test_walking_and_editing_a_chain_takes_linear_time(steps):
    with cn.to_device(chain(500)) as nest:
        view, values = nest.root, []
        while (following := view.next) is not None:
            values.append(view.value)
            view.value = -view.value
            view.notes.append(1)
            view.notes[0] += 1
            view = following
        for value in range(500):
            view.next = Link(value)
            view = view.next
        assert values == list(range(499))
        assert len(steps) < 20 * 1000
        assert (nest.root.next.value, nest.root.next.notes.to_host()) == (-1, [2])


def test_walking_down_nested_lists_takes_linear_time(steps):
    tree = Tree(0, [])
    for value in range(1, 300):
        tree = Tree(value, [tree])
    with cn.to_device(tree) as nest:
        view = nest.root
        while len(view.children):
            view = view.children[0]
        assert view.value == 0
        assert len(steps) < 10 * 300


def test_a_view_that_has_been_used_still_shows_what_lies_on_its_path_now():
    source = "__global__ void skip(Link& head) { head.next = head.next->next; }"
    skip = cn.Module(source, types=[Link]).kernels.skip[1, 1]
    with cn.to_device(chain(9)) as nest:
        third = nest.root.next.next
        assert third.value == 2
        skip(nest)
        assert third.value == 3
        nest.root.next.next = third.next
        assert third.value == 4
        third.next = nest.root
        third.next.next.next = Link(50)  # by way of the cycle
        assert third.value == 50
        nest.root = Link(0)
        with pytest.raises(cn.PointerError, match="null"):
            third.value = 1


def test_a_view_into_a_list_notices_that_it_has_moved_or_shrunk():
    with cn.to_device([Tree(1, [Tree(2, [])])]) as nest:
        inner = nest.root[0].children[0]
        assert inner.value == 2
        nest.root[0].children.extend([Tree(3, [])] * 100)
        inner.value = 7
        assert nest.to_host()[0].children[0].value == 7
        nest.root.resize(0)
        with pytest.raises(IndexError):
            inner.value = 8
