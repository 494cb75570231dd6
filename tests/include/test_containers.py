"""The containers of kernel code, against Python's lists and strings."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.typing import NDArray
from support import ROOT, run_isolated

import cunest as cn

Op = enum.Enum(
    "Op",
    "PUSH PUSH_OWN POP INSERT ERASE ERASE_TAIL KEEP_TAIL RESIZE FILL ASSIGN RESERVE SHRINK CLEAR "
    "COPY_AND_SWAP",
)


@dataclass
class Step:
    op: Op
    index: cn.i32
    value: cn.i32


@dataclass
class Lists:
    numbers: list[cn.i32]
    texts: list[str]
    triples: list[tuple[cn.i32, cn.i32, cn.i32]]


@dataclass
class Holder:
    words: list[str]
    rows: cn.Bag[list[cn.i32]]
    grid: Annotated[NDArray[np.float32], cn.ndim(2)]


@dataclass
class Tree:
    id: cn.i32
    children: list[Tree]


@pytest.fixture(scope="module")
def kernels():
    source = ROOT / "tests/sources/containers.cu"
    return cn.Module(source, types=[Step, Lists, Holder, Tree]).kernels


def text_of(value):
    return chr(ord("a") + value % 26) * (value % 40)


def after(steps, values, make, zero):
    items = [make(value) for value in values]
    for step in steps:
        n, i, value = step.index, step.index % max(len(items), 1), make(step.value)
        items = {
            Op.PUSH: [*items, value],
            Op.PUSH_OWN: items + items[i : i + 1],
            Op.POP: items[:-1],
            Op.INSERT: [*items[:i], value, *items[i:]],
            Op.ERASE: items[:i] + items[i + 1 :],
            Op.ERASE_TAIL: items[:i],
            Op.KEEP_TAIL: items[i:],
            Op.RESIZE: (items + [zero] * n)[:n],
            Op.FILL: (items + [value] * n)[:n],
            Op.ASSIGN: [value] * n,
            Op.CLEAR: [],
        }.get(step.op, items)
    return items


def lists_after(steps, values):
    return Lists(
        after(steps, values, int, 0),
        after(steps, values, text_of, ""),
        after(steps, values, lambda value: (value, -value, 7), (0, 0, 0)),
    )


small = st.integers(0, 70)


@settings(max_examples=80)
@given(st.lists(small, max_size=9), st.lists(st.builds(Step, st.sampled_from(Op), small, small)))
def test_a_vector_behaves_as_a_list(kernels, values, steps):
    with cn.to_device(lists_after([], values)) as lists, cn.to_device(steps, list[Step]) as script:
        kernels.run_steps[1, 3](lists, script)
        assert lists.to_host() == lists_after(steps, values)
        assert lists.leaks() == []


@settings(max_examples=60)
@given(st.text("abé", max_size=20), st.text("abé", max_size=3))
def test_a_string_behaves_as_bytes(kernels, first, second):
    a, b = first.encode(), second.encode()
    with cn.zeros(list[bytes]) as out, cn.zeros(list[int]) as facts:
        kernels.use_strings[1, 1](out, facts, cn.to_device(first), cn.to_device(second))
        assert out.to_host() == [(a + b + b"!") * 2, a, a[len(a) // 2 :][:3], b"era"]
        comparisons = [a == b, first < second, first >= second, a.startswith(b), a.endswith(b)]
        assert facts.to_host() == [*comparisons, a.find(b), a.find(b"a", 1), 0]
        assert out.leaks() == []


@pytest.mark.parametrize(("count", "threads"), [(1, 100_000), (7, 30_000), (5000, 20_000), (3, 2)])
def test_a_bag_keeps_every_push_of_every_thread(kernels, count, threads):
    expected = [[-1] for _ in range(count)]
    with cn.to_device(expected, list[cn.Bag[cn.i32]]) as bags, cn.zeros(int, count) as sums:
        for thread in range(threads):
            for k in range(thread % 4):
                expected[(thread + k) % count].append(thread)
        kernels.fill_bags.forall(threads)(bags, threads)
        assert [sorted(bag) for bag in bags.to_host()] == expected
        kernels.read_bags.forall(count)(bags, sums)
        assert sums.to_host() == [2 * sum(bag) for bag in expected]
        assert bags.to_host() == [[]] * count
        assert bags.leaks() == []


def test_a_bag_takes_elements_that_own_memory(kernels):
    with cn.zeros(cn.Bag[str]) as texts:
        kernels.push_texts.forall(5000)(texts, 5000)
        assert sorted(texts.to_host()) == sorted(map(text_of, range(5000)))
        assert texts.leaks() == []


def test_a_full_bag_refuses_pushes_and_keeps_the_others(kernels):
    with cn.zeros(cn.Bag[int], limit=2**22) as bag, cn.zeros(cn.i32) as pushed:
        kernels.count_pushes[64, 256](bag, pushed, 40)
        with pytest.raises(cn.OutOfMemory):
            bag.synchronize()
        items = bag.to_host()
        assert 10_000 < len(set(items)) == len(items) == pushed.to_host() < 64 * 256 * 40


def test_a_full_vector_refuses_a_push_and_keeps_its_elements(kernels):
    with cn.zeros(list[int], limit=2**22) as items:
        kernels.push_until_full[1, 1](items)
        with pytest.raises(cn.OutOfMemory):
            items.synchronize()
        assert len(items.root) > 10_000
        assert items.to_host() == list(range(len(items.root)))


def test_a_size_whose_bytes_overflow_fails_to_allocate(kernels):
    with cn.to_device([1, 2]) as items, cn.to_device(9, cn.i32) as granted:
        kernels.ask_too_much[1, 1](items, granted)
        with pytest.raises(cn.OutOfMemory):
            items.synchronize()
        assert (items.to_host(), granted.to_host()) == ([1, 2], 0)


def holder():
    return Holder(["a", "", "long " * 50], [[1], [], [2, 3]], np.float32([[1, 2, 3], [4, 5, 6]]))


@pytest.mark.parametrize(("name", "extra"), [("move_all", []), ("move_through_local", ["added"])])
def test_a_move_between_nests_copies(kernels, name, extra):
    with cn.to_device(Holder(["old"], [[9]], np.ones((1, 1)))) as target:
        with cn.to_device(holder()) as source:
            kernels[name][1, 1](target, source)
            assert source.stats().live_blocks == 1
        moved = target.to_host()
        assert target.leaks() == []
    assert moved.words == holder().words + extra
    assert sorted(moved.rows) == sorted(holder().rows)
    np.testing.assert_array_equal(moved.grid, holder().grid)


def test_a_vector_can_take_the_elements_of_its_own_element(kernels):
    grandchildren = [Tree(3, [Tree(4, [])]), Tree(5, [])]
    with cn.to_device(Tree(0, [Tree(1, grandchildren), Tree(2, [])])) as tree:
        kernels.promote_first_child[1, 1](tree)
        assert tree.to_host() == Tree(0, grandchildren)
        assert tree.leaks() == []


def test_an_ndarray_is_indexed_in_c_order_and_can_be_replaced(kernels):
    with cn.to_device(holder()) as nest:
        kernels.transpose[1, 1](nest)
        np.testing.assert_array_equal(nest.to_host().grid, holder().grid.T)
        assert nest.leaks() == []


def test_a_span_gives_its_rows(kernels):
    with cn.to_device(holder()) as nest, cn.zeros(list[cn.f32]) as sums:
        kernels.sum_rows[1, 1](sums, nest.root.grid)
        assert sums.to_host() == [6, 15]


def test_a_span_follows_strides(kernels):
    torch = pytest.importorskip("torch")
    rows = torch.arange(24.0, device=cn.backend()).reshape(4, 6).T[1::2]
    with cn.zeros(list[cn.f32]) as sums:
        kernels.sum_rows[1, 1](sums, rows)
        assert sums.to_host() == rows.sum(1).tolist()


FAULTING = """
import numpy as np, cunest as cn
source = '''__global__ void use(cunest::vector<float>& v) {{
    {statement};
}}'''
other = cn.to_device(np.ones(3, "f4"))
nest = cn.to_device({value})
try:
    cn.Module(source, checked={checked}).kernels.use[1, 1](nest)
    nest.synchronize()
except cn.KernelError as error:
    print(error.kind, error)
"""


@pytest.mark.parametrize(
    ("statement", "value", "checked", "expected"),
    [
        ("v.reserve(8); v[3] = 1", "other.to_host()", True, "out-of-bounds"),
        ("v.at(3) = 1", "other.to_host()", False, "out-of-bounds"),
        ("v.push_back(1)", "cn.borrow(other.root)", False, "borrowed"),
    ],
)
def test_misuse_is_a_kernel_error(statement, value, checked, expected):
    code = FAULTING.format(statement=statement, value=value, checked=checked)
    assert expected in run_isolated(code)
