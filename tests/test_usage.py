"""How a nest and its counts show themselves, as text and in a notebook."""

import pickle
import re
from dataclasses import dataclass, field, make_dataclass
from typing import Literal
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.typing import NDArray

import cunest as cn

pytestmark = pytest.mark.usefixtures("each_device")

UNUSED = "reserved and not in use"


@dataclass
class Agent:
    path: NDArray[np.float32]
    notes: tuple[int, list[list[cn.i16]]]


@dataclass
class World:
    agents: list[Agent]
    ages: list[cn.i32] = field(default_factory=list)


@dataclass
class Link:
    next: "Link | None"


@pytest.fixture(scope="module")
def kernels():
    return cn.Module("""
        __global__ void leak(cunest::vector<int>&, size_t n) { *(volatile char*)malloc(n) = 1; }
        __global__ void lengthen(cunest::vector<int>& list, size_t n) { list.reserve(n); }
        __global__ void scribble(cunest::optional<int>& it) { ((char*)&it)[4] = 9; }
    """).kernels


def page_of(shown):
    return ElementTree.fromstring(f"<body>{shown._repr_html_()}</body>")


def legend_of(nest):
    """The bytes of each part, which the bar must show in the same proportions."""
    page = page_of(nest)
    rows = [["".join(cell.itertext()) for cell in row] for row in page.iter("tr")]
    legend = {name.removeprefix("■ "): int(re.sub(r"\D", "", size)) for name, size in rows}
    bar = page.findall(".//div[@title]")
    assert {e.get("title"): int(re.search(r"flex:(\d+)", e.get("style"))[1]) for e in bar} == legend
    assert sum(legend.values()) == nest.stats().reserved_bytes
    return legend


def test_stats_print_as_a_table():
    with cn.to_device(np.zeros(1000, np.int32)) as nest:
        stats = nest.stats()
    rows = [
        ["live blocks", "2"],
        ["live bytes", "4,024"],
        ["reserved bytes", "131,072"],
        ["failed allocations", "0"],
    ]
    lines = str(stats).splitlines()
    assert [re.split("  +", line) for line in lines] == rows
    assert len(set(map(len, lines))) == 1
    assert [[cell.text for cell in row] for row in page_of(stats).iter("tr")] == rows
    assert b"cunest.nest" in pickle.dumps(stats)
    assert pickle.loads(pickle.dumps(stats)) == stats


@settings(max_examples=20)
@given(st.lists(st.tuples(st.integers(0, 50), st.lists(st.integers(0, 9)))), st.integers(0, 20_000))
def test_each_block_counts_for_the_innermost_field_that_leads_to_it(shapes, ages):
    agents = [Agent(np.zeros(n, np.float32), (0, [[0] * k for k in rows])) for n, rows in shapes]
    expected = {
        "root": 2 * 24,
        "World.agents": len(shapes) * (24 + 8 + 24),
        "World.ages": 4 * ages,
        "Agent.path": sum(4 * n for n, _ in shapes),
        "Agent.notes": sum(24 * len(rows) + 2 * sum(rows) for _, rows in shapes),
    }
    with cn.to_device(World(agents, [0] * ages)) as nest:
        legend = legend_of(nest)
        assert "nest of World" in page_of(nest).findtext(".//code")
    del legend[UNUSED]
    assert legend == {name: size for name, size in expected.items() if size}
    assert list(legend.values()) == sorted(legend.values(), reverse=True)


def test_a_long_ring_counts_once():
    last = first = Link(None)
    for _ in range(50_000):
        first = Link(first)
    last.next = first
    with cn.to_device(first) as nest:
        legend = legend_of(nest)
    assert (legend["root"], legend["Link.next"]) == (8, 8 * 50_000)


def test_small_fields_share_one_part_and_names_stay_text():
    wide = make_dataclass("Wide", [(f"f{i}", list[cn.u8]) for i in range(9)])
    with cn.to_device(wide(*([0] * 1000 * (i + 1) for i in range(9)))) as nest:
        legend = legend_of(nest)
    assert list(legend) == [*(f"Wide.f{i}" for i in range(8, 2, -1)), "other fields", UNUSED]
    assert legend["other fields"] == 6000 + 9 * 24

    with cn.to_device("<b>&", Literal["<b>&"]) as nest:
        assert "Literal['<b>&']" in page_of(nest).findtext(".//code")


def test_it_waits_for_kernels_and_shows_what_they_grew_and_leaked(kernels):
    with cn.zeros(list[cn.i32]) as nest:
        kernels.leak[1, 3](nest, 100)
        kernels.lengthen[1, 1](nest, 100_000)
        legend = legend_of(nest)
    assert legend["leaked"] == 300
    assert legend["root"] >= 400_024


def test_showing_a_nest_leaves_its_error_pending(kernels):
    with cn.zeros(list[cn.i32], limit=1 << 20) as nest:
        kernels.lengthen[1, 1](nest, 1 << 20)
        assert "An error is pending" in nest._repr_html_()
        with pytest.raises(cn.OutOfMemory):
            nest.synchronize()


def test_a_nest_that_cannot_be_read_says_why(kernels):
    with cn.zeros(cn.i32 | None) as nest:
        with cn.Graph():
            assert "a graph is being recorded" in nest._repr_html_()
        kernels.scribble[1, 1](nest)
        assert "tag" in nest._repr_html_()
    assert "".join(page_of(nest).itertext()) == "cunest nest of int32 | None, closed"


def test_ipython_finds_the_display():
    formatters = pytest.importorskip("IPython.core.formatters")
    with cn.to_device([1, 2]) as nest:
        shown, _ = formatters.DisplayFormatter().format(nest)
        assert shown == {"text/plain": repr(nest), "text/html": nest._repr_html_()}
