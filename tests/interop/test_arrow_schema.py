"""Nulls, unions, units and names: what Arrow data becomes, and how it gets its schema back."""

from __future__ import annotations

import datetime
import enum
import math
import tracemalloc
from dataclasses import dataclass, field, make_dataclass
from decimal import Decimal
from typing import Annotated, Literal

import numpy as np
import pytest
from numpy.typing import NDArray

import cunest as cn

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")

MILLISECONDS = Annotated[np.datetime64, np.dtype("M8[ms]")]


@dataclass
class Sale:
    price: Annotated[int | None, cn.column("unit price")]
    class_: str
    when: int
    tags: list[str | None] | None
    total: cn.f32 | None = None


def sales():
    fields = [
        pa.field("unit price", pa.decimal128(6, 2)),
        pa.field("class", pa.dictionary(pa.int8(), pa.string(), ordered=True), nullable=False),
        pa.field("when", pa.timestamp("ms", "UTC"), nullable=False),
        pa.field("tags", pa.list_(pa.string())),
    ]
    classes = pa.DictionaryArray.from_arrays(np.int8([2, 0, 2]), ["c", "b", "a"], ordered=True)
    prices, tags = [Decimal("1.50"), None, Decimal("-2")], [["x", None], None, []]
    return pa.table([prices, classes, [1, 2, 3], tags], schema=pa.schema(fields))


def test_a_kernel_reads_and_writes_nulls_and_the_columns_keep_their_types(tmp_path):
    source = """
    __global__ void total(Sale* sales) {
        Sale& sale = sales[threadIdx.x];
        if (sale.price) sale.total = *sale.price / 100.0f;
        sale.price = sale.price.value_or(0) + 1;
        if (!sale.tags) sale.class_ = "new";
        sale.when += 1000;
        if (threadIdx.x == 2) sale.tags.reset();
    }"""
    pq.write_table(table := sales(), tmp_path / "sales.parquet")
    with cn.to_device(table, list[Sale]) as nest:
        cn.Module(source, types=[Sale]).kernels.total[1, 3](nest)
        back = nest.to_arrow()
    assert back.schema == table.schema.append(pa.field("total", pa.float32()))
    assert back["class"].chunk(0).dictionary.to_pylist() == ["c", "b", "a", "new"]
    assert back["when"].cast(pa.int64()).to_pylist() == [1001, 1002, 1003]
    assert back.drop_columns("when").to_pydict() == {
        "unit price": [Decimal("1.51"), Decimal("0.01"), Decimal("-1.99")],
        "class": ["a", "new", "a"],
        "tags": [["x", None], None, None],
        "total": [1.5, None, -2],
    }
    with cn.to_device(read := pq.read_table(tmp_path / "sales.parquet")) as nest:
        assert nest.to_arrow().equals(read, check_metadata=True)


def test_without_a_type_nulls_are_optional_and_odd_names_are_mapped():
    names = ["a b", "a_b", "class", "2", "", "µs", "été", "\ufeffid", "x", "x", "mro", "__debug__"]
    table = pa.table([[at, None] for at in range(len(names))], names=names)
    with cn.to_device(table) as nest:
        first, second = nest.to_host()
        assert nest.to_arrow().equals(table)
    mapped = ["a_b_2", "a_b", "class_", "_2", "_", "_s", "ete", "id", "x", "x_2", "mro_", "debug_"]
    assert vars(first) == {name: at for at, name in enumerate(mapped)}
    assert vars(second) == dict.fromkeys(mapped)


def test_a_field_that_two_columns_could_fill_is_refused():
    with pytest.raises(cn.DataError, match="2 columns are called 'x'"):
        cn.to_device(
            pa.table([[1], [2]], names=["x", "x"]), list[make_dataclass("X", [("x", int)])]
        )


def test_a_type_stays_plain_where_the_old_one_cannot_hold_what_is_there():
    row = make_dataclass("R", [("n", int | None), ("b", bytes), ("t", cn.i16), ("p", list[int])])
    kinds = {"n": pa.int64(), "b": pa.binary(1), "t": pa.date32(), "p": pa.list_(pa.int64(), 1)}
    schema = pa.schema([pa.field(name, kind, nullable=False) for name, kind in kinds.items()])
    with cn.to_device(pa.table([[1], [b"a"], [2], [[3]]], schema=schema), list[row]) as nest:
        assert nest.to_arrow().schema == schema.set(2, pa.field("t", pa.int16(), nullable=False))
        nest.root[0] = row(None, b"ab", 2, [3, 4])
        back = nest.to_arrow()
    assert back.to_pylist() == [{"n": None, "b": b"ab", "t": 2, "p": [3, 4]}]
    assert [each.nullable for each in back.schema] == [True, False, False, False]


def test_a_dictionary_that_outgrows_its_indices_gets_wider_ones():
    with cn.to_device(pa.array(["a"], pa.dictionary(pa.int8(), pa.string()))) as nest:
        nest.root.extend(words := [str(n) for n in range(200)])
        assert nest.to_arrow().to_pylist() == ["a", *words]


def test_a_decimal_is_a_count_a_float_or_its_words():
    column = pa.array([Decimal("-1.25"), None], pa.decimal128(38, 2))
    words = (2**64 - 125, 2**64 - 1)
    for annotation, value in (list[int | None], -125), (list[float | None], -1.25), (None, words):
        with cn.to_device(column, annotation) as nest:
            assert nest.to_host() == [value, None]
    with pytest.raises(cn.DataError, match=r"\[0\]: .* use a float"):
        cn.to_device(pa.array([Decimal(10**30)], pa.decimal128(38, 2)), list[int])
    with cn.to_device(pa.array([Decimal(1)], pa.decimal128(3, 0))) as nest:
        nest.root[0] = 1000
        with pytest.raises(cn.DataError, match="outgrown"):
            nest.to_arrow()


def test_a_time_field_takes_its_own_unit_and_nat_for_a_null():
    column = pa.array([2, None], pa.timestamp("s", "UTC"))
    with cn.to_device(column, list[MILLISECONDS]) as nest:
        assert np.asarray(nest).tolist() == [datetime.datetime(1970, 1, 1, 0, 0, 2), None]
        assert nest.to_arrow().equals(column)
        nest.root[1] = np.datetime64(1, "ms")
        assert nest.to_arrow().equals(pa.array([2000, 1], pa.timestamp("ms")))
    with pytest.raises(cn.DataError, match="no exact value"):
        cn.to_device(pa.array([1], pa.timestamp("us")), list[MILLISECONDS])


class Suit(enum.StrEnum):
    CLUBS = "c"
    HEARTS = "h"


@dataclass
class Circle:
    radius: float


@dataclass
class Text:
    words: list[str]


@dataclass
class Everything:
    shape: Circle | Text | int | None
    pair: tuple[int, str] | None
    z: complex | None
    suit: Suit | None
    mode: Literal["a", "b"]
    day: Annotated[np.datetime64, np.dtype("M8[D]")]
    hours: Annotated[NDArray[np.timedelta64], np.dtype("m8[h]")] | None = None
    either: cn.Ref[Circle | Text] = field(default_factory=lambda: Circle(9))


def test_every_type_goes_to_arrow_and_comes_back():
    day = np.datetime64("2026-01-02")
    rows = [
        Everything(Circle(1), (1, "a"), 1 + 2j, Suit.HEARTS, "b", day, np.array([2], "m8[h]")),
        Everything(None, None, None, None, "a", day, None, Text([])),
        Everything(Text(["x"]), (2, ""), 0j, Suit.CLUBS, "a", day),
        Everything(4, None, None, None, "a", day),
    ]
    with cn.to_device(rows) as nest:
        table, expected = nest.to_arrow(), nest.to_host()
    table.validate(full=True)
    assert table.to_pylist()[0] == {
        "shape": {"radius": 1},
        "pair": {"0": 1, "1": "a"},
        "z": {"real": 1, "imag": 2},
        "suit": "h",
        "mode": "b",
        "day": datetime.date(2026, 1, 2),
        "hours": [datetime.timedelta(hours=2)],
        "either": {"radius": 9},
    }
    assert table["shape"].to_pylist() == [{"radius": 1}, None, {"words": ["x"]}, 4]
    with cn.to_device(table, list[Everything]) as nest:
        assert repr(nest.to_host()) == repr(expected)
        assert nest.to_arrow().equals(table)


def test_a_column_that_is_no_member_or_no_label_is_refused_with_its_row():
    choice = pa.UnionArray.from_sparse(
        pa.array([0, 1], pa.int8()), [pa.array([1, 2]), pa.array(["a", None])]
    )
    with cn.to_device(choice, list[str | int | None]) as nest:
        assert nest.to_host() == [1, None]
        assert nest.to_arrow().to_pylist() == [1, None]
    with pytest.raises(cn.DataError, match=r"\[1\]: expected str \| int64, got null"):
        cn.to_device(choice, list[str | int])
    with pytest.raises(cn.DataError, match=r"\[0\]: expected str \| Circle, got Arrow's int64"):
        cn.to_device(choice, list[str | Circle])
    with pytest.raises(cn.DataError, match=r"\[1\]: 'x' is not a value of Suit"):
        cn.to_device(pa.array(["c", "x"]), list[Suit])
    with pytest.raises(cn.DataError, match=r"\[1\]: .* make it `int64 \| None`"):
        cn.to_device(pa.array([1, None]), list[int])


def test_what_lies_under_a_null_is_not_checked():
    column = pa.array(np.array([2**40, 1]), mask=np.array([True, False]))
    with cn.to_device(column, list[cn.i8 | None]) as nest:
        assert nest.to_host() == [None, 1]


def test_columns_and_views_go_to_arrow_alone_and_with_their_schema():
    rows = sales().to_struct_array().combine_chunks()
    lists = pa.ListArray.from_arrays([0, len(rows), len(rows)], rows)
    table = pa.table({"n": [1, 2], "rows": lists})
    with cn.to_device(table) as nest:
        assert nest.to_arrow(columns=["n"]).equals(table.select(["n"]))
        inner = nest.root[0].rows
        assert pa.table(inner).schema == sales().schema
        assert inner.to_arrow(["when", "unit price"]).equals(sales().select(["when", "unit price"]))
        assert pa.chunked_array(inner[0].tags).to_pylist() == ["x", None]
        with pytest.raises(cn.ArgumentError, match="no field 'm'; it has n, rows"):
            nest.to_arrow(["m"])
        with pytest.raises(cn.ArgumentError, match=r"as in \['n'\]"):
            nest.to_arrow("n")
    with cn.to_device(np.arange(6).reshape(2, 3)) as nest:
        assert nest.root[1].to_arrow().to_pylist() == [3, 4, 5]


def test_a_dict_of_columns_is_a_list_of_rows():
    columns = {
        "radius": np.float32([1, 2]),
        "a b": ["x", None],
        "at": np.eye(2),
        "z": np.complex64([1j, 2]),
    }
    with cn.to_device(columns) as nest, cn.to_device(columns, list[Circle]) as circles:
        assert (nest.root[1].a_b, nest.root[1].at, nest.root[0].z.imag) == (None, (0, 1), 1)
        assert circles.to_host() == [Circle(1), Circle(2)]
    with pytest.raises(cn.DataError, match=r"\['b'\]: the column has 1 rows, and the first 2"):
        cn.to_device({"a": [1, 2], "b": [1]}, list[tuple[int, int]])
    with pytest.raises(cn.DataError, match=r"\['a'\]: Arrow cannot read"):
        cn.to_device({"a": [1, "x"]})


def test_awkward_arrays_go_up_as_they_are_and_keep_their_types():
    ak = pytest.importorskip("awkward")
    pt = ak.values_astype(ak.Array([[1.5, 2.5], [], [3.5]]), np.float32)
    events = ak.zip({"pt": pt, "first": ak.firsts(pt), "pairs": ak.combinations(pt, 2)}, 1)
    for value in events, ak.to_arrow_table(events):
        with cn.to_device(value) as nest:
            back = ak.from_arrow(nest.to_arrow())
        assert [back[name].type for name in ("pt", "first")] == [pt.type, events.first.type]
        assert back.pt.to_list() == pt.to_list()
    for value in ak.firsts(pt), ak.Array([1, "a", [2]]), ak.to_regular(pt[:1]):
        with cn.to_device(value) as nest:
            assert ak.from_arrow(nest.to_arrow()).to_list() == value.to_list()


def test_frames_come_back_with_their_dtypes():
    pd, pl = pytest.importorskip("pandas"), pytest.importorskip("polars")
    columns = {
        "x": [1.0, math.nan],
        "n": pd.array([1, None], "Int16"),
        "size": pd.Categorical(["small", None], ["tiny", "small"], ordered=True),
        "at": pd.to_datetime(["2026-01-01", None], utc=True),
    }
    frame = pd.DataFrame(columns, index=[5, 9])
    with cn.to_device(frame) as nest:
        assert math.isnan(nest.root[1].x)
        pd.testing.assert_frame_equal(nest.to_arrow().to_pandas(), frame)
    frame = pl.from_pandas(frame).with_columns(pl.col("n").cast(pl.Decimal(38, 2)).alias("a b"))
    with cn.to_device(frame) as nest:
        assert pl.DataFrame(nest).schema == frame.schema
        assert pl.DataFrame(nest).equals(frame)


def test_nulls_make_no_python_object_for_a_row():
    rows = 200_000
    absent = np.arange(rows) % 10 == 0
    numbers = pa.array(np.arange(rows), mask=absent)
    pairs = pa.FixedSizeListArray.from_arrays(np.ones(2 * rows), 2, mask=pa.array(absent))
    table = pa.table({"n": numbers, "text": numbers.cast(pa.string()), "pairs": pairs})
    cn.to_device(table).to_arrow()
    tracemalloc.start()
    try:
        with cn.to_device(table) as nest:
            back = nest.to_arrow()
        blocks = len(tracemalloc.take_snapshot().traces)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert back.equals(table)
    assert (blocks < 1000, peak < 40 * rows) == (True, True)
