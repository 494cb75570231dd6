"""Columns of a list of structs, a list's other methods, and arrays of zeros."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field, make_dataclass
from typing import Literal

import numpy as np
import pytest
from heap_validator import validate
from hypothesis import given
from hypothesis import strategies as st
from support import needs_cpu

import cunest as cn

pytestmark = pytest.mark.usefixtures("each_device")


class Charge(enum.Enum):
    PLUS = 1
    MINUS = -1


@dataclass
class Point:
    x: cn.f32
    y: cn.f32


@dataclass
class Particle:
    alive: bool
    energy: float
    at: Point
    spin: tuple[cn.i16, cn.i16, cn.i16]
    charge: Charge = Charge.PLUS
    hits: list[int] = field(default_factory=list)
    mass: float | None = None


def particles(n):
    return [Particle(i % 2 == 0, i / 2, Point(i, -i), (i, 1, 2), hits=[i]) for i in range(n)]


@pytest.mark.parametrize("n", [0, 1, 1000])
def test_a_column_is_that_field_of_every_item(n):
    rows = particles(n)
    with cn.to_device(rows, list[Particle]) as nest:
        column = nest.root.column
        assert column("energy").to_host().tolist() == [row.energy for row in rows]
        assert list(column("alive")) == [row.alive for row in rows]
        assert np.asarray(column("at.y")).tolist() == [row.at.y for row in rows]
        assert column("spin")[::-3].tolist() == [list(row.spin) for row in rows[::-3]]
        assert (column("spin").shape, column("charge").dtype) == ((n, 3), np.int32)


def test_a_column_is_assigned_in_place_and_follows_its_list():
    rows = particles(5)
    with cn.to_device(rows) as nest:
        energy = nest.root.column("energy")
        nest.root.extend(more := particles(200))
        energy[:] = np.arange(205)
        energy[3::-2] = -1
        energy[-1] = 7
        nest.root.column("at.x")[:] = energy
        nest.root.column("spin")[0] = [4, 5, 6]
        expected = [0, -1, 2, -1, *range(4, 204), 7]
        for row, value in zip(rows := rows + more, expected, strict=True):
            row.energy = row.at.x = value
        rows[0].spin = (4, 5, 6)
        assert (nest.to_host(), energy[4]) == (rows, 4)
        with cn.to_device(energy) as copy:
            assert copy.to_host().tolist() == expected


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("energy", [1, 2], r"column\('energy'\): expected the shape \(3,\), got \(2,\)"),
        ("spin", 2**20, "out of range for int16"),
        ("charge", [1, 0, 1], "0 is not a value of Charge"),
    ],
)
def test_an_assignment_that_does_not_fit_changes_nothing(name, value, message):
    with cn.to_device(particles(3)) as nest:
        with pytest.raises(cn.DataError, match=message):
            nest.root.column(name)[:] = value
        assert nest.to_host() == particles(3)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("enrgy", "no field 'enrgy'; it has alive, energy"),
        ("at", r"column\('at.x'\)"),
        ("hits", r"flatten\('hits'\)"),
        ("mass", r"to_arrow\(columns=\['mass'\]\)"),
        ("energy.x", "needs structs"),
        (0, "the name of a field"),
    ],
)
def test_what_is_no_column_is_refused_with_a_remedy(name, message):
    with cn.to_device(particles(1)) as nest, pytest.raises(cn.ArgumentError, match=message):
        nest.root.column(name)


def test_a_column_is_a_span_for_a_kernel():
    kernels = cn.Module("""
        __global__ void twice(cunest::span<double, 1> x) { x[threadIdx.x] *= 2; }
        __global__ void raw(double* x) {}
    """).kernels
    with cn.to_device(particles(4)) as nest:
        energy = nest.root.column("energy")
        kernels.twice[1, 4](energy)
        nest.root.extend(particles(50))
        kernels.twice[1, 2](energy)
        assert energy[:4].tolist() == [0, 2, 2, 3]
        with pytest.raises(cn.ArgumentError, match="take a cunest::span"):
            kernels.raw[1, 1](energy)


@needs_cpu
def test_a_column_is_shared_through_dlpack_with_no_copy():
    with cn.to_device(particles(3)) as nest:
        shared = np.from_dlpack(nest.root.column("spin"))
        nest.root[2].spin = (7, 8, 9)
        nest.synchronize()
        assert shared.tolist() == [[0, 1, 2], [1, 1, 2], [7, 8, 9]]
        del shared


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="needs copy=")
def test_a_misaligned_column_is_exported_only_as_a_copy():
    with cn.to_device(np.array([(1, 2.5), (3, 4.5)], "i1,f8")) as nest:
        column = nest.root.column("f1")
        with pytest.raises(BufferError, match="copy=True"):
            column.__dlpack__()
        assert np.from_dlpack(column, device="cpu", copy=True).tolist() == [2.5, 4.5]


INDEX = st.integers(-7, 7)
SLICES = st.builds(slice, INDEX | st.none(), INDEX | st.none(), st.sampled_from([1, 1, 2, -1, -3]))
WORDS = st.lists(st.text("ab", max_size=3), max_size=2)
CALLS = st.one_of(
    st.tuples(st.just("insert"), INDEX, WORDS),
    st.tuples(st.just("pop"), INDEX),
    st.tuples(st.just("__delitem__"), INDEX | SLICES),
    st.sampled_from([("pop",), ("clear",)]),
)


@given(st.lists(WORDS, max_size=8), st.lists(CALLS, max_size=6))
def test_insert_pop_del_and_clear_do_what_a_lists_do(rows, calls):
    def outcome(target, name, *arguments):
        try:
            return getattr(target, name)(*arguments)
        except IndexError:
            return IndexError

    with cn.to_device(rows, list[list[str]]) as nest:
        for call in calls:
            assert outcome(nest.root, *call) == outcome(rows, *call)
            assert nest.to_host() == rows
        assert nest.leaks() == []
        validate(nest)


@dataclass
class Node:
    next: Node | None = None


def test_pointers_follow_the_items_that_stay_and_forbid_moving_the_others():
    nodes = [Node() for _ in range(4)]
    nodes[3].next = nodes[1]
    with cn.to_device(nodes) as nest:
        for change in lambda: nest.root.insert(1, Node()), lambda: nest.root.pop(0):
            with pytest.raises(cn.DataError, match=r"cn\.Ref\[Node\]"):
                change()
        del nest.root[2]
        nest.root.insert(2, Node(nest.root[0]))
        first, second, added, last = nest.to_host()
        assert last.next is second
        assert added.next is first
        assert nest.leaks() == []


def test_a_bag_is_cleared_and_a_tuple_keeps_its_size():
    with cn.to_device((["a"], (1, 2)), tuple[cn.Bag[str], tuple[int, int]]) as nest:
        nest.root[0].clear()
        with pytest.raises(cn.DataError, match="only a list"):
            nest.root[1].pop()
        assert (nest.to_host(), nest.leaks()) == (([], (1, 2)), [])


@pytest.mark.parametrize("shape", [(4,), (2, 3), (0, 3), (2, 0, 5)])
def test_zeros_of_a_shape_are_an_array(shape):
    with cn.zeros(np.float32, shape) as nest:
        assert repr(nest.to_host()) == repr(np.zeros(shape, np.float32))


@pytest.mark.parametrize(
    ("type", "shape", "error"),
    [
        (Point, (2, 3), cn.ArgumentError),
        (int, (), cn.ArgumentError),
        (int, (2, -1), cn.ArgumentError),
        (int, (0, 2**40, 2**40), cn.ArgumentError),
        (int, (2**40, 2**40), cn.OutOfMemory),
    ],
)
def test_an_impossible_shape_is_refused(type, shape, error):
    with pytest.raises(error):
        cn.zeros(type, shape)


def test_a_column_takes_an_index_for_each_dimension():
    row = make_dataclass("R", [("n", bool), ("m", tuple[(tuple[cn.i16, cn.i16, cn.i16],) * 2])])
    expected = np.arange(24).reshape(4, 2, 3)
    with cn.to_device([(True, each.tolist()) for each in expected], list[row]) as nest:
        column = nest.root.column("m")
        for index in np.s_[:, 0], np.s_[1, 1, -1], np.s_[::-2, :, 1:], np.s_[2, ::-1], np.s_[:0, 1]:
            assert np.array_equal(column[index], expected[index])
            column[index] = expected[index] = -expected[index] - 1
            assert np.array_equal(column.to_host(), expected)
        for index in 4, np.s_[:, 2], np.s_[0, 0, 0, 0]:
            with pytest.raises(IndexError, match=r"^root\.column\('m'\): "):
                column[index]


def test_a_column_of_enums_is_assigned_members_and_labels():
    row = make_dataclass("R", [("charge", Charge), ("mode", Literal["a", "b"])])
    with cn.to_device([row(Charge.PLUS, "a")] * 3) as nest:
        charge, mode = map(nest.root.column, ["charge", "mode"])
        charge[:], mode[:] = Charge.MINUS, np.array(["b", "a", "b"])
        charge[1:], mode[0] = [1, Charge.MINUS], "a"
        with pytest.raises(cn.DataError, match=r"column\('mode'\): 'c' is not a value"):
            mode[:] = "c"
        assert nest.to_host() == [row(Charge(n), m) for n, m in [(-1, "a"), (1, "a"), (-1, "b")]]


def test_a_column_goes_to_arrow_as_it_does_in_its_table():
    pa = pytest.importorskip("pyarrow")
    with cn.to_device(particles(3)) as nest:
        table = nest.to_arrow().flatten()
        for name in "alive", "at.y", "spin", "charge":
            assert pa.chunked_array(nest.root.column(name)).equals(table[name])
    days = pa.array([1, 2], pa.date32())
    with cn.to_device(pa.table({"a b": pa.StructArray.from_arrays([days], ["day"])})) as nest:
        assert nest.root.column("a_b.day").to_arrow().equals(days)
