"""Arrow data that is given another type than its own, or that is only a part of a value."""

from __future__ import annotations

import datetime
import enum
import pickle
from dataclasses import dataclass, field, make_dataclass
from decimal import Decimal
from typing import Annotated, Literal

import numpy as np
import pytest
from heap_validator import validate
from numpy.typing import NDArray

import cunest as cn

pa = pytest.importorskip("pyarrow")

MS = Annotated[np.datetime64, np.dtype("M8[ms]")]
SECONDS = Annotated[np.datetime64, np.dtype("M8[s]")]
DURATION = Annotated[np.timedelta64, np.dtype("m8[ms]")]
GRID = Annotated[NDArray[np.int16], cn.ndim(2)]


class Suit(enum.StrEnum):
    CLUBS = "c"
    HEARTS = "h"


@dataclass
class Point:
    x: int
    tags: list[str] = field(default_factory=list)


@dataclass
class Label:
    x: str


@dataclass
class Node:
    value: int
    next: Node | None = None


def back(value, type=None):
    with cn.to_device(value, type) as nest:
        validate(nest)
        assert nest.leaks() == []
        return nest.to_host()


def union(mode, **children):
    """Row i is the ith child's only value."""
    kinds = pa.array(range(len(children)), pa.int8())
    if mode == "dense":
        offsets = pa.array([0] * len(children), pa.int32())
        return pa.UnionArray.from_dense(kinds, offsets, [*children.values()], [*children])
    whole = [child.take([0] * len(children)) for child in children.values()]
    return pa.UnionArray.from_sparse(kinds, whole, [*children])


@pytest.mark.parametrize("mode", ["dense", "sparse"])
@pytest.mark.parametrize("member", [list[int] | list[cn.i32], list[cn.i32] | list[int] | None])
def test_a_union_gets_its_old_children_only_if_its_members_are_in_their_order(mode, member):
    days, stamps = (
        pa.array([[3]], pa.list_(pa.date32())),
        pa.array([[4]], pa.list_(pa.time64("us"))),
    )
    for column in union(mode, days=days, stamps=stamps), union(mode, stamps=stamps, days=days):
        is_in_order = (column.type[0].name == "stamps") == (member.__args__[0] == list[int])
        counts = [[3], [4]] if column.type[0].name == "days" else [[4], [3]]
        with cn.to_device(column, list[member]) as nest:
            assert nest.to_host() == counts
            result, first = nest.to_arrow(), nest.root[0].to_arrow()
        expected = column.to_pylist() if is_in_order else counts
        assert (result.to_pylist(), first.to_pylist()) == (expected, expected[0])
        assert (result.type == column.type) == is_in_order


def test_a_union_in_another_order_does_not_swap_its_names():
    column = union("dense", n=pa.array([1]), s=pa.array(["a"]))
    with cn.to_device(
        pa.table({"u": column}), list[make_dataclass("R", [("u", str | int)])]
    ) as nest:
        kind = nest.to_arrow()["u"].type
    assert [(each.name, each.type) for each in kind] == [
        ("str", pa.string()),
        ("int64", pa.int64()),
    ]


@pytest.mark.parametrize(
    ("column", "member", "expected"),
    [
        (pa.array([2**24 + 1], pa.int32()), cn.f32 | int, 2**24 + 1),
        (pa.array([2**24 + 1], pa.int32()), cn.f32 | cn.i8 | float, 2.0**24 + 1),
        (pa.array([7]), float | cn.u32, 7),
        (pa.array([0.1], pa.float32()), cn.f16 | float, float(np.float32(0.1))),
        (pa.array([5], pa.timestamp("ms")), MS | float, np.datetime64(5, "ms")),
        (pa.array([5], pa.timestamp("ms")), str | MS, np.datetime64(5, "ms")),
        (pa.array([5], pa.timestamp("s")), int | MS, np.datetime64(5000, "ms")),
        (pa.array([5], pa.timestamp("s")), MS | SECONDS, np.datetime64(5, "s")),
        (pa.array([5], pa.duration("s")), MS | DURATION, np.timedelta64(5000, "ms")),
        (pa.array([5], pa.duration("s")), MS | int, 5),
        (pa.array(["x"]), Suit | str, "x"),
        (pa.array([{"x": "a"}]), Point | Label, Label("a")),
        (pa.array([[2**24 + 1]], pa.list_(pa.int32())), list[cn.f32] | list[int], [2**24 + 1]),
        (pa.array([[]]), str | list[int], []),
        (pa.array([[1, 2]]), str | tuple[int, float], (1, 2.0)),
    ],
)
def test_a_column_goes_to_the_member_that_keeps_its_values(column, member, expected):
    assert repr(back(column, list[member])) == repr([expected])


@pytest.mark.parametrize("others", [1, 40])
@pytest.mark.parametrize(
    ("type", "default"),
    [
        (int | float, 2**53 + 1),
        (list[int | float], [2**53 + 1, 0.5]),
        (list[int | str | None], [1, "", None, "é"]),
        (list[cn.u64], [2**64 - 1]),
        (MS, np.datetime64(5, "s").astype("M8[ms]")),
        (MS | None, np.datetime64("NaT", "ms")),
        (Annotated[np.timedelta64, np.dtype("m8[ns]")], np.timedelta64(5, "ns")),
        (Literal[1, "a", 0], 1),
        (Suit | str, Suit.HEARTS),
        (list[tuple[int, str]], [(1, "a"), (2, "")]),
        (tuple[str, str], ("a", "bc")),
        (str, "\udcff"),
        (Point | Label, Label("a")),
        (Node | None, Node(1, Node(2))),
        (cn.Bag[list[complex]], [[1j]]),
        (cn.Rows[str], [["a"], [], ["b", "c"]]),
        (GRID, np.int16([[1, 2, 3], [4, 5, 6]])),
        (GRID, np.zeros((0, 3), np.int16)),
    ],
)
def test_a_missing_column_takes_its_default_unchanged(type, default, others):
    columns = {f"n{k}": [0, 1, 2] for k in range(others)}
    fields = [(name, int) for name in columns]
    row = make_dataclass("R", [*fields, ("x", type, field(default_factory=lambda: default))])
    rows = back(pa.table(columns), list[row])
    assert repr(rows) == repr([row(*[n] * others) for n in range(3)])


def test_each_row_has_its_own_copy_of_a_default():
    row = make_dataclass(
        "R", [("p", cn.Ref[Point], field(default_factory=lambda: Point(1, ["a"])))]
    )
    with cn.to_device(pa.table({"other": [1, 2]}), list[row]) as nest:
        nest.root[0].p.tags.append("b")
        assert nest.to_host() == [row(Point(1, ["a", "b"])), row()]


def test_a_default_that_does_not_fit_is_refused_with_its_field():
    ring = Node(1)
    ring.next = ring
    for type, default, message in (cn.i8, 300, "out of range"), (Node | None, ring, "holds itself"):
        row = make_dataclass("R", [("x", type, field(default_factory=lambda d=default: d))])
        with pytest.raises(cn.DataError, match=rf"\[0\]\.x: .*{message}"):
            cn.to_device(pa.table({"other": [1]}), list[row])


@pytest.mark.parametrize(
    ("kind", "type", "changed", "expected"),
    [
        (pa.date32(), MS, 1, datetime.datetime(1970, 1, 1, microsecond=1000)),
        (pa.date64(), MS, 1, datetime.datetime(1970, 1, 1, microsecond=1000)),
        (pa.date32(), MS, 86_400_000, datetime.date(1970, 1, 2)),
        (pa.date64(), int, 1, 1),
        (pa.time32("s"), cn.i32, 90_000, 90_000),
        (pa.time64("us"), int, -1, -1),
        (pa.time32("s"), DURATION, 2000, datetime.time(0, 0, 2)),
        (pa.time32("s"), DURATION, 2001, datetime.timedelta(seconds=2.001)),
        (pa.time32("s"), DURATION, 86_400_000, datetime.timedelta(1)),
    ],
)
def test_a_time_gets_its_old_type_only_if_that_holds_it(kind, type, changed, expected):
    with cn.to_device(column := pa.array([0, None], kind), list[type | None]) as nest:
        assert nest.to_arrow().equals(column)
        nest.root[0] = changed
        assert repr(nest.to_arrow().to_pylist()) == repr([expected, None])


def test_a_literal_of_several_types_goes_by_its_values():
    mixed, values = Literal["a", 0, 7, True], [7, "a", 0, True]
    assert back(pa.array([0, 7, None]), list[mixed | None]) == [0, 7, None]
    assert back(pa.array(["a"]), list[mixed]) == ["a"]
    with pytest.raises(cn.DataError, match=r"\[1\]: 2 is not a value"):
        cn.to_device(pa.array([0, 2]), list[mixed])
    for type, rows in (mixed, values), (mixed | None, [*values, None]):
        with cn.to_device(rows, list[type]) as nest:
            column = nest.to_arrow()
        assert repr(column.to_pylist()) == repr(rows) == repr(back(column, list[type]))
    with pytest.raises(cn.DataError, match=r"\[4\]: expected .*, got None"):
        cn.to_device(column, list[mixed])


def test_a_list_fills_a_tuple_of_several_types():
    column = pa.array([[9], [1, 2], [3, None]])[1:]
    assert repr(back(column, list[tuple[float, cn.i8 | None]])) == "[(1.0, 2), (3.0, None)]"
    with pytest.raises(cn.DataError, match=r"\[0\]: expected 3 items, got 2"):
        cn.to_device(column, list[tuple[float, int, int]])


def events():
    return pa.table(
        {
            "at": pa.array([1, 2], pa.timestamp("s", "UTC")),
            "price": pa.array([Decimal("1.5"), None], pa.decimal128(5, 1)),
            "kinds": pa.array([["b", "a"], []], pa.list_(pa.dictionary(pa.int8(), pa.string()))),
        },
        metadata={"from": "here"},
    )


def test_a_copy_of_a_nest_or_of_a_view_keeps_the_schema():
    with cn.to_device(table := events()) as nest, pickle.loads(pickle.dumps(nest)) as loaded:
        for value, expected in [
            (nest, table),
            (loaded, table),
            (loaded.root[0].kinds, table["kinds"][0].values),
            (nest.root.column("at"), table["at"].chunk(0)),
        ]:
            with cn.to_device(value) as copy, pickle.loads(pickle.dumps(copy)) as again:
                assert copy.to_arrow().equals(expected)
                assert again.to_arrow().equals(expected)


def test_columns_may_be_named_by_a_generator():
    with cn.to_device(events()) as nest:
        assert nest.to_arrow(name for name in ["at"]).equals(events().select(["at"]))


def test_a_list_is_extended_by_a_table_as_it_was_made_from_one():
    with cn.to_device(table := events()) as nest:
        nest.root.extend(table)
        assert nest.to_arrow().to_pylist() == table.to_pylist() * 2


@pytest.mark.parametrize("library", ["pyarrow", "pandas", "pandas array", "polars", "awkward"])
def test_a_column_in_a_field_keeps_its_nulls_and_its_large_integers(library):
    module, values = pytest.importorskip(library.split()[0]), [2**53 + 1, None]
    make = {
        "pyarrow": pa.array,
        "pandas": lambda values: module.Series(values, dtype="Int64"),
        "pandas array": lambda values: module.array(values, dtype="Int64"),
        "polars": lambda values: module.Series(values),
        "awkward": lambda values: module.Array(values),
    }[library]
    row = make_dataclass("R", [("x", list[int | None] | None), ("y", NDArray[np.float64])])
    with cn.to_device(row(make(values), make([1]))) as nest:
        nest.root.x.extend(make(values))
        assert (nest.root.x.to_host(), list(nest.root.y)) == (values * 2, [1])
        with pytest.raises(cn.DataError, match=r"root\.y: the array has nulls"):
            nest.root.y = make(values)


def test_nested_columns_and_frames_in_a_field_keep_their_values():
    ak, pd = pytest.importorskip("awkward"), pytest.importorskip("pandas")

    def held(value, type):
        return back((value, 0), tuple[type, int])[0]

    lists = [[2**53 + 1, None], []]
    for make in pa.array, ak.Array:
        assert held(make(lists), list[list[int | None]]) == lists
        assert held(make([[1], []]), list[list[int]]) == [[1], []]
        with pytest.raises(cn.DataError, match="null"):
            held(make(lists), list[NDArray[np.float64]])
    frame = pd.DataFrame({"x": [2**53 + 1], "y": [0.5]}, index=[5])
    assert held(frame, list[Point]) == [Point(2**53 + 1)]
    assert held(frame[["y", "y"]], list[tuple[float, float]]) == [(0.5, 0.5)]
    assert held(frame[["y"]], list[list[float]]) == [[0.5]]
    assert held(pd.Series([Point(1)]), list[Point]) == [Point(1)]
    with pytest.raises(cn.DataError, match="nulls"):
        held(pd.DataFrame({"x": pd.array([1, None])}), Annotated[NDArray[np.float64], cn.ndim(2)])


def test_an_awkward_array_fits_an_array_or_a_tuple():
    ak = pytest.importorskip("awkward")
    assert back(ak.Array([[1, 2], [3, 4]]), GRID).tolist() == [[1, 2], [3, 4]]
    assert back(ak.Array([1, 2]), tuple[int, int]) == (1, 2)


def test_the_index_of_a_frame_keeps_its_name():
    pd = pytest.importorskip("pandas")
    (first, *_) = back(pd.DataFrame({"x": [1, 2, 3]}, index=[5, 9, 2]))
    assert vars(first) == {"x": 1, "__index_level_0__": 5}


def test_a_frame_that_arrow_cannot_hold_is_refused():
    pd = pytest.importorskip("pandas")
    with pytest.raises(cn.DataError, match="called 'x'; rename"):
        cn.to_device(pd.DataFrame([[1, 2]], columns=["x", "x"]))
    with pytest.raises(cn.DataError, match="column x"):
        cn.to_device(pd.DataFrame({"x": ["a", 1]}))


def test_an_unnamed_column_is_extra_where_every_field_has_a_default():
    row = make_dataclass("R", [("x", int, 7)])
    assert back(pa.table({"": [1, 2]}), list[row]) == [row(), row()]


def test_a_dict_of_columns_is_converted_by_its_type():
    columns = {
        "n": (int | float, [2**53 + 1, 0.5]),
        "either": (str | int | None, np.array([1, None], object)),
        "pair": (tuple[int, str], [(1, "a"), (2, "b")]),
        "suit": (Suit, [Suit.HEARTS, Suit.CLUBS]),
        "point": (Point | None, [None, Point(1, ["a"])]),
        "mode": (Literal[1, "a"], ["a", 1]),
        "size": (int, np.arange(2)),
    }
    row = make_dataclass("R", [(name, type) for name, (type, _) in columns.items()])
    given = {name: values for name, (_, values) in columns.items()}
    expected = list(
        map(row, *(np.array(v, object) if k == "size" else v for k, v in given.items()))
    )
    assert repr(back(given | {"unused": [object(), 1]}, list[row])) == repr(expected)
    assert back({"day": np.array([3], "M8[D]")}, list[tuple[int]]) == [(3,)]
    assert back({"a": [1, "x"], "b": [2, 3]}, list[tuple[int | str, int]]) == [(1, 2), ("x", 3)]
    with pytest.raises(cn.DataError, match=r"^\['n'\]\[1\]: expected int64 \| float64, got str"):
        cn.to_device(given | {"n": [1, "a"]}, list[row])


@pytest.mark.parametrize(
    "values",
    [
        [2**53 + 1, 0.5],
        [np.int64(2**53 + 1), 0.5],
        [np.uint64(2**63 + 1), np.int64(-1), 0.5],
        [{"a": np.int32(2**24 + 1)}, {"a": np.float32(0.5)}],
        [[b"a"], ["a"]],
        [datetime.date(2026, 1, 1), datetime.datetime(2026, 1, 1, 12)],
    ],
)
def test_a_dict_of_columns_without_a_type_keeps_its_values_or_is_refused(values):
    def plain(value):
        if isinstance(value, dict):
            return {key: plain(each) for key, each in value.items()}
        return value.item() if isinstance(value, np.generic) else value

    try:
        nest = cn.to_device({"x": values})
    except cn.DataError:
        return
    with nest:
        assert nest.to_arrow()["x"].to_pylist() == list(map(plain, values))
