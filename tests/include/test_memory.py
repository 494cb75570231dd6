"""How much memory a nest takes for lists that grow."""

from dataclasses import dataclass

import numpy as np
import pytest
from heap_validator import validate
from numpy.typing import NDArray
from support import ROOT, run_isolated

import cunest as cn

MIB = 1 << 20


@dataclass
class Agent:
    id: cn.u32
    name: str
    history: list[cn.i32]
    items: list[str]


@dataclass
class World:
    agents: list[Agent]
    next: cn.Bag[Agent]


def mix(x):
    x = (x ^ x >> 16) * np.uint32(0x7FEB352D)
    x = (x ^ x >> 15) * np.uint32(0x846CA68B)
    return x ^ x >> 16


def test_agents_that_are_born_and_die_reserve_twice_their_bytes_and_32_mib():
    count, steps = 20_000, 200
    kernels = cn.Module(ROOT / "tests/sources/agents.cu", types=[Agent, World]).kernels
    ids, ages = mix(np.arange(count, dtype=np.uint32)), np.zeros(count, int)
    with cn.zeros(World) as world:
        kernels.renew[1, 1](world, count)
        kernels.populate.forall(count)(world)
        for step in range(steps):
            kernels.live.forall(count)(world, step)
            kernels.renew[1, 1](world, count)
            kernels.move_back.forall(count)(world)
            kernels.end_step[1, 1](world)
            luck = mix(ids + np.uint32(step))
            ids, ages = np.where(luck % 50, ids, luck), np.where(luck % 50, ages + 1, 0)
        stats = world.stats()
        assert stats.reserved_bytes <= 2 * stats.live_bytes + 32 * MIB
        validate(world)
        assert world.leaks() == []
        found = sorted((agent.id, len(agent.history)) for agent in world.to_host().agents)
        assert found == sorted(zip(ids.tolist(), ages.tolist(), strict=True))


CHURN = """
__global__ void churn() {
    *static_cast<volatile char*>(malloc(16)) = 1, *static_cast<volatile char*>(malloc(200)) = 1;
    for (int i = 0; i < 60; ++i) {
        void* volatile passing = malloc(16);
        free(passing);
    }
}"""


def test_short_lived_blocks_among_lasting_ones_do_not_make_a_nest_grow():
    churn = cn.Module(CHURN).kernels.churn
    with cn.zeros(int) as nest:
        for _ in range(20):
            churn[20, 250](owner=nest)
        stats = nest.stats()
        assert stats.live_bytes == 20 * 5000 * 216 + 8
        assert stats.reserved_bytes <= 2 * stats.live_bytes + 32 * MIB
        validate(nest)


WATCHED = """
import runpy, sys
from cunest.nest import Nest

nests, make, close = [], Nest.__init__, Nest.close

def report(nest):
    if nest in nests:
        nests.remove(nest)
        stats = nest.stats()
        print("nest:", stats.live_bytes, stats.reserved_bytes)

Nest.__init__ = lambda nest, core: make(nest, core) or nests.append(nest)
Nest.close = lambda nest: report(nest) or close(nest)
sys.argv = {arguments!r}
runpy.run_path(sys.argv[0], run_name="__main__")
for nest in nests[:]:
    report(nest)
"""


def nests_of_example(name, *arguments):
    """The live and reserved bytes of each nest that an example makes, as it leaves them."""
    arguments = [str(ROOT / "examples" / f"{name}.py"), *map(str, arguments)]
    lines = run_isolated(WATCHED.format(arguments=arguments)).splitlines()
    return [tuple(map(int, line.split()[1:])) for line in lines if line.startswith("nest:")]


@pytest.mark.parametrize(
    ("name", "needs"),
    [
        ("dynamic_graph", []),
        ("find_peaks", []),
        ("market", []),
        ("muon_pairs", ["pyarrow"]),
        ("neighbours", ["torch", "scipy"]),
        ("voxel_grid", []),
        ("word_index", []),
    ],
)
def test_the_nests_of_an_example_reserve_twice_their_bytes_and_32_mib(name, needs):
    for package in needs:
        pytest.importorskip(package)
    nests = nests_of_example(name)
    assert nests
    assert [(live, reserved) for live, reserved in nests if reserved > 2 * live + 32 * MIB] == []


LISTS = """
__global__ void fill(cunest::vector<cunest::vector<int>>& lists, int first, int end, int length) {
    const int i = first + blockIdx.x * blockDim.x + threadIdx.x;
    for (int j = 0; i < end && j < length; ++j) lists[i].push_back(i + j);
}

__global__ void measure(cunest::vector<int>& out,
                        const cunest::vector<cunest::vector<int>>& lists) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < out.size()) out[i] = lists[i].capacity();
}"""


@pytest.fixture(scope="module")
def list_kernels():
    return cn.Module(LISTS).kernels


def last_capacities(kernels, batches, limit=None):
    """Fill each batch of lists to its length, and give the capacities of the last batch."""
    total, first = sum(count for count, _ in batches), 0
    with (
        cn.zeros(NDArray[np.int32], total, limit=limit) as lists,
        cn.to_device(np.zeros(total, np.int32)) as capacities,
    ):
        for count, length in batches:
            kernels.fill.forall(count)(lists, first, first + count, length)
            first += count
        assert lists.root[total - 1].to_host().tolist() == list(
            range(total - 1, total - 1 + length)
        )
        kernels.measure.forall(total)(capacities, lists)
        return capacities.to_host()[-count:]


def test_lists_that_stay_short_keep_the_smallest_block(list_kernels):
    assert set(last_capacities(list_kernels, [(20_000, 5)])) == {8}


def test_a_list_starts_at_the_size_that_others_reached(list_kernels):
    assert np.median(last_capacities(list_kernels, [(20_000, 100), (1000, 1)])) == 128


def test_a_few_long_lists_do_not_make_the_others_start_large(list_kernels):
    assert set(last_capacities(list_kernels, [(20_000, 1), (300, 5000), (1000, 1)])) == {8}


def test_lists_start_small_again_once_most_stay_short(list_kernels):
    batches = [(5000, 100), (200_000, 1), (1000, 1)]
    assert set(last_capacities(list_kernels, batches)) == {8}


def test_lists_in_a_nest_with_a_limit_only_double(list_kernels):
    assert set(last_capacities(list_kernels, [(20_000, 100), (1000, 9)], 64 * MIB)) == {16}
