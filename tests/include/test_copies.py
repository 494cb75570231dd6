"""Deep copies in kernels, of structs that hold containers."""

from __future__ import annotations

import copy
from dataclasses import dataclass, field
from typing import Annotated

import numpy as np
import pytest
from compilers import NVCC, NVRTC, kernels_for_gpu
from numpy.typing import NDArray
from support import ROOT

import cunest as cn

SOURCE = ROOT / "tests/sources/copies.cu"


@dataclass
class Entry:
    key: str
    count: cn.i32


@dataclass
class Agent:
    name: str
    position: tuple[cn.f16, cn.f16]
    pair: tuple[Entry, Entry]
    inventory: list[Entry]
    grid: Annotated[NDArray[np.int16], cn.ndim(2)]
    seen: cn.Bag[Entry]
    home: Entry | None = None


@dataclass
class Tree:
    label: str
    children: list[Tree] = field(default_factory=list)


@dataclass
class Pile:
    label: str
    piles: cn.Bag[Pile] = field(default_factory=list)


TYPES = [Agent, Tree, Pile]


@pytest.fixture(scope="module")
def kernels():
    return cn.Module(SOURCE, types=TYPES, checked=True).kernels


def an_agent(home=None):
    pair, inventory = (Entry("l", 1), Entry("r", 2)), [Entry("axe", 3), Entry("", 4)]
    return Agent("ann", (0.5, 2), pair, inventory, [[1, 2], [3, 4]], [Entry("owl", 5)], home)


def with_lists(agents):
    for agent in agents:
        agent.grid = agent.grid.tolist()
    return agents


def test_every_copy_is_whole_and_shares_no_container(kernels):
    spoilt = an_agent()
    spoilt.name, spoilt.grid, spoilt.seen = "spoilt", [[-1, -1]] * 2, []
    spoilt.pair[1].key, spoilt.inventory[0].key = "r!", ""
    with cn.to_device([an_agent()]) as agents, cn.zeros(Agent, 1) as elsewhere:
        kernels.copy_agents[1, 1](agents, elsewhere)
        assert with_lists(agents.to_host()) == [an_agent()] * 4 + [spoilt]
        assert agents.leaks() == elsewhere.leaks() == []
        agents.close()
        assert with_lists(elsewhere.to_host()) == [an_agent()] * 5


def test_a_copied_pointer_leads_to_the_same_object(kernels):
    with cn.to_device([an_agent(Entry("hut", 6))]) as agents, cn.zeros(Agent, 0) as elsewhere:
        kernels.copy_agents[1, 1](agents, elsewhere)
        first, *copies = agents.to_host()
    assert first.home == Entry("hut", 6)
    assert [each.home is first.home for each in copies] == [True] * 4


def test_a_tree_is_assigned_a_part_of_itself(kernels):
    tree = Tree("root", [Tree("a", [Tree("x"), Tree("y"), Tree("z")]), Tree("b")])
    with cn.to_device(tree) as nest:
        kernels.lift[1, 1](nest)
        assert nest.to_host() == Tree("root", tree.children[0].children)
        assert nest.leaks() == []


def test_a_tree_of_fifteen_levels_fits_the_stack(kernels):
    tree = Tree("leaf")
    for level in range(16):
        tree = Tree(str(level), [tree])
    with cn.to_device(tree) as nest:
        kernels.lift[1, 1](nest)
        assert nest.to_host() == Tree(tree.label, tree.children[0].children)


def test_a_part_of_a_tree_is_assigned_the_whole(kernels):
    tree = Tree("root", [Tree("a"), Tree("b")])
    with cn.to_device(tree) as nest:
        kernels.graft[1, 1](nest)
        tree.children[1].children = copy.deepcopy(tree.children)
        assert nest.to_host() == tree
        assert nest.leaks() == []


def test_a_bag_takes_its_own_holder_and_its_own_part(kernels):
    with cn.to_device(Pile("p")) as nest:
        kernels.nest_pile[1, 1](nest)
        assert nest.to_host() == Pile("p", [Pile("p")])
    with cn.to_device(Pile("p", [Pile("q", [Pile("r")])])) as nest:
        kernels.lift_pile[1, 1](nest)
        assert nest.to_host() == Pile("p", [Pile("r")])
        assert nest.leaks() == []


def test_a_copy_that_finds_no_memory_leaves_valid_values(kernels):
    with (
        cn.to_device([Entry("kept", 1)], limit=1 << 20) as small,
        cn.to_device([Entry("x" * (2 << 20), 7)]) as large,
        cn.to_device(np.full(3, -1, "i4")) as facts,
    ):
        kernels.copy_too_much[1, 1](small, large, facts)
        with pytest.raises(cn.OutOfMemory):
            small.synchronize()
        assert facts.to_host().tolist() == [False, 0, 7]
        assert small.to_host() == [Entry("kept", 1)]
        assert small.leaks() == []


def test_the_sources_own_struct_is_copied_by_its_constructor(kernels):
    with cn.to_device("ab") as text:
        kernels.copy_own[1, 1](text)
        assert text.to_host() == "abab"


def test_one_without_a_constructor_is_told_what_it_needs():
    source = "struct S { cunest::string s; }; __global__ void k(S* p) { p[1] = cunest::clone(*p); }"
    with pytest.raises(cn.CompileError, match="give it a copy constructor"):
        cn.Module(source)


@pytest.mark.parametrize("compiler", [NVRTC, NVCC])
def test_copies_compile_for_a_gpu(compiler):
    assert len(kernels_for_gpu(compiler, SOURCE, types=TYPES)) == 7
