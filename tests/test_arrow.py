"""Arrow in and out, against pyarrow's own conversion to Python objects."""

from __future__ import annotations

import dataclasses
import enum
import pickle
import tracemalloc
from dataclasses import dataclass, field
from typing import Annotated

import numpy as np
import pytest
from heap_validator import validate
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.typing import NDArray

import cunest as cn

pa = pytest.importorskip("pyarrow")


class Colour(enum.Enum):
    RED = 1
    BLUE = 5


@dataclass
class Point:
    x: cn.f32
    tags: list[str]


@dataclass
class Row:
    id: cn.i16
    samples: NDArray[np.float32]
    origin: Point | None = None
    colour: Colour = Colour.BLUE
    note: str = "none"
    pair: tuple[cn.u8, cn.u8] = (1, 2)
    seen: cn.Bag[cn.i32] = field(default_factory=list)
    first: Point = field(default_factory=lambda: Point(0.5, ["a"]))


@dataclass
class Link:
    value: int
    next: Link | None = None


def builtins(value):
    if dataclasses.is_dataclass(value):
        return {f.name: builtins(getattr(value, f.name)) for f in dataclasses.fields(value)}
    if isinstance(value, list | tuple):
        return [builtins(item) for item in value]
    if isinstance(value, enum.Enum):
        return value.value
    return value.tolist() if isinstance(value, np.ndarray) else value


def assert_round_trip(data, expected, type=None):
    with cn.to_device(data, type) as nest:
        assert builtins(nest.to_host()) == expected
        back = nest.to_arrow()
        assert nest.leaks() == []
        validate(nest)
    back.validate(full=True)
    assert back.to_pylist() == expected


LEAVES = [
    (pa.bool_(), st.booleans()),
    (pa.int8(), st.integers(-128, 127)),
    (pa.uint64(), st.integers(0, 2**64 - 1)),
    (pa.float32(), st.floats(width=32, allow_nan=False)),
    (pa.string(), st.text(max_size=20)),
    (pa.large_binary(), st.binary(max_size=20)),
]


def nested(inner):
    def listed(make, item):
        return make(item[0]), st.lists(item[1], max_size=4)

    def fixed(item):
        return pa.list_(item[0], 2), st.lists(item[1], min_size=2, max_size=2)

    def struct(a, b, optional):
        values = st.fixed_dictionaries({"a": a[1], "b": b[1]})
        return pa.struct({"a": a[0], "b": b[0]}), values | st.none() if optional else values

    return st.one_of(
        st.builds(listed, st.sampled_from([pa.list_, pa.large_list]), inner),
        st.builds(fixed, inner),
        st.builds(struct, inner, inner, st.booleans()),
    )


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.recursive(st.sampled_from(LEAVES), nested, max_leaves=5), st.data())
def test_any_nesting_sliced_and_chunked_comes_back_equal(column, data):
    kind, values = column
    chunks = data.draw(st.lists(st.lists(values, max_size=6), max_size=3))
    arrays = pa.chunked_array(
        [pa.array(chunk, kind).slice(len(chunk) // 3) for chunk in chunks], kind
    )
    table = pa.table({"column": arrays})
    assert_round_trip(table, table.to_pylist())


def test_long_chunks_are_sent_one_by_one():
    rng = np.random.default_rng(0)
    offsets = np.cumsum([0, *rng.integers(0, 9, 30_000)])
    lists = pa.ListArray.from_arrays(offsets, pa.array(np.arange(offsets[-1])).cast(pa.string()))
    origins = pa.StructArray.from_arrays([lists], ["tags"], mask=pa.array(rng.random(30_000) < 0.3))
    table = pa.table({"n": np.arange(30_000), "lists": lists, "origin": origins})
    table = pa.concat_tables([table[20_001:], table[:0], table[3:15_000]])
    assert_round_trip(table, table.to_pylist())


def test_columns_match_by_name_and_missing_fields_take_defaults():
    table = pa.table({"extra": [None, None], "samples": [[1, 2], []], "id": [7, 8]})
    expected = [Row(7, np.float32([1, 2])), Row(8, np.float32([]))]
    assert_round_trip(table, builtins(expected), list[Row])


def test_every_kind_of_field_is_read():
    rows = [
        Row(
            1, np.float32([0.5]), Point(2, ["é", ""]), Colour.RED, "", (3, 4), [5, 6], Point(1, [])
        ),
        Row(2, np.float32([])),
    ]
    assert_round_trip(pa.Table.from_pylist(builtins(rows)), builtins(rows), list[Row])


def test_arrays_of_more_dimensions_are_nested_lists():
    values = [[[1, 2, 3], [4, 5, 6]], [], [[], []], [[7]]]
    assert_round_trip(pa.array(values), values, list[Annotated[NDArray[np.int8], cn.ndim(2)]])


def test_a_list_of_structs_gives_a_table_and_any_other_an_array():
    with cn.to_device([Point(1, ["a"])]) as points, cn.to_device([[1], []]) as lists:
        assert points.to_arrow().schema == pa.schema(
            {"x": pa.float32(), "tags": pa.list_(pa.string())}
        )
        assert lists.to_arrow().equals(pa.array([[1], []]))
    with cn.to_device([None, Point(1, [])], list[Point | None]) as optional:
        assert optional.to_arrow().to_pylist() == [None, {"x": 1, "tags": []}]


ENCODED = {
    "dictionary": (lambda: pa.array(["b", "a", "b"]).dictionary_encode(), ["b", "a", "b"]),
    "runs": (lambda: pa.RunEndEncodedArray.from_arrays([2, 3], [7, 8]), [7, 7, 8]),
    "string view": (lambda: pa.array(["x" * 20, ""], pa.string_view()), ["x" * 20, ""]),
    "list view": (
        lambda: pa.ListViewArray.from_arrays([2, 0], [1, 3], [1, 2, 3]),
        [[3], [1, 2, 3]],
    ),
    "fixed binary": (lambda: pa.array([b"ab", b"cd"], pa.binary(2))[1:], [b"cd"]),
    "timestamp": (lambda: pa.array([5], pa.timestamp("ms")), [5]),
    "half": (lambda: pa.array(np.float16([1.5])), [1.5]),
    "tensor": (lambda: pa.FixedShapeTensorArray.from_numpy_ndarray(np.eye(2)), [[1, 0], [0, 1]]),
    "map": (
        lambda: pa.array([[("z", 0)], [("a", 1)], []], pa.map_(pa.string(), pa.int8()))[1:],
        [[{"key": "a", "value": 1}], []],
    ),
}


@pytest.mark.parametrize("name", ENCODED)
def test_encoded_columns_are_read_as_plain_ones(name):
    make, expected = ENCODED[name]
    assert_round_trip(make(), expected)


def test_batches_readers_and_foreign_producers_are_read():
    table = pa.table({"a": [[1], [2, 3]]})

    class Foreign:
        def __arrow_c_array__(self, requested_schema=None):
            return table.to_batches()[0].__arrow_c_array__(requested_schema)

    for source in [table.to_batches()[0], table.to_reader(), Foreign()]:
        assert_round_trip(source, table.to_pylist())


def test_polars_goes_in_and_out():
    pl = pytest.importorskip("polars")
    frame = pl.DataFrame(
        {
            "words": [["a long enough string"], []],
            "kind": pl.Series(["x", "y"], dtype=pl.Categorical),
            "at": [{"x": 1.5, "name": "p"}, None],
        }
    )
    with cn.to_device(frame) as nest:
        assert pl.from_arrow(nest.to_arrow()).to_dicts() == frame.to_dicts()
    assert_round_trip(frame["words"], frame["words"].to_list())


def test_awkward_goes_in_and_out():
    ak = pytest.importorskip("awkward")
    events = ak.Array([{"n": 1, "jets": [{"pt": 2.5, "ids": [1, 2]}]}, {"n": 2, "jets": []}])
    with cn.to_device(ak.to_arrow_table(events)) as nest:
        assert ak.from_arrow(nest.to_arrow()).to_list() == events.to_list()


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"id": [1, None]}, r"\[1\]\.id: .* got null"),
        ({"id": [1, 40_000]}, r"\[1\]\.id: 40000 does not fit"),
        ({"id": [1.0, 2.0]}, r"\[0\]\.id: .* got float64"),
        ({"samples": [[1.0], None]}, r"\[1\]\.samples: .* got null"),
        ({"samples": [[1.0], [2.0, None]]}, r"\[1\]\.samples\[1\]: .* got null"),
        ({"samples": ["a", "b"]}, r"\[0\]\.samples: .* got Arrow's string"),
        ({"origin": [None, {"x": 1, "tags": ["a", None]}]}, r"\[1\]\.origin\.tags\[1\]: "),
        ({"origin": [None, {"x": 1}]}, r"\[1\]\.origin\.tags: .* no such column"),
        ({"first": [None, {"x": 1, "tags": []}]}, r"\[0\]\.first: .* got null"),
        ({"colour": [1, 2]}, r"\[1\]\.colour: 2 does not fit"),
        ({"pair": [[1, 2], [3]]}, r"\[1\]\.pair: expected 2 items, got 1"),
    ],
)
def test_what_does_not_fit_is_refused_with_its_path(columns, message):
    table = pa.table({"id": [1, 2], "samples": [[1.0], [2.0]]} | columns)
    with pytest.raises(cn.DataError, match=message):
        cn.to_device(table, list[Row])


def test_offsets_that_fall_are_refused():
    offsets = pa.py_buffer(np.int32([0, 3, 1, 3]))
    lists = pa.Array.from_buffers(
        pa.list_(pa.int64()), 3, [None, offsets], children=[pa.array([1, 2, 3])]
    )
    with pytest.raises(cn.DataError, match=r"\[1\]: .* out of order"):
        cn.to_device(lists)


def test_a_type_must_be_a_list_and_columns_need_names_and_types():
    with pytest.raises(cn.DataError, match=r"type=list\[Row\]"):
        cn.to_device(pa.table({"id": [1]}), Row)
    with pytest.raises(cn.SchemaError, match="'a b'"):
        cn.to_device(pa.table({"a b": [1]}))
    with pytest.raises(cn.SchemaError, match=r"\.price: .*decimal"):
        cn.to_device(pa.table({"price": pa.array([1], pa.decimal128(5, 2))}))


def test_a_recursive_type_is_read_but_not_written():
    table = pa.Table.from_pylist([{"value": 1, "next": {"value": 2}}])
    with cn.to_device(table, list[Link]) as nest:
        assert nest.to_host() == [Link(1, Link(2))]
        with pytest.raises(cn.SchemaError, match="recursive"):
            nest.to_arrow()


def test_a_nest_with_inferred_classes_is_pickled():
    table = pa.table({"at": [{"x": [1.5]}, None]})
    with cn.to_device(table) as nest, pickle.loads(pickle.dumps(nest)) as copy:
        assert copy.to_arrow().equals(table)


def test_a_small_table_makes_a_small_nest():
    with cn.to_device(pa.table({name: [["a"], ["b"]] for name in "abcdef"})) as nest:
        assert nest.stats().reserved_bytes <= 256 * 1024


def test_no_python_object_is_made_for_a_row():
    rows = 200_000
    table = pa.table({"samples": pa.ListArray.from_arrays(np.arange(rows + 1), np.ones(rows))})
    cn.to_device(table).to_arrow()
    tracemalloc.start()
    try:
        with cn.to_device(table) as nest:
            back = nest.to_arrow()
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert back.equals(table)
    assert peak < 2 * rows
