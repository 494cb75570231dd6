"""Structured arrays and times that are given another type than their own."""

import datetime
import enum
import itertools
from dataclasses import dataclass, field, make_dataclass
from typing import Annotated, Literal

import numpy as np
import pytest
from heap_validator import validate
from numpy.typing import NDArray

import cunest as cn
from cunest.transfer import fitting


class Charge(enum.Enum):
    PLUS = 1
    MINUS = -1


@dataclass
class Hit:
    charge: Charge
    mode: Literal["b", "a"]
    at: tuple[cn.f32, cn.f32] = (1.0, 2.0)
    mass: float | None = 0.5
    seen: list[int] = field(default_factory=list)


def back(value, type=None):
    with cn.to_device(value, type) as nest:
        validate(nest)
        return nest.to_host()


def hits(n):
    return np.array([(1, "a"), (-1, "b")] * (n // 2), [("charge", "i1"), ("mode", "U1")])


@pytest.mark.parametrize("n", [0, 2, 40_000])
@pytest.mark.parametrize("container", [list, cn.Bag])
def test_defaults_and_enums_need_no_object_for_a_row(monkeypatch, container, n):
    monkeypatch.delattr(fitting, "fit_record")
    expected = [Hit(Charge.PLUS, "a"), Hit(Charge.MINUS, "b")] * (n // 2)
    assert back(hits(n), container[Hit]) == expected


def test_a_row_with_no_such_member_is_refused_with_its_path():
    rows = hits(4)
    assert back(rows[:2], tuple[Hit, Hit]) == (Hit(Charge.PLUS, "a"), Hit(Charge.MINUS, "b"))
    rows["charge"][3] = 0
    with pytest.raises(cn.DataError, match=r"\[3\]\.charge: 0 is not a value"):
        cn.to_device(rows, list[Hit])


def test_a_default_factory_is_called_for_each_row():
    count = itertools.count()
    row = make_dataclass("R", [("id", int, field(default_factory=count.__next__))])
    assert back(hits(4), list[row]) == [row(0), row(1), row(2), row(3)]


def test_a_structured_array_fills_tuples_of_one_type():
    rows = np.array([(1, 2.5), (3, 4.5)], "i4,f4")
    assert back(rows, list[tuple[float, float]]) == rows.tolist()
    with pytest.raises(cn.DataError, match=r"\[0\]: expected 3 items, got 2"):
        cn.to_device(rows, list[tuple[float, float, float]])


@pytest.mark.parametrize("other", [[("x", "f8")], [("x", "f4"), ("y", "f4")], "f4"])
def test_records_of_differing_dtypes_do_not_tell_their_type(other):
    first, second = np.ones(1, [("x", "f4")]), np.full(1, 0.1, other)
    for value in [first, second], [second, first], *[[first[0], second[0]]] * (other != "f4"):
        with pytest.raises(cn.SchemaError, match="no dtype holds"):
            cn.to_device(value)
    alike = [np.array([]), first.view(np.recarray), first.astype(first.dtype.newbyteorder())]
    assert [rows.tolist() for rows in back(alike)] == [[], [(1,)], [(1,)]]


def test_a_masked_structured_array_goes_up_only_with_nothing_masked():
    rows = np.ma.array(np.ones(2, "i4,f4"))
    assert back(rows).tolist() == [(1, 1), (1, 1)]
    rows["f1"][1] = np.ma.masked
    with pytest.raises(cn.DataError, match="masked fields"):
        cn.to_device(rows)


def test_a_long_duration_does_not_wrap():
    seconds, micro = (Annotated[np.timedelta64, np.dtype(f"m8[{unit}]")] for unit in ("s", "us"))
    long = datetime.timedelta(999_999_999)
    assert back([long], list[seconds]) == [np.timedelta64(999_999_999 * 86_400, "s")]
    for value in long, datetime.timedelta.max:
        with pytest.raises(cn.DataError, match=r"no exact value|cannot be converted"):
            cn.to_device([value], list[micro])
    grid = Annotated[NDArray[np.timedelta64], np.dtype("m8[s]"), cn.ndim(2)]
    given = [[np.timedelta64(2**40, "s"), np.timedelta64(10**9, "ns"), 5]]
    assert back(given, grid).view("i8").tolist() == [[2**40, 1, 5]]


def test_years_are_no_number_of_days():
    year, day = np.timedelta64(1, "Y"), np.timedelta64(1, "D")
    with pytest.raises(cn.SchemaError, match="no dtype holds"):
        cn.to_device([year, day])
    with pytest.raises(cn.DataError, match="cannot be converted"):
        cn.to_device([year * 400], list[Annotated[np.timedelta64, day.dtype]])


def test_the_warning_of_a_misspelt_column_points_at_the_call():
    row = make_dataclass("R", [("charges", int, 0)])
    for rows in hits(2), [{"charge": 1}], {"charge": [1]}:
        if isinstance(rows, dict):
            pytest.importorskip("pyarrow")
        with pytest.warns(UserWarning, match="takes its default") as caught:
            cn.to_device(rows, list[row]).close()
        assert {each.filename for each in caught} == {__file__}
