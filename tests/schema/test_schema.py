"""Annotations and values turn into layouts, with no compiler involved."""

from __future__ import annotations

import argparse
import array
import collections
import ctypes
import datetime
import decimal
import enum
import pathlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, make_dataclass
from typing import Annotated, Any, ClassVar, Literal, NewType, Optional, TypeVar

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.typing import NDArray

import cunest as cn
from cunest.schema.annotations import type_of, types_of
from cunest.schema.infer import infer
from cunest.schema.layout import difference, fingerprint
from cunest.schema.names import cpp_name, type_name
from cunest.schema.render import render


class Colour(enum.Enum):
    RED = 1
    BLUE = -2


@dataclass
class Node:
    value: cn.i32
    next: Node | None = None
    children: list[Node] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Point:
    x: cn.f32
    y: cn.f32


Meters = NewType("Meters", float)


@pytest.mark.parametrize(
    ("annotation", "cpp"),
    [
        (cn.i8, "signed char"),
        (cn.u64, "unsigned long long"),
        (cn.f16, "__half"),
        (np.uint16, "unsigned short"),
        (int, "long long"),
        (float, "double"),
        (Meters, "double"),
        (bool, "bool"),
        (Colour, "Colour"),
        (tuple[cn.f32, cn.f32, cn.f32], "float[3]"),
        (tuple[tuple[int, int], tuple[int, int], tuple[int, int]], "long long[3][2]"),
        (list[list[cn.i32]], "cunest::vector<cunest::vector<int>>"),
        (cn.Bag[Point], "cunest::bag<Point>"),
        (cn.Rows[Point], "cunest::rows<Point>"),
        (NDArray[np.float32], "cunest::vector<float>"),
        (NDArray[cn.i16], "cunest::vector<short>"),
        (Annotated[NDArray[np.float32], cn.ndim(2)], "cunest::ndarray<float, 2>"),
        (str, "cunest::string"),
        (bytes, "cunest::string"),
        (Point | None, "Point*"),
        (Optional[Point], "Point*"),  # noqa: UP045
        (cn.Ref[Point], "Point*"),
        (tuple[Point | None, Point | None], "Point*[2]"),
        (cn.i32 | None, "cunest::optional<int>"),
        (list[str] | None, "cunest::optional<cunest::vector<cunest::string>>"),
        (Point | float, "cunest::variant<Point, double>"),
        (Point | float | None, "cunest::variant<cunest::monostate, Point, double>"),
        (Optional["Point | int"], "cunest::variant<cunest::monostate, Point, long long>"),
        (cn.Ref[Point | Node], "cunest::variant<Point*, Node*>"),
        (tuple[int, cn.f32], "cunest::tuple<long long, float>"),
        (tuple[cn.i32, ...], "cunest::vector<int>"),
        (Sequence[cn.i32], "cunest::vector<int>"),
        (Annotated[tuple[cn.f32, ...], cn.length(8)], "float[8]"),
        (complex, "cunest::complex<double>"),
        (np.complex64, "cunest::complex<float>"),
        (Annotated[np.datetime64 | None, np.dtype("M8[ms]")], "cunest::optional<long long>"),
        (Literal["fast", "slow"], "Literal_fast_slow"),
    ],
)
def test_each_annotation_has_its_kernel_type(annotation, cpp):
    assert cpp_name(types_of([Point, annotation])[1]) == cpp


@pytest.mark.parametrize(
    ("annotation", "words"),
    [
        (collections.ChainMap[str, int], "use dict"),
        (set[float], "round it"),
        (Any, "name its type"),
        (Callable[[], int], "use an Enum"),
        (datetime.datetime, "use np.datetime64"),
        (datetime.timedelta, "use np.timedelta64"),
        (decimal.Decimal, "use an int"),
        (pathlib.Path, "use str"),
        (collections.deque[int], "use a list"),
        (collections.namedtuple("Untyped", "a"), "use a NamedTuple"),
        (ctypes.Structure, "use a dataclass"),
        (argparse.Namespace, "make it a dataclass, or mark it cn.HostOnly"),
        (np.datetime64, "give its unit"),
        (NDArray[np.void], "give its dtype"),
        (np.longdouble, "use a sized NumPy type"),
        (np.dtype([("a", object)]), "in the field 'a', .* pass array.tolist"),
        (np.dtype({"names": ["a", "b"], "formats": ["i4", "i4"], "offsets": [0, 2]}), "repack"),
        (None, "use `T \\| None`"),
        (list, "needs its item type"),
        (NDArray, "needs its dtype"),
        (NDArray[Point], "use list"),
        (cn.Ref[int], "points to a dataclass"),
        (tuple[()], r"use tuple\[T, \.\.\.\]"),
        (tuple[(int, float) * 7], "use a NamedTuple"),
        (Literal[b"a"], "use an Enum"),
        (TypeVar("T"), "give the arguments"),
        (cn.HostOnly[int], "give it one"),
        (list[cn.HostOnly[int]], "applies to a whole field"),
        (Annotated[int, cn.ndim(2)], "applies to an NDArray"),
        (Annotated[int, cn.length(2)], "applies to tuple"),
        ("Missing", "cannot evaluate 'Missing'"),
    ],
)
def test_a_bad_field_is_refused_by_name(annotation, words):
    with pytest.raises(cn.SchemaError, match=rf"Holder\.item: .*{words}"):
        type_of(make_dataclass("Holder", [("item", annotation)]))


def test_a_keyword_cannot_name_a_field():
    with pytest.raises(cn.SchemaError, match=r"Order\.new: .*C\+\+ keyword"):
        type_of(make_dataclass("Order", [("new", int)]))


def test_names_that_are_not_identifiers_never_reach_the_compiler():
    with pytest.raises(cn.SchemaError, match="not an identifier"):
        render([type_of(make_dataclass("A { }; struct B", [("x", int)]))])
    with pytest.raises(cn.SchemaError, match="not an identifier"):
        render([type_of(enum.Enum("Odd", {"a b": 1}))])


def test_two_classes_cannot_share_a_name():
    twins = [make_dataclass("Twin", [("x", kind)]) for kind in (int, float)]
    with pytest.raises(cn.SchemaError, match="both be Twin"):
        render(types_of(twins))


def test_local_classes_refer_to_each_other():
    @dataclass
    class Team:
        members: list[Member]
        limit: ClassVar[int] = 3

    @dataclass
    class Member:
        team: cn.Ref[Team]

    team = type_of(Team)
    assert [f.name for f in team.fields] == ["members"]
    assert team.fields[0].type.item.fields[0].type.target is team


def test_inherited_fields_come_first():
    @dataclass
    class Leaf(Node):
        weight: cn.f64 = 0.0

    assert [(f.name, f.offset) for f in type_of(Leaf).fields] == [
        ("value", 0),
        ("next", 8),
        ("children", 16),
        ("weight", 40),
    ]


def test_a_struct_cannot_contain_itself():
    @dataclass
    class Loop:
        again: tuple[Loop, Loop]

    with pytest.raises(cn.SchemaError, match=r"Loop\.again: Loop would contain itself"):
        type_of(Loop)


C_TYPES = {cn.u8: ctypes.c_uint8, cn.i16: ctypes.c_int16, cn.f32: ctypes.c_float}
C_TYPES |= {
    int: ctypes.c_int64,
    bool: ctypes.c_bool,
    tuple[cn.u8, cn.u8, cn.u8]: ctypes.c_uint8 * 3,
}


@settings(max_examples=40)
@given(st.lists(st.sampled_from(list(C_TYPES)), min_size=1, max_size=8))
def test_offsets_agree_with_ctypes(kinds):
    names = [f"f{i}" for i in range(len(kinds))]
    struct = type_of(make_dataclass("S", list(zip(names, kinds, strict=True))))

    class Expected(ctypes.Structure):
        _fields_ = tuple((name, C_TYPES[kind]) for name, kind in zip(names, kinds, strict=True))

    assert [f.offset for f in struct.fields] == [getattr(Expected, n).offset for n in names]
    assert (struct.size, struct.align) == (ctypes.sizeof(Expected), ctypes.alignment(Expected))


@pytest.mark.parametrize(
    ("value", "name"),
    [
        (3, "int64"),
        (True, "bool"),
        (np.float32(1), "float32"),
        (Colour.RED, "Colour"),
        ([1, 2.5], "list[float64]"),
        ([np.float32(1), 2.0], "list[float32]"),
        ([[], [[1]]], "list[list[list[int64]]]"),
        ([(1.0, 2.0), (3.0, 4.0)], "list[tuple[float64, float64]]"),
        ([(1,), (2, 3)], "list[list[int64]]"),
        (["a"], "list[str]"),
        (b"a", "bytes"),
        (np.zeros(3, ">i2"), "NDArray[int16]"),
        (np.zeros((2, 3), "f4"), "2-D NDArray[float32]"),
        ([np.array([]), [], np.ones(2, "f4")], "list[NDArray[float32]]"),
        ([np.ones(2, "f4"), np.ones(2, "f8")], "list[NDArray[float64]]"),
        ([None, Point(1, 2)], "list[Point | None]"),
        ([None, 1, 2.5], "list[float64 | None]"),
        ([[1], None], "list[list[int64] | None]"),
        ([1, "a", Point(1, 2), None], "list[int64 | str | Point | None]"),
        ([Colour.RED, 1], "list[Colour]"),
        ([(1, "a"), (2, None)], "list[tuple[int64, str | None]]"),
        ([(None, 1), (None, 2)], "list[tuple[int64 | None, int64 | None]]"),
        ([1, 2j], "list[complex128]"),
        ([np.complex64(1), 0.5], "list[complex64]"),
        ([np.complex64(1), 0.1j], "list[complex128]"),
        ([np.datetime64(1, "s"), np.datetime64(1, "ms")], "list[datetime64[ms]]"),
        (np.zeros(2, "m8[us]"), "NDArray[timedelta64[us]]"),
        (np.array(["a"]), "list[str]"),
        (array.array("h", [1]), "NDArray[int16]"),
        (np.zeros(2, "i4,f8"), "NDArray[Record]"),
        ([{"a": 1}], "list[Row]"),
    ],
)
def test_a_value_tells_its_type(value, name):
    assert type_name(infer(value)) == name


@pytest.mark.parametrize("value", [[], None, [[], []], {}, [{1: None}], np.array([None])])
def test_a_value_that_does_not_tell_is_refused(value):
    with pytest.raises(cn.SchemaError, match=r"^value"):
        infer(value)


def test_a_list_that_holds_itself_is_refused():
    loop = []
    loop += [loop, loop, loop]
    with pytest.raises(cn.SchemaError, match="no cycle"):
        infer(loop)


def test_layouts_compare_by_fields_and_not_by_class():
    def linked(name, kind):
        return type_of(make_dataclass(name, [("value", kind), ("next", f"{name} | None")]))

    a, same, other = linked("A", cn.i32), linked("B", np.int32), linked("A", cn.f32)
    assert fingerprint(a) == fingerprint(same) != fingerprint(other)
    assert difference(a, same) is None
    assert difference(a, other) == "A.value: expected int, got float"
