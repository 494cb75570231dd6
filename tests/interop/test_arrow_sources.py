"""Tables as Awkward and pandas hand them over, and tables of very many columns."""

import math
from dataclasses import asdict, field, make_dataclass

import numpy as np
import pytest

import cunest as cn
from cunest.interop.workspace import Workspace

pa = pytest.importorskip("pyarrow")


@pytest.mark.parametrize("extensions", [True, False])
def test_awkwards_table_of_lists_gives_the_lists(extensions):
    ak = pytest.importorskip("awkward")
    muons = ak.zip({"pt": [[1.5, 2.5], [], [3.5]], "charge": [[1, -1], [], [1]]})
    with cn.to_device(ak.to_arrow_table(muons, extensionarray=extensions)) as nest:
        assert [list(map(asdict, event)) for event in nest.to_host()] == muons.to_list()
    table = ak.to_arrow_table(muons.pt[1:], extensionarray=extensions)
    with cn.to_device(table, list[list[cn.f32]]) as nest:
        assert nest.to_host() == [[], [3.5]]


def test_a_nan_from_pandas_is_a_number():
    pd = pytest.importorskip("pandas")
    with cn.to_device(pd.Series([1, math.nan], dtype="f4")) as nest:
        np.testing.assert_array_equal(nest.to_host(), np.array([1, np.nan], "f4"), strict=True)
    frame = pd.DataFrame({"x": [math.nan, 2], "n": [1, 2], "v": [[math.nan], [3.0]]}, index=[5, 9])
    Row = make_dataclass("Row", [("x", cn.f32), ("n", int), ("v", list[float])])
    with cn.to_device(frame, list[Row]) as nest:
        assert repr(nest.to_host()) == repr([Row(math.nan, 1, [math.nan]), Row(2.0, 2, [3.0])])


def test_what_pandas_calls_missing_is_still_null():
    pd = pytest.importorskip("pandas")
    for series in (
        pd.Series([1, pd.NA], dtype="Float64"),
        pd.Series([1.0, None], dtype=object),
        pd.Series([[1.0], math.nan]),
        pd.Series(["a", math.nan]),
    ):
        with cn.to_device(series) as nest:
            assert [value is None for value in nest.to_host()] == [False, True]


def wide(columns, rows=40):
    makers = [
        lambda n: n % 3 == 0,
        lambda n: n,
        lambda n: [n / 2] * (n % 4),
        lambda n: str(n),
        lambda n: [[n], []],
    ]
    return pa.table(
        {f"c{k}": [makers[k % 5](k + row) for row in range(rows)] for k in range(columns)}
    )


def test_1601_columns_take_no_more_launches_than_100(monkeypatch):
    launches, launch = [], Workspace.launch
    monkeypatch.setattr(Workspace, "launch", lambda *args: launches.append(launch(*args)))
    cn.to_device(wide(100)).close()
    few, table = len(launches), wide(1601)
    with cn.to_device(table) as nest:
        assert len(launches) - few < 2 * few
        assert nest.to_arrow().equals(table)
        assert nest.leaks() == []


def test_a_wide_table_keeps_defaults_pointers_and_paths():
    Inner = make_dataclass("Inner", [("x", cn.u8)])
    fields = [(f"n{k}", cn.i8) for k in range(40)] + [("p", Inner | None), ("q", Inner | None)]
    fields += [("bag", cn.Bag[int], field(default_factory=list)), ("note", str, "none")]
    Row = make_dataclass("Row", fields)
    columns = {f"n{k}": [k, -k] for k in range(40)} | {"p": [None, {"x": 1}], "q": [{"x": 2}] * 2}
    with cn.to_device(pa.table(columns), list[Row]) as nest:
        assert nest.to_host() == [
            Row(*range(40), None, Inner(2)),
            Row(*range(0, -40, -1), Inner(1), Inner(2)),
        ]
    with pytest.raises(cn.DataError, match=r"^\[1\]\.n17: 300 does not fit"):
        cn.to_device(pa.table(columns | {"n17": [0, 300]}), list[Row])
    with pytest.raises(cn.DataError, match=r"^\[1\]\.q\.x: -1 does not fit"):
        cn.to_device(pa.table(columns | {"q": [None, {"x": -1}]}), list[Row])


def test_tables_of_one_schema_share_their_class():
    with cn.to_device(wide(5)) as first, cn.to_device(wide(5)) as second:
        assert type(first.to_host()[0]) is type(second.to_host()[0])


@pytest.mark.parametrize("nested", [False, True])
def test_chunks_whose_dictionaries_differ_in_the_sign_of_zero_keep_it(nested):
    rows = [[0.0], [-0.0]] if nested else [0.0, -0.0]
    column = pa.chunked_array(pa.DictionaryArray.from_arrays([0], [row]) for row in rows)
    with cn.to_device(column) as nest:
        assert repr(nest.to_arrow().to_pylist()) == repr(rows)
