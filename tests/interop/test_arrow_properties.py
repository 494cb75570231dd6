"""Any Arrow data comes back with its values and its schema, also through a pickle."""

import decimal
import pickle
from typing import NamedTuple

import numpy as np
import pytest
from heap_validator import validate
from hypothesis import given, settings
from hypothesis import strategies as st

import cunest as cn

pa = pytest.importorskip("pyarrow")


def decimals(make, precision, scale):
    counts = st.integers(1 - 10**precision, 10**precision - 1)
    return make(precision, scale), counts.map(lambda n: decimal.Decimal(f"{n}e{-scale}"))


INT32 = st.integers(-(2**31), 2**31 - 1)
TEXT = st.text("aé\0", max_size=14)
LEAVES = [
    (pa.null(), st.none()),
    (pa.bool_(), st.booleans()),
    (pa.int8(), st.integers(-128, 127)),
    (pa.int32(), INT32),
    (pa.uint64(), st.integers(0, 2**64 - 1)),
    (pa.float16(), st.integers(-99, 99).map(np.float16)),
    (pa.float64(), st.floats(allow_nan=False)),
    (pa.string(), TEXT),
    (pa.large_string(), TEXT),
    (pa.string_view(), TEXT),
    (pa.binary(), st.binary(max_size=14)),
    (pa.binary_view(), st.binary(max_size=14)),
    (pa.binary(3), st.binary(min_size=3, max_size=3)),
    (pa.uuid(), st.binary(min_size=16, max_size=16)),
    (pa.date32(), st.integers(-9999, 9999)),
    (pa.date64(), st.integers(-9999, 9999).map(lambda days: days * 86_400_000)),
    (pa.time32("ms"), st.integers(0, 9999)),
    (pa.time64("us"), st.integers(0, 9999)),
    (pa.timestamp("us", "UTC"), INT32),
    (pa.timestamp("s"), INT32),
    (pa.duration("ms"), INT32),
    (pa.month_day_nano_interval(), st.tuples(INT32, INT32, INT32)),
    decimals(pa.decimal32, 9, 2),
    decimals(pa.decimal64, 18, 0),
    decimals(pa.decimal128, 18, 3),
    decimals(pa.decimal128, 38, 10),
    decimals(pa.decimal256, 4, 2),
    decimals(pa.decimal256, 70, 2),
]
NAMES = ["a", "b", "a b", "a_b", "class", "new", "", "2", "µs", "mro", "__doc__", '"); //\n']
NESTINGS = ["list", "large", "view", "fixed", "map", "struct", "struct", "dense"]
# Before some version after 24, `to_pylist` takes a sliced sparse union's nulls from the wrong rows.
SPARSE = pa.UnionArray.from_sparse(pa.array([0, 0], pa.int8()), [pa.array([None, 1])])
NESTINGS += ["sparse"] * (SPARSE.slice(1).to_pylist() == [1])


class Column(NamedTuple):
    """A field, and what draws an array of it with a given length."""

    field: pa.Field
    make: object


def flags(draw, n, nullable):
    return np.array(draw(st.lists(st.booleans(), min_size=n, max_size=n)), bool) & nullable


def integers(draw, n, highest):
    return np.array(draw(st.lists(st.integers(0, highest), min_size=n, max_size=n)), np.int32)


def built(kind, absent, *numbers, children):
    valid = pa.py_buffer(np.packbits(~absent, bitorder="little")) if absent.any() else None
    buffers = [valid, *map(pa.py_buffer, numbers)]
    return pa.Array.from_buffers(kind, len(absent), buffers, children=children)


@st.composite
def columns(draw, depth, name="item", may_be_null=True):
    nullable = may_be_null and draw(st.booleans())
    nesting = draw(st.sampled_from(["leaf", "leaf", "dictionary", "runs"] + NESTINGS * depth))
    make = {"leaf": leaf, "dictionary": encoded, "runs": encoded, "struct": struct}.get(nesting)
    make = make or (union if nesting in ("dense", "sparse") else listed)
    kind, whole = make(draw, nesting, nullable, depth - 1)

    def sliced(draw, n):
        before = draw(st.integers(0, 2))
        return whole(draw, before + n + 1).slice(before, n)

    return Column(pa.field(name, kind, nullable or kind == pa.null()), sliced)


def leaf(draw, _, nullable, depth, leaves=LEAVES):
    kind, values = draw(st.sampled_from(leaves if nullable else leaves[leaves is LEAVES :]))
    values = values | st.none() if nullable else values
    return kind, lambda draw, n: pa.array(draw(st.lists(values, min_size=n, max_size=n)), kind)


def encoded(draw, nesting, nullable, depth):
    inner, values = leaf(draw, nesting, nullable, depth, LEAVES[1:13])
    if nesting == "runs":
        kind = pa.run_end_encoded(pa.int16(), inner)
        return kind, lambda draw, n: pa.Array.from_buffers(
            kind,
            n,
            [None],
            children=[pa.array(range(2, 2 * n + 1, 2), pa.int16()), values(draw, n)],
        )
    ordered = draw(st.booleans())

    def make(draw, n):
        numbers = pa.array(integers(draw, n, 2).astype(np.int8), mask=flags(draw, n, nullable))
        return pa.DictionaryArray.from_arrays(numbers, values(draw, 3), ordered=ordered)

    return pa.dictionary(pa.int8(), inner, ordered), make


def children(draw, depth, fewest):
    names = draw(st.lists(st.sampled_from(NAMES), min_size=fewest, max_size=3, unique=True))
    return [draw(columns(depth, name)) for name in (["x"] if names == [""] else names)]


def struct(draw, _, nullable, depth):
    parts = children(draw, depth, 0)
    kind = pa.struct([part.field for part in parts])
    return kind, lambda draw, n: built(
        kind, flags(draw, n, nullable), children=[part.make(draw, n) for part in parts]
    )


def union(draw, mode, nullable, depth):
    parts = children(draw, depth, 1)
    codes = [7, 0, 3][: len(parts)]
    kind = pa.union([part.field for part in parts], mode, codes)

    def make(draw, n):
        numbers = [np.int8(codes)[integers(draw, n, len(parts) - 1)]]
        numbers += [np.arange(n, dtype=np.int32)] * (mode == "dense")
        return built(kind, np.zeros(n, bool), *numbers, children=[p.make(draw, n) for p in parts])

    return kind, make


def listed(draw, nesting, nullable, depth):
    item, size = draw(columns(depth, "element")), draw(st.integers(0, 2))
    kind = {
        "list": pa.list_(item.field),
        "large": pa.large_list(item.field),
        "view": pa.list_view(item.field),
        "fixed": pa.list_(item.field, size),
        "map": pa.map_(pa.int32(), item.field, keys_sorted=bool(size)),
    }[nesting]

    def make(draw, n):
        absent, lengths = flags(draw, n, nullable), integers(draw, n, 2)
        if nesting == "fixed":
            return built(kind, absent, children=[item.make(draw, n * size)])
        offsets = np.cumsum([0, *lengths], dtype=np.int64 if nesting == "large" else np.int32)
        items = item.make(draw, int(offsets[-1]))
        if nesting == "map":
            keys = pa.array(range(len(items)), pa.int32())
            items = pa.StructArray.from_arrays([keys, items], fields=list(kind.field(0).type))
        numbers = [offsets[:-1], lengths] if nesting == "view" else [offsets]
        return built(kind, absent, *numbers, children=[items])

    return kind, make


def exactly(column):
    """`repr` tells True from 1, and 0.0 from -0.0."""
    return repr(column.to_pylist())


@settings(max_examples=400)
@given(st.data())
def test_any_table_comes_back_equal_with_its_schema(data):
    draw = data.draw
    parts = children(draw, 3, 1)
    schema = pa.schema([part.field for part in parts], metadata={"made by": "this test"})
    lengths = draw(st.lists(st.integers(0, 5), max_size=3))
    batches = [pa.record_batch([p.make(draw, n) for p in parts], schema=schema) for n in lengths]
    table = pa.Table.from_batches(batches, schema)
    table.validate(full=True)
    with cn.to_device(table) as nest, pickle.loads(pickle.dumps(nest)) as copy:
        for back in nest.to_arrow(), pa.table(copy):
            back.validate(full=True)
            assert back.schema.equals(schema)
            assert back.schema.metadata == schema.metadata
            assert exactly(back) == exactly(table)
        assert repr(copy.to_host()) == repr(nest.to_host())
        assert nest.leaks() == []
        validate(nest)
