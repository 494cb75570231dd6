"""Values that could be read in two ways."""

from dataclasses import dataclass
from typing import Generic, Literal, NamedTuple, TypedDict, TypeVar

import numpy as np
import pytest

import cunest as cn
from cunest.schema.infer import infer
from cunest.schema.names import type_name

T = TypeVar("T")


@dataclass
class Count:
    n: int


@dataclass
class Weight:
    grams: float


@dataclass
class Pair:
    first: Count | None
    second: Count | None


@dataclass
class Box(Generic[T]):
    item: T


@dataclass
class Id(Generic[T]):
    number: int


class Cell(NamedTuple):
    x: int
    y: int


class Numbers(TypedDict):
    items: list[float]


class Words(TypedDict):
    items: list[str]


@dataclass
class Slot:
    width: cn.i32 | cn.i64
    held: Count | Weight
    chosen: Count | None = None


@pytest.mark.parametrize(
    ("value", "type"),
    [
        ([Box[cn.f32](0.5), Box(0.1)], None),
        ([Box[int](1), Box[float](0.5)], None),
        ([Box([0.5]), Box([1])], list[Box[list[int]] | Box[list[float]]]),
        ([{"items": ["a"]}, {"items": [0.5]}], list[Numbers | Words]),
        ([1, 0, True], list[Literal[1, 0, True]]),
        ([Id(1)], None),
    ],
)
def test_each_value_comes_back_as_it_was(value, type):
    with cn.to_device(value, type) as nest:
        assert repr(nest.to_host()) == repr(value)


def test_an_integer_beyond_64_bits_takes_the_member_that_holds_it():
    with cn.to_device([2**64, 1], list[int | float]) as nest:
        assert repr(nest.to_host()) == repr([2.0**64, 1])


@pytest.mark.parametrize(
    ("value", "name"),
    [
        ([b"a", memoryview(b"b")], "list[bytes]"),
        ([[np.uint8(1)], b"ab"], "list[list[uint8]]"),
        ([Cell(1, 2)], "list[Cell]"),
        ([Cell(0.5, 2)], "list[tuple[float64, float64]]"),
        ([Cell(*np.int32([1, 2]))], "list[tuple[int32, int32]]"),
    ],
)
def test_the_values_decide(value, name):
    assert type_name(infer(value)) == name


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ([np.array([1]), np.array(["a"])], "no dtype holds <U1 and int64"),
        ([(1, []), (2, [])], r"^value\[:\]\[1\]\[:\]: an empty list"),
    ],
)
def test_what_has_no_type_is_named(value, message):
    with pytest.raises(cn.SchemaError, match=message):
        infer(value)


def test_equal_tuples_become_objects_of_their_own():
    with cn.to_device([((1,), (1,))], list[Pair]) as nest:
        nest.root[0].first.n = 2
        assert nest.to_host() == [Pair(Count(2), Count(1))]


def test_a_named_tuple_of_like_fields_serves_as_an_array():
    kernels = cn.Module("""
        __global__ void rows(long long (*cells)[2]) { cells[0][0] += 10; }
        __global__ void flat(long long* numbers) { numbers[1] += 20; }
        __global__ void pairs(longlong2* cells) { cells[1].x += 30; }
        __global__ void whole(cunest::vector<long long[2]>& cells) { cells[1][1] += 40; }
    """).kernels
    with cn.to_device([Cell(1, 2), Cell(3, 4)]) as nest, cn.to_device([[Cell(1, 2)], []]) as ragged:
        for name in ("rows", "pairs", "whole"):
            kernels[name][1, 1](nest)
        kernels.flat[1, 1](nest.root[1])
        nest.root[0][-1] += 100
        assert [tuple(cell) for cell in nest.root] == [(11, 102), (33, 64)]
        assert np.asarray(nest.root).tolist() == [[11, 102], [33, 64]]
        assert nest.root[1].y == 64
        assert ragged.root.flatten()[1].to_host().tolist() == [[1, 2]]


def test_assigning_to_a_union_keeps_a_member_that_fits_as_well():
    module = cn.Module(
        "__global__ void k(Slot& s) { s.held.get<Count>().n = s.width.index(); }", types=[Slot]
    )
    with cn.to_device(Slot(2**40, Count(9))) as nest:
        nest.root.width = 5
        module.kernels.k[1, 1](nest)
        assert nest.to_host() == Slot(5, Count(1))


def test_a_member_that_a_pointer_leads_to_is_not_replaced():
    count = Count(1)
    with cn.to_device(Slot(0, count, count)) as nest:
        with pytest.raises(cn.DataError, match=r"^root\.held: a pointer leads to the Count"):
            nest.root.held = Weight(1.5)
        nest.root.held = Count(2)
        assert nest.root.chosen.n == 2
        nest.root.chosen = None
        nest.root.held = Weight(1.5)
        assert nest.to_host() == Slot(0, Weight(1.5))


def test_a_default_that_needs_the_other_fields_is_no_default():
    pydantic = pytest.importorskip("pydantic", "2.10")

    class Model(pydantic.BaseModel):
        a: int
        b: int = pydantic.Field(default_factory=lambda data: data["a"])

    with pytest.raises(cn.DataError, match=r"^\[0\]\.b: .*no default"):
        cn.to_device([{"a": 1}], list[Model])
