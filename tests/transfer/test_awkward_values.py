"""Values in unusual containers keep their identity and their numbers, or are refused."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pytest
from numpy.typing import NDArray
from shapes import Link, Trace, round_trip

import cunest as cn

Wide = Annotated[NDArray[np.uint64], cn.ndim(2)]
Real = Annotated[NDArray[np.float32], cn.ndim(2)]


@dataclass
class Board:
    before: Link | None
    cells: list[list[Link]]
    after: Link | None


class Column:
    """Holds objects as a pandas Series does: it converts to an array, and is not a sequence."""

    def __init__(self, items):
        self.items = items

    def __array__(self, dtype=None, copy=None):
        return np.array(self.items, object)


@pytest.mark.parametrize(
    "hold", [lambda rows: np.array(rows, object), Column, lambda rows: [*map(Column, rows)]]
)
def test_pointers_lead_into_arrays_of_objects(hold):
    rows = [[Link(10 * i + j) for j in range(3)] for i in range(4)]
    board = round_trip(Board(rows[1][2], hold(rows), rows[3][0]))
    assert (board.before.value, board.after.value) == (12, 30)
    assert board.before is board.cells[1][2]
    assert board.after is board.cells[3][0]


def test_a_pointer_into_a_list_that_is_made_at_each_read_is_refused():
    class Copying(Board):
        cells = property(lambda self: [[link]], lambda self, value: None)

    link = Link(7)
    with pytest.raises(cn.DataError, match="another object each time it is read"):
        cn.to_device(Copying(link, [], None), Board)


def test_nested_lists_of_integers_convert_by_value():
    rows = [[2**63 + 1, 1], [np.uint64(2**64 - 1), np.int8(3)]]
    assert round_trip(rows, Wide).tolist() == [[2**63 + 1, 1], [2**64 - 1, 3]]


@pytest.mark.parametrize(
    ("rows", "type", "message"),
    [
        ([[1, 2], [3, "4"]], Real, "at [1][1], expected float32, got str"),
        ([[1, 2], [3]], Real, "at [1], expected the shape (2,), got (1,)"),
        ([[1, 2], 3], Real, "at [1], expected an array of float32, got int"),
        ([[2**63, -1]], Wide, "at [0][1], -1 is out of range"),
        ([[1, 2.0]], Wide, "at [0][1], expected uint64, got float"),
        ([[1, 2], np.ma.array([1, 2], mask=[0, 1])], Real, "at [1], the array has masked"),
    ],
)
def test_nested_lists_are_refused_with_the_place(rows, type, message):
    with pytest.raises(cn.DataError, match=re.escape(message)):
        cn.to_device(rows, type)


def test_an_arrow_array_in_a_field_may_have_no_nulls():
    pa = pytest.importorskip("pyarrow")
    samples = pa.array([1.0, None])
    assert round_trip(Trace(1, samples[:1])).samples.tolist() == [1.0]
    with pytest.raises(cn.DataError, match=r"\.samples: the array has nulls"):
        cn.to_device(Trace(1, samples))
