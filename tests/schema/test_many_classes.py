"""Long chains of classes, and classes that are defined twice, as in a notebook."""

import enum
import sys
from dataclasses import dataclass, make_dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components

import cunest as cn
from cunest.schema.cycles import on_cycles


def chain(length, in_lists):
    cls = make_dataclass("C0", [("x", int)])
    value = cls(7)
    for number in range(1, length):
        cls = make_dataclass(f"C{number}", [("x", list[cls] if in_lists else cls)])
        value = cls([value] if in_lists else value)
    return value


def calls_in(action):
    count = 0

    def note(frame, event, argument):
        nonlocal count
        count += event == "call"

    sys.setprofile(note)
    try:
        action()
    finally:
        sys.setprofile(None)
    return count


@pytest.mark.parametrize("in_lists", [True, False])
def test_the_work_of_a_first_upload_grows_as_the_chain_does(in_lists):
    short, long = (chain(length, in_lists) for length in (100, 400))
    cn.to_device([1]).close()
    assert calls_in(lambda: cn.to_device(long)) < 5 * calls_in(lambda: cn.to_device(short))


def test_500_classes_nest_by_value():
    value = chain(500, in_lists=False)
    source = "__global__ void k(C499& c) { c" + ".x" * 500 + " += 1; }"
    with cn.to_device(value) as nest:
        cn.Module(source, types=[type(value)]).kernels.k[1, 1](nest)
        result = nest.to_host()
    for _ in range(500):
        result = result.x
    assert result == 8


@given(st.lists(st.tuples(st.integers(0, 7), st.integers(0, 7)), max_size=14))
def test_cycles_are_those_that_scipy_finds(edges):
    matrix = np.zeros((8, 8), bool)
    for edge in edges:
        matrix[edge] = True
    _, labels = connected_components(matrix, connection="strong")
    expected = {n for n in range(8) if matrix[n, n] or (labels == labels[n]).sum() > 1}
    assert on_cycles(8, lambda n: np.flatnonzero(matrix[n]).tolist()) == expected


def run_cell(number=cn.i32, kinds="LEAF BRANCH", slots=False):
    Kind = enum.Enum("Kind", kinds)

    @dataclass(slots=slots)
    class Track:
        id: number
        kind: Kind
        hits: list[cn.f32]
        parent: "Track | None" = None

    return Track, Kind


@pytest.mark.parametrize(
    ("first", "second"), [(False, False), (True, True), (True, False), (False, True)]
)
def test_a_class_that_is_defined_again_fits_live_data(first, second):
    (Old, OldKind), (New, NewKind) = run_cell(slots=first), run_cell(slots=second)
    with cn.to_device([Old(1, OldKind.LEAF, [])]) as nest:
        nest.root.append(New(2, NewKind.BRANCH, [0.5], New(3, NewKind.LEAF, [])))
        assert nest.to_host()[1] == Old(2, OldKind.BRANCH, [0.5], Old(3, OldKind.LEAF, []))


def test_objects_of_both_definitions_keep_their_identity():
    (Old, Kind), (New, _) = run_cell(), run_cell()
    new = New(2, Kind.LEAF, [])
    new.parent = new
    with cn.to_device([Old(1, Kind.LEAF, [], new), new]) as nest:
        first, second = nest.to_host()
    assert first.parent is second is second.parent


def test_a_changed_definition_is_refused_with_the_change():
    Old, Kind = run_cell()
    with pytest.raises(cn.DataError, match=r"another class .*Track\.id: expected int, got float"):
        cn.to_device(run_cell(cn.f32)[0](1, Kind.LEAF, []), Old)
    New, Swapped = run_cell(kinds="BRANCH LEAF")
    with pytest.raises(cn.DataError, match=r"Kind\.LEAF is 1, but 2"):
        cn.to_device(New(1, Swapped.LEAF, []), Old)


def test_a_module_takes_both_definitions_if_they_are_equal():
    (Old, Kind), (New, _) = run_cell(), run_cell()
    Event = make_dataclass("Event", [("best", Old)])
    source = "__global__ void k(Event& e, Track& t) { e.best.id = t.id; }"
    module = cn.Module(source, types=[Event, New])
    with cn.to_device(Event(Old(1, Kind.LEAF, []))) as e, cn.to_device(New(2, Kind.LEAF, [])) as t:
        module.kernels.k[1, 1](e, t)
        assert e.root.best.id == 2
    with pytest.raises(cn.SchemaError, match="define the classes that refer to it again"):
        cn.Module(source, types=[Event, run_cell(cn.f32)[0]])
