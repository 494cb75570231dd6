"""`remove_if` and `absorb`, against the same changes to Python's lists."""

from __future__ import annotations

import copy
import dataclasses
import random
import threading
from dataclasses import dataclass, field
from typing import Annotated

import numpy as np
import probes
import pytest
from compilers import needs_nvrtc
from heap_validator import validate
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.typing import NDArray
from support import ROOT, needs_cpu, new_stream, once

import cunest as cn
from cunest.compile import cache
from cunest.schema.annotations import type_of
from cunest.views import list_code
from cunest.views.access import elements_of

pytestmark = pytest.mark.usefixtures("each_device")


@dataclass
class Dot:
    id: cn.i32
    dead: bool = False
    x: cn.f32 = 0


@dataclass
class Dots:
    items: list[Dot]
    born: cn.Bag[Dot] = field(default_factory=list)


@dataclass
class Node:
    id: int
    dead: bool = False
    name: str = ""
    children: list[Node] = field(default_factory=list)
    guests: cn.Bag[Node] = field(default_factory=list)
    pair: tuple[list[str], list[str]] = field(default_factory=lambda: ([], []))


@dataclass
class Agent:
    id: int
    age: cn.i32 = 0
    dead: bool = False
    trail: list[cn.i32] = field(default_factory=list)


@dataclass
class World:
    agents: list[Agent]
    born: cn.Bag[Agent] = field(default_factory=list)


@dataclass
class Arrays:
    dead: bool
    row: NDArray[np.int32]
    grid: Annotated[NDArray[np.float32], cn.ndim(2)]


@dataclass
class Numbers:
    items: NDArray[np.int32]
    born: cn.Bag[cn.i32]
    other: NDArray[np.int32]


@dataclass
class Chosen:
    items: list[Dot]
    born: cn.Bag[Dot]
    best: Dot | None


@dataclass
class Owner:
    dead: bool
    dots: list[Dot]
    best: Dot | None = None


@dataclass
class Referred:
    items: list[Dot | None]
    born: cn.Bag[Dot | None]
    best: Dot | None


SOURCE = """
#define EACH(i, n) \\
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < (n); i += gridDim.x * blockDim.x)

// Each agent leaves one child, and dies at an age that its id decides.
__global__ void live(World& world) {
    EACH(i, world.agents.size()) {
        Agent& agent = world.agents[i];
        agent.trail.push_back(agent.age++);
        agent.dead = agent.age > agent.id % 5;
        if (agent.dead) world.born.push(Agent{agent.id * 7 % 1000003});
    }
}
__global__ void number(Dots& dots, int period, int dying) {
    EACH(i, dots.items.size()) dots.items[i] = {int(i), int(i * i / 3 % period) < dying, float(i)};
}
__global__ void bear(Dots& dots, int count) {
    EACH(i, count) dots.born.push(Dot{-1 - int(i)});
}
__global__ void deepen(Node& root, int depth) {
    Node* node = &root.children[0];
    for (int level = 0; level < depth; ++level) {
        node->name = "level";
        node->children.resize(2);
        for (int k = 0; level % 3 == 0 && k < 5; ++k) node->guests.push(Node{});
        node = level % 3 == 0 ? &node->guests[level % 5] : &node->children[level % 2];
    }
}
"""


@pytest.fixture(scope="module")
def kernels():
    return cn.Module(SOURCE, types=[World, Dots, Node]).kernels


@pytest.fixture(scope="module")
def structs():
    return cn.Module(ROOT / "tests/sources/lists.cu", counts={"Raw.data": 1}).structs


def alive(items):
    return [item for item in items if not item.dead]


def check_heap(nest):
    validate(nest)
    assert nest.leaks() == []


def numbered(kernels, count, period, dying, **options):
    """A nest of dots, and the ids of those that are not dead."""
    nest = cn.zeros(Dots, **options)
    nest.root.items.resize(count)
    kernels.number[4, 64](nest, period, dying)
    return nest, [i for i in range(count) if i * i // 3 % period >= dying]


def ids(view):
    return [item.id for item in view.to_host()]


nodes = st.recursive(
    st.builds(Node, st.integers(0, 99), st.booleans(), st.text(max_size=3)),
    lambda inner: st.builds(
        Node,
        st.integers(0, 99),
        st.booleans(),
        st.text(max_size=3),
        st.lists(inner, max_size=3),
        st.lists(inner, max_size=3),
        st.tuples(*[st.lists(st.text(max_size=2), max_size=2)] * 2),
    ),
    max_leaves=6,
)


@settings(max_examples=20)
@given(st.lists(st.one_of(st.none(), st.lists(nodes, max_size=5)), max_size=6))
def test_any_changes_match_pythons(steps):
    model = []
    with cn.to_device(Node(0)) as nest:
        root = nest.root
        for newcomers in steps:
            if newcomers is None:
                root.children.remove_if("dead")
                model = alive(model)
            else:
                root.guests = newcomers
                root.children.absorb(root.guests)
                model += newcomers
            assert nest.to_host() == Node(0, children=model)
        check_heap(nest)


@pytest.mark.parametrize("count", [0, 1, 31, 32, 33, 2731, 4095, 4096, 4097, 8192, 30_000])
@pytest.mark.parametrize(
    ("period", "dying"),
    [(2, 0), (2, 1), (2, 2), (5003, 1), (101, 99)],
    ids=["none", "half", "all", "few", "most"],
)
@once
def test_the_rest_keep_their_order(kernels, count, period, dying):
    nest, expected = numbered(kernels, count, period, dying)
    with nest:
        nest.root.items.remove_if("dead")
        assert nest.to_host().items == [Dot(i, False, i) for i in expected]
        check_heap(nest)


@once
def test_a_long_list_whose_blocks_wait_for_one_another(kernels):
    count = 20_000_000 if probes.ON_GPU else 1_100_000
    for period, dying in ((2, 1), (100_003, 1)):
        with cn.zeros(Dots) as nest:
            nest.root.items.resize(count)
            kernels.number[64, 64](nest, period, dying)
            nest.root.items.remove_if("dead")
            with nest._core.settled():
                data = np.empty((len(nest.root.items), 3), np.int32)
                device = nest._core.device
                device.receive(data, elements_of(nest.root.items).address, device.own_stream)
        every = np.arange(count)
        assert np.array_equal(data[:, 0], every[every * every // 3 % period >= dying])


@pytest.mark.parametrize("blocks", [1, 7])
def test_any_number_of_blocks_gives_the_same(kernels, monkeypatch, blocks):
    monkeypatch.setattr(list_code, "CPU_BLOCKS", blocks)
    monkeypatch.setattr(list_code, "GPU_BLOCKS", 585 * blocks if blocks > 1 else 1)
    nest, expected = numbered(kernels, 10_000, 2, 1)
    with nest:
        kernels.bear[4, 64](nest, 7000)
        expected += ids(nest.root.born)
        nest.root.items.remove_if("dead")
        nest.root.items.absorb(nest.root.born)
        assert ids(nest.root.items) == expected
        check_heap(nest)


@once
@pytest.mark.parametrize("name", ["Odd", "Tight", "Wide", "Tiny", "Huge"])
def test_reflected_structs(structs, name):
    def make(i, dead):
        rest = {
            "Odd": {"extra": i % 1000},
            "Tight": {"words": ["word"] * (i % 3)},
            "Wide": {"inner": [structs.Wide(id=i, inner=[structs.Wide(id=1, inner=[])])] * (i % 3)},
            "Huge": {"middle": tuple(range(i, i + 20_000))} if name == "Huge" else {},
        }
        return structs[name](dead=dead, **({"id": i, **rest[name]} if name in rest else {}))

    rng = random.Random(0)
    count = {"Huge": 12, "Tiny": 70_000, "Odd": 12_000}.get(name, 1500)
    items = [make(i, rng.random() < 0.4) for i in range(count)]
    first, rest = items[: count // 3], items[count // 3 :]
    with cn.to_device(structs[f"Pair<{name}>"](items=first, born=rest)) as nest:
        nest.root.items.absorb(nest.root.born)
        assert nest.root.items.to_host() == items
        nest.root.items.remove_if("dead")
        assert nest.root.items.to_host() == alive(items)
        assert len(nest.root.born) == 0
        check_heap(nest)


def test_a_deep_element_is_freed_with_no_stack(kernels):
    with cn.to_device(Node(0, children=[Node(1, True), Node(2)])) as nest:
        blocks = nest.stats().live_blocks
        kernels.deepen[1, 1](nest, 20_000)
        nest.root.children.remove_if("dead")
        assert nest.root.children.to_host() == [Node(2)]
        assert nest.stats().live_blocks == blocks
        check_heap(nest)


def test_arrays_are_freed_unless_they_are_borrowed():
    grid = np.ones((2, 3), "f4")
    with cn.to_device(np.arange(4, dtype="i4")) as lender:
        rows = [cn.borrow(lender.root), np.arange(3, dtype="i4"), np.arange(2, dtype="i4")]
        with cn.to_device([Arrays(i < 2, row, grid) for i, row in enumerate(rows)]) as nest:
            nest.root.remove_if("dead")
            assert [item.row.tolist() for item in nest.to_host()] == [[0, 1]]
            check_heap(nest)
        assert lender.to_host().tolist() == [0, 1, 2, 3]


def test_the_target_of_a_raw_pointer_is_not_freed(structs):
    items = [structs.Raw(dead=dead, data=[1.5]) for dead in (True, False)]
    with cn.to_device(items) as nest:
        nest.root.remove_if("dead")
        assert [item.data.tolist() for item in nest.to_host()] == [[1.5]]
        assert [leak.size for leak in nest.leaks()] == [8]


def test_a_list_of_pointers_drops_only_the_pointers():
    dots = [Dot(0), Dot(1, True), None, Dot(3, True)]
    with cn.to_device(Referred(dots[:2], dots[2:], dots[1])) as nest:
        nest.root.items.absorb(nest.root.born)
        nest.root.items.remove_if("dead")
        assert nest.to_host() == Referred([Dot(0), None], [], Dot(1, True))
        assert len(nest.leaks()) == 1


def test_pointers_into_the_items_containers_stay_good():
    dots = [Dot(1), Dot(2)]
    with cn.to_device([Owner(True, [Dot(0)]), Owner(False, dots, dots[1])]) as nest:
        nest.root.remove_if("dead")
        (owner,) = nest.to_host()
        assert owner.best is owner.dots[1]


def test_a_bag_in_an_item_of_the_list_moves_with_it():
    with cn.to_device([Node(0), Node(1, guests=[Node(2, name="two"), Node(3)])]) as nest:
        nest.root.absorb(nest.root[1].guests)
        assert nest.to_host() == [Node(0), Node(1), Node(2, name="two"), Node(3)]
        check_heap(nest)


def test_an_array_absorbs_numbers_unless_it_is_borrowed():
    with cn.to_device(np.arange(2, dtype="i4")) as lender:
        value = Numbers(np.arange(3, dtype="i4"), [7, 8], cn.borrow(lender.root))
        with cn.to_device(value) as nest:
            with pytest.raises(cn.ArgumentError, match=r"root\.other\.absorb: .* is borrowed"):
                nest.root.other.absorb(nest.root.born)
            nest.root.items.absorb(nest.root.born)
            assert nest.root.items.to_host().tolist() == [0, 1, 2, 7, 8]


def test_plain_items_come_from_another_nest(kernels):
    with cn.to_device([Dot(5)]) as nest, cn.zeros(Dots) as other:
        kernels.bear[4, 64, new_stream()](other, 1000)
        nest.root.absorb(other.root.born, stream=new_stream())
        assert len(other.root.born) == 0
        assert other.stats().live_blocks == 1
        other.close()
        assert sorted(ids(nest.root)) == [*range(-1000, 0), 5]
        check_heap(nest)


@once
def test_checked_kernels_and_a_modules_variable():
    source = (
        SOURCE
        + """
    __device__ World* shared;
    __global__ void start() { shared = new World{}, shared->born.push(Agent{1, 0, true}); }
    __global__ void finish() { delete shared; }
    """
    )
    module = cn.Module(source, types=[World, Dots, Node], checked=True)
    agents = [Agent(i) for i in range(1, 50)]
    with cn.to_device(World(agents)) as nest:
        run_steps(module.kernels, nest, 6)
        for _ in range(6):
            agents = model_step(agents)
        assert by_id(nest.to_host().agents) == by_id(agents)
    module.kernels.start[1, 1]()
    world = module.globals.shared
    world.agents.absorb(world.born)
    assert ids(world.agents) == [1]
    world.agents.remove_if("dead")
    assert ids(world.agents) == []
    module.kernels.finish[1, 1]()
    assert module.heap.stats().live_blocks == 0


def model_step(agents):
    for agent in agents:
        agent.trail.append(agent.age)
        agent.age += 1
        agent.dead = agent.age > agent.id % 5
    return alive(agents) + [Agent(agent.id * 7 % 1000003) for agent in agents if agent.dead]


def run_steps(kernels, nest, count, streams=(None,)):
    agents, born = nest.root.agents, nest.root.born
    for step in range(count):
        first, second, third = (streams[(step + k) % len(streams)] for k in range(3))
        kernels.live[4, 64, first](nest)
        agents.remove_if("dead", second)
        agents.absorb(born, stream=third)


def by_id(agents):
    return sorted(agents, key=lambda agent: (agent.id, agent.age))


def test_nests_change_at_once_in_many_streams(kernels):
    agents = [Agent(i) for i in range(1, 700)]
    nests = [cn.to_device(World(agents)) for _ in range(3)]
    threads = [
        threading.Thread(target=run_steps, args=(kernels, nest, 8, [new_stream(), new_stream()]))
        for nest in nests
    ]
    for thread in threads:
        thread.start()
    for _ in range(8):
        agents = model_step(copy.deepcopy(agents))
    for thread, nest in zip(threads, nests, strict=True):
        thread.join()
        with nest:
            assert by_id(nest.to_host().agents) == by_id(agents)
            check_heap(nest)


@once
def test_both_are_recorded_in_a_graph_unless_their_list_may_move():
    with cn.to_device(Dots([Dot(0, True), Dot(1)], [])) as nest:
        with cn.Graph() as step:
            nest.root.items.remove_if("dead")
            nest.root.items.absorb(nest.root.born)
        expected = [1]
        for turn in range(2, 30):
            nest.root.born = [Dot(turn, turn % 3 == 0)]
            step.launch()
            expected = [each for each in expected if each % 3] + [turn]
            assert ids(nest.root.items) == expected
    with cn.to_device([Dots([], [])]) as deep:
        items = deep.root[0].items
        with cn.Graph(), pytest.raises(cn.ArgumentError, match="field of the root"):
            items.remove_if("dead")


def test_memory_does_not_creep(kernels):
    with cn.to_device(World([Agent(i) for i in range(1, 1000)])) as nest:
        run_steps(kernels, nest, 100)
        early = nest.stats()
        run_steps(kernels, nest, 300)
        late = nest.stats()
        assert len(nest.root.agents) == 999
        assert late.live_bytes <= 1.1 * early.live_bytes
        # The heap may yet start a slab for each size of block in each of its shards.
        assert late.reserved_bytes <= early.reserved_bytes + (32 << 20)
        check_heap(nest)


@needs_cpu
@pytest.mark.parametrize("each_device", ["deferring"], indirect=True)
def test_neither_call_waits_once_its_list_is_found():
    inner = Node(1, children=[Node(2, True), Node(3)], guests=[Node(4)])
    stream = new_stream()
    with cn.to_device([Dots([Dot(0, True)], [Dot(1)])]) as deep, cn.to_device(inner) as flat:
        items, born = deep.root[0].items, deep.root[0].born
        items.absorb(born)
        with probes.paused(stream):
            for _ in range(3):
                items.remove_if("dead", stream)
                items.absorb(born, stream)
                flat.root.children.remove_if("dead", stream)
                flat.root.children.absorb(flat.root.guests, stream)
            assert "busy" in repr(items)
            assert "busy" in repr(flat.root)
        assert ids(items) == [1]
        assert ids(flat.root.children) == [3, 4]


def test_a_list_in_an_item_is_found_again_after_the_items_move():
    trees = [Node(i, i == 0, children=[Node(10 + i, True), Node(20 + i)]) for i in range(3)]
    with cn.to_device(trees) as nest:
        inner = nest.root[1].children
        inner.remove_if("dead")
        nest.root.remove_if("dead")
        inner.remove_if("dead")
        assert [[child.id for child in tree.children] for tree in nest.to_host()] == [[21], [22]]
        nest.root.resize(1)
        with pytest.raises(IndexError, match="index 1 is out of range"):
            inner.remove_if("dead")


def test_with_no_memory_nothing_changes():
    value = World([Agent(i, dead=i % 2 == 0, trail=[i]) for i in range(300)], [Agent(1)] * 300)
    with cn.to_device(value, limit=128 << 10) as nest:
        agents = nest.root.agents
        for change in (lambda: agents.remove_if("dead"), lambda: agents.absorb(nest.root.born)):
            change()
            with pytest.raises(cn.OutOfMemory):
                nest.synchronize()
            assert nest.to_host() == value
            check_heap(nest)


def test_a_list_with_spare_capacity_needs_no_memory():
    agents = [Agent(i, dead=i % 2 == 0, trail=[i]) for i in range(300)]
    with cn.to_device(World(agents, [Agent(1)] * 100), limit=128 << 10) as nest:
        nest.root.agents.resize(280)
        nest.root.agents.remove_if("dead")
        nest.root.agents.absorb(nest.root.born)
        assert nest.to_host() == World(alive(agents[:280]) + [Agent(1)] * 100)
        check_heap(nest)


@once
@pytest.mark.parametrize("spare", range(88, 96))
def test_scratch_that_barely_fits_behind_the_items(spare):
    dots = [Dot(i, i % 3 == 0) for i in range(101 + spare)]
    with cn.to_device(Dots(dots, [Dot(7)])) as nest:
        nest.root.items.resize(101)
        nest.root.items.remove_if("dead")
        assert nest.to_host() == Dots(alive(dots[:101]), [Dot(7)])
        check_heap(nest)


@once
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda r: r.children.remove_if("gone"),
            "children.remove_if: Node has no field 'gone'.*dead",
        ),
        (lambda r: r.children.remove_if("id"), r"Node\.id is int64, not bool"),
        (lambda r: r.children.remove_if(lambda node: True), "expected the name of a bool field"),
        (lambda r: r.guests.remove_if("dead"), r"guests\.remove_if: expected a list.*Bag\[Node\]"),
        (lambda r: r.pair.remove_if("dead"), "expected a list, but this is a tuple"),
        (lambda r: r.pair[0].remove_if("dead"), r"pair\[0\]\.remove_if: the items are str"),
        (lambda r: r.children.remove_if("dead", stream="fast"), "stream: expected None"),
        (lambda r: r.guests.absorb(r.guests), r"guests\.absorb: expected a list"),
        (lambda r: r.children.absorb(r.children), r"a view of a Bag, got root\.children, a list"),
        (lambda r: r.children.absorb([Node(1)]), r"a view of a Bag, got \[Node.*extend"),
        (lambda r: r.pair[0].absorb(r.guests), r"root\.guests have another layout"),
        (lambda r: r.guests[0].children.absorb(r.guests), "would come to hold itself"),
    ],
)
def test_bad_calls_change_nothing(change, message):
    value = Node(0, children=[Node(1, True)], guests=[Node(2)])
    with cn.to_device(value) as nest:
        with pytest.raises(cn.ArgumentError, match=message):
            change(nest.root)
        assert nest.to_host() == value


def test_items_that_own_memory_stay_in_their_nest():
    with cn.zeros(World) as nest, cn.zeros(World) as other:
        with pytest.raises(cn.ArgumentError, match=r"another nest.*extend"):
            nest.root.agents.absorb(other.root.born)
        agents = nest.root.agents
    with pytest.raises(cn.ClosedError):
        agents.remove_if("dead")


@once
def test_items_that_pointers_may_lead_to_do_not_move(structs):
    with cn.zeros(Chosen) as nest, cn.zeros(structs.Untyped) as raw, cn.zeros(Dots) as plain:
        for change in (
            lambda: nest.root.items.remove_if("dead"),
            lambda: nest.root.items.absorb(plain.root.born),
            lambda: plain.root.items.absorb(nest.root.born),
        ):
            with pytest.raises(cn.ArgumentError, match=r"Chosen\.best may point.*Ref\[Dot\]"):
                change()
        with pytest.raises(cn.ArgumentError, match=r"Untyped\.anywhere may point"):
            raw.root.items.remove_if("dead")


@once
@needs_nvrtc
@pytest.mark.parametrize("item", [Node, Dot, bool, tuple[float, float]])
def test_the_kernels_compile_for_a_gpu(item):
    from cunest.compile.cuda.compiler import CudaCompiler

    recipe = dataclasses.replace(list_code.recipe_for(type_of(item)), compiler="nvrtc")
    assert set(cache.build(CudaCompiler("sm_90"), recipe).kernels) == {"remove_if", "absorb"}
    assert "dead" not in recipe.preamble
