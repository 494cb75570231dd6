"""Arrow in and out, against pyarrow's own conversion to Python objects."""

from __future__ import annotations

import dataclasses
import enum
import pickle
import random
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
pc = pytest.importorskip("pyarrow.compute")
arrow_columns = pytest.importorskip("cunest.interop.arrow_columns")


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


def assert_round_trip(data, expected, type=None, as_arrow=None):
    with cn.to_device(data, type) as nest:
        assert builtins(nest.to_host()) == expected
        back = nest.to_arrow()
        assert nest.leaks() == []
        validate(nest)
    back.validate(full=True)
    assert back.to_pylist() == (expected if as_arrow is None else as_arrow)
    return back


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


@settings(max_examples=150)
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
def test_encoded_columns_are_plain_in_the_nest_and_encoded_again_afterwards(name):
    make, expected = ENCODED[name]
    assert assert_round_trip(make(), expected, None, make().to_pylist()).equals(make())


class Wrapped(pa.ExtensionType):
    def __init__(self, storage):
        super().__init__(storage, "cunest.tests.wrapped")

    def __arrow_ext_serialize__(self):
        return b""

    @classmethod
    def __arrow_ext_deserialize__(cls, storage, serialized):
        return cls(storage)


class Layout:
    """A random type, laid out with every liberty that the format allows.

    Each level is a slice, has other values under its nulls, and has buffers at odd addresses.
    """

    LEAVES = ("int64", "bool", "string", "string_view")
    NESTED = ("list", "large_list", "view", "fixed", "map", "struct", "optional", "optional")

    def __init__(self, rng, depth):
        self.rng = rng
        self.kind = rng.choice(self.LEAVES + (2 * self.NESTED if depth else ()))
        self.encoding = rng.choice([self.plain] * 3 + [self.dictionary, self.runs, self.extension])
        self.inner = None if self.kind in self.LEAVES else Layout(rng, depth - 1)

    def value(self):
        n = self.rng.randrange(4)
        match self.kind:
            case "int64" | "bool":
                return n if self.kind == "int64" else n > 1
            case "string" | "string_view":
                return "né" * 3 * n
            case "struct" | "optional":
                return None if self.kind == "optional" and not n else {"a": self.inner.value()}
            case "map":
                return [{"key": key, "value": self.inner.value()} for key in range(n)]
        return [self.inner.value() for _ in range(2 if self.kind == "fixed" else n)]

    def unused(self, count=None):
        count = self.rng.randrange(3) if count is None else count
        return [self.rng.choice([None, self.value()]) for _ in range(count)]

    def array(self, values, encoding=None):
        before = self.unused()
        whole = (encoding or self.encoding)(before + values + self.unused())
        return whole.slice(len(before), len(values))

    def dictionary(self, values):
        rows = [None if v is None and i % 2 else len(values) - 1 - i for i, v in enumerate(values)]
        words = self.array(values[::-1], self.plain)
        return pa.DictionaryArray.from_arrays(pa.array(rows, pa.int32()), words)

    def runs(self, values):
        ends = [i + 1 for i, value in enumerate(values) if values[i + 1 : i + 2] != [value]]
        runs = self.array([values[end - 1] for end in ends], self.plain)
        children = [pa.array([0, *ends], pa.int32())[1:], runs]
        kind = pa.run_end_encoded(pa.int32(), runs.type)
        return pa.Array.from_buffers(kind, len(values), [None], children=children)

    def extension(self, values):
        storage = self.array(values, self.plain)
        return pa.ExtensionArray.from_storage(Wrapped(storage.type), storage)

    def plain(self, values):
        def made(kind, *numbers, child=None):
            valid = pa.array([value is not None for value in values], pa.bool_()).buffers()[1]
            buffers = [pa.py_buffer(b"\0" + each.tobytes())[1:] for each in numbers]
            buffers.insert(0, valid if None in values else None)
            children = None if child is None else [child]
            return pa.Array.from_buffers(kind, len(values), buffers, children=children)

        kind, inner = self.kind, self.inner
        if kind == "int64":
            return made(pa.int64(), np.int64([-1 if value is None else value for value in values]))
        if inner is None:
            return pa.array(values, pa.type_for_alias(kind))
        if kind in ("struct", "optional"):
            child = inner.array([value["a"] if value else inner.unused(1)[0] for value in values])
            return made(pa.struct({"a": child.type}), child=child)
        rows = [self.value() if value is None else value for value in values]
        lengths = np.int32([len(row) for row in rows])
        ends = np.cumsum([0, *lengths], dtype=np.int32)
        items = [item for row in (rows[::-1] if kind == "view" else rows) for item in row]
        if kind == "map":
            keys = pa.array([0, *(item["key"] for item in items)], pa.int8())
            child = inner.array([None, *(item["value"] for item in items)])
            entry = pa.map_(pa.int8(), child.type)
            fields = [entry.key_field, entry.item_field]
            return made(
                entry, ends + 1, child=pa.StructArray.from_arrays([keys, child], fields=fields)
            )
        if kind == "fixed":
            child = inner.array(items)
            return made(pa.list_(child.type, 2), child=child)
        child = inner.array([None, *items])
        if kind == "view":
            return made(pa.list_view(child.type), 1 + ends[-1] - ends[1:], lengths, child=child)
        if kind == "list":
            return made(pa.list_(child.type), ends + 1, child=child)
        return made(pa.large_list(child.type), ends.astype(np.int64) + 1, child=child)


@pytest.mark.parametrize("seed", range(4))
def test_any_nesting_of_any_encodings_gives_the_values_it_was_made_from(seed):
    rng = random.Random(seed)
    for _ in range(60):
        layout = Layout(rng, 3)
        chunks = [
            [layout.value() for _ in range(rng.randrange(5))] for _ in range(rng.randrange(4))
        ]
        column = pa.chunked_array(map(layout.array, chunks), layout.array([]).type)
        column.validate(full=True)
        expected = [value for chunk in chunks for value in chunk]
        back = assert_round_trip(column, expected, None, column.to_pylist())
        assert isinstance(back, pa.Table) or back.type == column.type
        # A reader goes through the C interface, which drops the extension type.
        table, rows = pa.table({"c": column}), [{"c": value} for value in expected]
        assert assert_round_trip(table, rows, None, table.to_pylist()).schema == table.schema
        assert_round_trip(table.to_reader(), rows, None, table.to_pylist())


@pytest.mark.parametrize("encode", [pa.Array.dictionary_encode, pc.run_end_encode])
def test_an_optional_struct_does_not_decode_the_columns_that_it_leaves_out(encode, monkeypatch):
    @dataclass
    class Only:
        id: int

    rows, text = 2000, "x" * 50_000
    choice = pa.UnionArray.from_sparse(
        pa.array([0] * rows, pa.int8()), [pa.array(["a"] * rows, pa.string_view())]
    )
    columns = [pa.array(range(rows)), encode(pa.array([text] * rows)), choice]
    absent = pa.array(np.arange(rows) % 10 == 0)
    structs = pa.StructArray.from_arrays(columns, ["id", "text", "choice"], mask=absent)
    largest, plain = [], arrow_columns.plain

    def measured(array):
        result = plain(array)
        largest.append(result.get_total_buffer_size())
        return result

    monkeypatch.setattr(arrow_columns, "plain", measured)
    with cn.to_device(structs, list[Only | None]) as nest:
        assert nest.to_host() == [Only(i) if i % 10 else None for i in range(rows)]
    assert max(largest) < 10 * len(text)


def test_empty_slices_among_the_chunks_are_passed_over():
    table = pa.table({"n": [1, 2, 3], "text": pa.array(["a", "b", "c"], pa.string_view())})
    table = pa.concat_tables([table[:2], table[1:1], table[2:]])
    assert_round_trip(table, table.to_pylist())


def test_a_stream_with_no_batch_keeps_its_columns():
    schema = pa.schema({"n": pa.int8(), "pairs": pa.list_(pa.list_(pa.string(), 2))})
    with cn.to_device(pa.RecordBatchReader.from_batches(schema, [])) as nest:
        assert nest.to_arrow().equals(schema.empty_table())


class Code(enum.IntEnum):
    ONE = 1


class Mode(enum.Flag):
    READ = 1
    WRITE = 2


@pytest.mark.parametrize("item", [bool, cn.u8, cn.f16, Colour, Code, Mode])
@pytest.mark.parametrize("value", [True, -1, 0, 1, 3, 8, 2**40, 1.0])
def test_numbers_convert_as_they_do_from_a_list(item, value):
    def outcome(source):
        try:
            with cn.to_device(source, list[item]) as nest:
                return nest.to_arrow().to_numpy(zero_copy_only=False).tolist()
        except cn.DataError:
            return "refused"

    assert outcome(pa.array([value])) == outcome([value])


def test_columns_past_32_bit_offsets_get_the_large_types(monkeypatch):
    table = pa.table({"text": ["ab", "cd"], "list": [[1, 2], [3, 4]], "few": [[1, 2], [3]]})
    large = {"text": pa.large_string(), "list": pa.large_list(pa.int64())}
    monkeypatch.setattr("cunest.interop.arrow_columns.MOST_SMALL_OFFSETS", 3)
    with cn.to_device(table) as nest:
        back = nest.to_arrow()
    assert back.equals(table.cast(pa.schema(large | {"few": pa.list_(pa.int64())})))


def test_text_that_is_not_utf8_is_not_written():
    with cn.to_device(["a", "\udcff"]) as nest, pytest.raises(cn.DataError, match="as bytes"):
        nest.to_arrow()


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


def test_an_index_outside_its_dictionary_is_refused():
    for words in [pa.array([1]), pa.array([[1]]), pa.array([{"a": 1}])]:
        for index in [-1, 1]:
            with pytest.raises(cn.DataError, match="not valid"):
                cn.to_device(pa.DictionaryArray.from_arrays([index], words, safe=False))


def test_a_type_must_be_a_list():
    with pytest.raises(cn.DataError, match=r"type=list\[Row\]"):
        cn.to_device(pa.table({"id": [1]}), Row)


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
