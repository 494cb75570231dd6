"""Dicts and sets on their way up and back."""

from __future__ import annotations

import enum
import pickle
import sys
import types
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypedDict

import numpy as np
import pytest
from heap_validator import validate

import cunest as cn
from cunest.schema.names import type_name
from cunest.views.access import address_of


class Side(enum.Enum):
    LEFT = 1
    RIGHT = 2


class Cell(NamedTuple):
    x: cn.i16
    label: str


@dataclass(frozen=True)
class Name:
    first: str
    note: str = field(default="", compare=False)


@dataclass
class Loose:
    x: int


@dataclass
class Trie:
    children: dict[Name, Trie]
    count: int = 0


@dataclass(eq=False)
class Town:
    size: int
    twin: Town | None = None


@dataclass
class Atlas:
    capital: Town | None
    towns: dict[str, Town]


class Point(TypedDict):
    x: int


def round_trip(value, type=None):
    with cn.to_device(value, type) as nest:
        assert nest.leaks() == []
        validate(nest)
        return nest.to_host()


@pytest.mark.parametrize(
    ("value", "name"),
    [
        ({3: 1.5, -1: 2.0}, "dict[int64, float64]"),
        ({"a": [1], "b": []}, "dict[str, list[int64]]"),
        ({"n": 1, "name": "x", "none": None}, "dict[str, int64 | str | None]"),
        ({(1, 2): {b"x"}, (2, 1): set()}, "dict[tuple[int64, int64], set[bytes]]"),
        ({(1, "a"): Side.LEFT}, "dict[tuple[int64, str], Side]"),
        ({"a": {"b": 1}, "b": {"c": 2}, "c": {}}, "dict[str, dict[str, int64]]"),
        ({"a": {"x": 1}, "b": {"x": 2, "y": 3}}, "dict[str, Row]"),
        ([{1: 2}, {1: 3}], "list[dict[int64, int64]]"),
        ([Counter("ab"), Counter("a")], "list[dict[str, int64]]"),
        (defaultdict(list, a=[1], b=[2]), "dict[str, list[int64]]"),
        (frozenset({Cell(1, "a"), Cell(1, "")}), "frozenset[Cell]"),
        ({Name("a"), Name("b")}, "set[Name]"),
        ({Side.LEFT: True}, "dict[Side, bool]"),
        ({np.datetime64(5, "ms"): 1}, "dict[datetime64[ms], int64]"),
    ],
)
def test_a_dict_or_a_set_tells_its_type(value, name):
    with cn.to_device(value) as nest:
        assert type_name(nest._core.type) == name
        assert nest.to_host() == value


def test_any_mapping_comes_back_as_a_dict_in_its_order():
    ordered = OrderedDict(a=1, b=2, c=3)
    ordered.move_to_end("a")
    for value in (ordered, types.MappingProxyType(ordered), Counter(ordered)):
        for type in (Mapping[str, cn.i8], Counter[str], defaultdict[str, int]):
            back = round_trip(value, type)
            assert back.__class__ is dict
            assert list(back.items()) == [("b", 2), ("c", 3), ("a", 1)]


def test_a_set_takes_a_list_or_an_array_with_repeats():
    for value in ([2, 1, 2], np.array([1, 2, 1]), range(1, 3), {1: 0, 2: 0}.keys()):
        assert round_trip(value, set[cn.u8]) == {1, 2}
    with cn.to_device({Side.LEFT, 1}, frozenset[Side]) as nest:
        assert len(nest.root) == 1
        assert nest.to_host() == frozenset([Side.LEFT])


def test_a_large_dict_needs_no_python_call_for_each_entry():
    values = [
        ({key: -key for key in range(200_000)}, dict[int, int]),
        ({f"é{key}": [key] for key in range(20_000)}, dict[str, list[int]]),
        ({Cell(key, "a"): (key, 0.5) for key in range(20_000)}, dict[Cell, tuple[int, float]]),
    ]
    for value, type in values:
        calls = []
        sys.setprofile(lambda *event, calls=calls: calls.append(None))
        try:
            with cn.to_device(value, type) as nest:
                back = nest.to_host()
        finally:
            sys.setprofile(None)
        assert list(back.items()) == list(value.items())
        assert len(calls) < 10_000


def test_a_deep_trie_has_whole_keys_at_every_depth():
    root = node = Trie({})
    for depth in range(300):
        node = node.children.setdefault(Name(str(depth)), Trie({}, depth))
    node = round_trip(root)
    for depth in range(300):
        node = node.children[Name(str(depth))]
        assert node.count == depth


def test_pointers_lead_into_a_dicts_values():
    towns = {"a": Town(1), "b": Town(2)}
    towns["a"].twin = towns["b"]
    with cn.to_device(Atlas(towns["b"], towns)) as nest:
        nest.root.capital.size = 9
        for key in range(100):
            nest.root.towns[str(key)] = Town(key)
        with pickle.loads(pickle.dumps(nest)) as copy:
            for atlas in (nest.to_host(), copy.to_host()):
                assert atlas.capital is atlas.towns["b"] is atlas.towns["a"].twin
                assert atlas.capital.size == 9


def test_a_dict_is_the_member_of_a_union_that_it_fits():
    values = [{"x": 1}, {"y": 1}, {2: "b"}, {3}, [4]]
    type = list[Point | dict[str, int] | dict[int, str] | set[int] | list[int]]
    assert round_trip(values, type) == values
    with cn.to_device([{"x": 1}, {5: 6}], list[dict[int, int] | Loose]) as nest:
        assert nest.to_host() == [Loose(1), {5: 6}]


def self_holding():
    root = Trie({})
    root.children[Name("me")] = root
    return root


@pytest.mark.parametrize(
    ("value", "type", "message"),
    [
        ({"a": [1, "x"]}, dict[str, list[int]], r"^\['a'\]\[1\]: expected"),
        ([{}, {1: 2, "b": 3}], list[dict[int, int]], r"^\[1\] \(the key 'b'\): expected"),
        ({300}, set[cn.u8], r"^\(the key 300\): .*300"),
        ({Side.LEFT: 1, 1: 2}, dict[Side, int], "the same key as <Side.LEFT"),
        ({"é": 1, "\udcc3\udca9": 2}, dict[str, int], "the same key as 'é'"),
        ({Name("a"): 1, ("a", ""): 2}, dict[Name, int], "the same key as Name"),
        ([(1, 2)], dict[int, int], r"expected dict\[int64, int64\], got list"),
        ("ab", set[str], r"expected set\[str\], got str"),
        (self_holding(), Trie, r"^\.children\[Name.*contains itself"),
    ],
)
def test_a_misfit_is_named_by_its_key(value, type, message):
    with pytest.raises(cn.DataError, match=message):
        cn.to_device(value, type)


@pytest.mark.parametrize(
    ("value", "type", "message"),
    [
        ({0.5: 1}, None, "float64 cannot be a key; round it"),
        ({1: 1, "a": 2}, None, r"int64 \| str cannot be a key; a key is an integer"),
        ({}, None, r"an empty dict does not tell.*dict\[str, int\]"),
        ({}, dict, r"dict needs its item type, as in dict\[str, int\]"),
        ({}, dict[tuple[int, float], int], "since it holds float64"),
        ({}, dict[tuple[int, ...], int], "cannot be a key"),
        ({(1,), (1, 2)}, None, "a tuple in a key needs one fixed length"),
        (set(), set[Loose], r"make Loose frozen"),
        (set(), set[TypedDict("Row", {"x": int})], "use a NamedTuple"),
    ],
)
def test_a_type_that_is_no_key_says_what_to_use(value, type, message):
    with pytest.raises(cn.SchemaError, match=message):
        cn.to_device(value, type)


def test_keys_that_only_python_finds_equal_are_not_lost_in_silence():
    with pytest.raises(cn.DataError, match="two of its keys are equal"):
        round_trip([Name("a", "1"), Name("a", "2")], set[Name])
    with cn.to_device({Name("a", "1"): 1}) as nest:
        nest.root[Name("a", "2")] = 2
        with pytest.raises(cn.DataError, match="equals another"):
            nest.to_host()


@pytest.mark.parametrize("word", range(9))
@pytest.mark.parametrize("junk", [2**64 - 1, 40 << 32 | 3, 1 << 20])
def test_an_overwritten_table_is_an_error_or_harmless(word, junk):
    value = {key: str(key) for key in range(20)}
    with cn.to_device(value) as nest:
        nest.root[20] = value[20] = "20"
        device, table = nest._core.device, np.zeros(1, np.uint64)
        device.receive(table, address_of(nest.root), device.own_stream)
        device.send(int(table[0]) + 8 * word, np.uint64([junk]), device.own_stream)
        device.synchronize(device.own_stream)
        try:
            assert nest.to_host().items() <= value.items()
            assert nest.root.get(3) in ("3", None)
            pickle.dumps(nest)
        except cn.PointerError as error:
            assert "map's" in str(error) or "nest" in str(error)  # noqa: PT017
        else:
            assert word not in (0, 4)


def test_without_pyarrow_a_dict_of_columns_is_told_how_to_stay_a_dict(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    value = {"a": [1, 2], "b": [3, 4]}
    with pytest.raises(ImportError, match=r"cunest\[arrow\].*dict\[str, list\[int\]\]"):
        cn.to_device(value)
    with cn.to_device(value, dict[str, list[int]]) as nest:
        assert nest.to_host() == value
