"""Arrow's maps as dicts, and its lists as sets."""

from dataclasses import dataclass, field

import pytest
from heap_validator import validate
from hypothesis import given, settings
from hypothesis import strategies as st

import cunest as cn

pa = pytest.importorskip("pyarrow")


@dataclass(frozen=True)
class Cell:
    x: cn.i8
    name: str


@dataclass
class Row:
    id: int
    tags: dict[str, set[cn.u8]] = field(default_factory=lambda: {"new": {1, 2}, "": set()})


SMALL, TEXT = st.integers(0, 5), st.text("aé", max_size=2)
CELL = pa.struct({"x": pa.int8(), "name": pa.string()})
KEYS = [
    (cn.i8, pa.int64(), SMALL, lambda key: key),
    (str, pa.large_string(), TEXT, lambda key: key),
    (tuple[cn.u8, cn.u8], pa.list_(pa.uint8(), 2), st.tuples(SMALL, SMALL), list),
    (Cell, CELL, st.builds(Cell, SMALL, TEXT), vars),
]


def chunked(rows, kind, cut):
    whole = pa.array([*rows[:1], *rows], kind)[len(rows[:1]) :]
    return pa.chunked_array([whole[:cut], whole[cut:]], kind)


@settings(max_examples=60)
@given(st.sampled_from(KEYS), st.integers(0, 4), st.data())
def test_maps_go_up_as_dicts_and_come_back(keys, cut, data):
    key, kind, values, plain = keys
    maps = st.dictionaries(values, st.none() | st.lists(TEXT, max_size=2), max_size=12)
    rows = data.draw(st.lists(st.none() | maps, max_size=5))
    pairs = [row and [(plain(k), v) for k, v in row.items()] for row in rows]
    pairs = [[] if row == {} else row for row in pairs]
    column = chunked(pairs, pa.map_(kind, pa.list_(pa.string())), cut)
    with cn.to_device(column, list[dict[key, list[str] | None] | None]) as nest:
        assert nest.to_host() == rows
        assert nest.to_arrow().to_pylist() == column.to_pylist()
        assert pa.types.is_map(nest.to_arrow().type)
        assert nest.leaks() == []
        validate(nest)


@settings(max_examples=60)
@given(st.sampled_from(KEYS), st.integers(0, 4), st.data())
def test_lists_go_up_as_sets_without_their_repeats(keys, cut, data):
    key, kind, values, plain = keys
    rows = data.draw(st.lists(st.lists(values, max_size=9), max_size=5))
    column = chunked([[*map(plain, row)] for row in rows], pa.list_(kind), cut)
    with cn.to_device(column, list[set[key]]) as nest:
        assert [list(each) for each in nest.root] == [[*dict.fromkeys(row)] for row in rows]
        assert nest.to_arrow().to_pylist() == [[*map(plain, dict.fromkeys(row))] for row in rows]
        assert nest.leaks() == []


def test_a_table_is_one_dict_that_kernels_change():
    module = cn.Module("""
        __global__ void change(cunest::map<long long, cunest::string>& names, bool adds) {
            if (adds) names[5000 + threadIdx.x].assign("new");
            if (!adds) names.erase(2 * threadIdx.x);
        }""")
    stamps = pa.array(range(100), pa.timestamp("s"))
    table = pa.table({"at": stamps, "name": [str(n) for n in range(100)]})
    with cn.to_device(table, dict[int, str]) as nest:
        assert nest.to_arrow() == table
        module.kernels.change[1, 64](nest, True)
        module.kernels.change[1, 64](nest, False)
        back = nest.root.to_arrow()
    assert back.schema == table.schema
    found = zip(back["at"].cast(pa.int64()).to_pylist(), back["name"].to_pylist(), strict=True)
    assert sorted(found) == [(n, str(n)) for n in range(1, 100, 2)] + [
        (5000 + n, "new") for n in range(64)
    ]


def test_a_default_dict_fills_a_missing_column():
    with cn.to_device(pa.table({"id": [1, 2]}), list[Row]) as nest:
        nest.root[0].tags["new"].add(9)
        assert nest.to_host() == [Row(1, {"new": {1, 2, 9}, "": set()}), Row(2)]
        kind = nest.to_arrow().schema.field("tags").type
        assert kind == pa.map_(pa.string(), pa.list_(pa.uint8()))
        assert nest.leaks() == []


@pytest.mark.parametrize(
    ("rows", "kind", "type", "message"),
    [
        ([[(1, 1)], [(1, 1), (2, 2), (1, 3)]], pa.int8(), int, r"^\[1\]\[2\]: its key repeats"),
        ([[(1, 1), (300, 1)]], pa.int16(), cn.i8, r"^\[0\]\[1\]\[0\]: .*300"),
        ([[([1], 1), ([1], 2)]], pa.list_(pa.int8()), tuple[int, int], "expected 2 items"),
        (
            [[({"x": 1, "name": "", "z": z}, 1) for z in (1, 2)]],
            pa.struct([*CELL, pa.field("z", pa.int8())]),
            Cell,
            "its key repeats",
        ),
    ],
)
def test_keys_that_do_not_fit_are_named(rows, kind, type, message):
    with pytest.raises(cn.DataError, match=message):
        cn.to_device(pa.array(rows, pa.map_(kind, pa.int8())), list[dict[type, int]])


def test_a_list_of_numbers_is_no_dict():
    with pytest.raises(cn.DataError, match=r"^\[0\]: expected keys and values, got Arrow's int64"):
        cn.to_device(pa.array([[1]]), list[dict[int, int]])
    with pytest.raises(cn.DataError, match=r"^the root: expected keys and values"):
        cn.to_device(pa.array([1]), dict[int, int])


def test_a_pandas_index_has_the_keys():
    frame = pytest.importorskip("pandas").DataFrame({"id": [10, 25, 10, 7], "n": [1, 2, 3, 9]})
    sums = frame.groupby("id").sum()
    for value in (sums, pa.Table.from_pandas(sums), sums.reset_index()):
        with cn.to_device(value, dict[int, int]) as nest:
            assert nest.to_host() == {7: 9, 10: 4, 25: 2}
    with cn.to_device(sums, dict[int, int]) as nest:
        assert nest.to_arrow().to_pandas().equals(sums)


def test_a_dict_does_not_claim_that_its_keys_are_sorted():
    kind = pa.map_(pa.int64(), pa.int64(), keys_sorted=True)
    with cn.to_device(pa.array([[(1, 1), (2, 2)]], kind), list[dict[int, int]]) as nest:
        nest.root[0][0] = 0
        assert nest.to_arrow().type == pa.map_(pa.int64(), pa.int64())
