"""Record classes of every library, rows without a class, and NumPy's own kinds of data."""

import array
import collections
import datetime
import enum
import pickle
import threading
import tracemalloc
import warnings
from dataclasses import dataclass, field, make_dataclass
from typing import Annotated, Generic, Literal, NamedTuple, NotRequired, TypedDict, TypeVar

import numpy as np
import pytest
from numpy.typing import NDArray
from support import run_isolated

import cunest as cn

attrs = pytest.importorskip("attrs")
msgspec = pytest.importorskip("msgspec")
pydantic = pytest.importorskip("pydantic")

T = TypeVar("T")


@dataclass
class P:
    id: cn.i32
    weight: float = 0.5


class Named(NamedTuple):
    id: cn.i32
    weight: float = 0.5


class Keyed(TypedDict):
    id: cn.i32
    weight: float


@attrs.frozen(cache_hash=True)
class Attrs:
    id: cn.i32
    weight: float = 0.5


class Struct(msgspec.Struct, frozen=True):
    id: cn.i32
    weight: float = 0.5


class Model(pydantic.BaseModel):
    id: cn.i32
    weight: float = 0.5
    _cache: list = pydantic.PrivateAttr(default_factory=list)


CLASSES = [P, Named, Keyed, Attrs, Struct, Model]


def back(value, type=None):
    with cn.to_device(value, type) as nest, pickle.loads(pickle.dumps(nest)) as copy:
        result = nest.to_host()
        assert repr(copy.to_host()) == repr(result)
    return result


@pytest.fixture(scope="module")
def kernels():
    source = """
    __global__ void scale(P* rows, P by) { rows[threadIdx.x].weight *= by.weight + by.id; }
    __global__ void bump(Record* rows) { rows[threadIdx.x].a_b += rows[threadIdx.x].flag; }
    __global__ void wrap(Box_float32& box) { box.items.push_back(box.first); }
    """
    return cn.Module(source, types=[P, ODD, Box[cn.f32]]).kernels


@pytest.mark.parametrize("cls", CLASSES)
def test_a_record_is_a_struct_for_kernels_and_comes_back_as_its_class(kernels, cls):
    with cn.to_device([cls(id=7, weight=1.5)], list[cls]) as nest:
        kernels.scale[1, 1](nest, cls(id=1, weight=1.0))
        nest.root.append(cls(id=8, weight=0.0))
        assert nest.root[0].weight == 3
        assert repr(nest.to_host()) == repr([cls(id=7, weight=3.0), cls(id=8, weight=0.0)])


@pytest.mark.parametrize("cls", CLASSES)
def test_a_record_tells_its_type_and_stands_for_a_twin_dataclass(cls):
    rows = [cls(id=2**31 - 1, weight=0.5), None]
    assert back(rows) == rows
    assert back(rows[:1], list[P]) == [P(2**31 - 1, 0.5)]


def test_what_comes_back_works_as_its_library_made_it():
    frozen, struct, model = back((Attrs(1), Struct(2), Model(id=3)))
    assert {frozen, struct} == {Attrs(1), Struct(2)}
    assert msgspec.json.encode(struct) == b'{"id":2,"weight":0.5}'
    model.weight = 2
    assert (model.model_copy().model_dump(), model._cache) == ({"id": 3, "weight": 2}, [])


def test_no_library_is_imported_for_a_value_that_is_not_its_own():
    run_isolated("""
        import sys, typing, cunest as cn
        class Edge(typing.NamedTuple):
            id: int
        for value in [Edge(1)], [{"a": 1}], [1, None, "x"]:
            assert cn.to_device(value).to_host() == value
        others = {"attr", "awkward", "msgspec", "pandas", "pyarrow", "pydantic"}
        assert not others & set(sys.modules)
    """)


class Link(NamedTuple):
    value: int
    lock: cn.HostOnly[object] = "default"
    next: "Link | None" = None


class Folder(TypedDict, total=False):
    parent: "Folder"
    name: Annotated[str, "a note"]


def test_tuples_and_dicts_keep_their_identity_at_any_depth():
    link = None
    for n in range(5000):
        link = Link(n, threading.Lock(), link)
    folder = {"name": "a"}
    folder["parent"] = {"parent": folder}
    with cn.to_device((link, folder), tuple[Link, cn.Ref[Folder]]) as nest:
        link, folder = nest.to_host()
    for n in reversed(range(5000)):
        assert link[:2] == (n, "default")
        link = link.next
    assert folder["parent"]["parent"] is folder
    assert list(folder["parent"]) == ["parent"]


@dataclass
class Box(Generic[T]):
    first: T
    items: list[T] = field(default_factory=list)
    last: T | None = None


@dataclass
class Labelled(Box[cn.u8]):
    label: str = ""


def test_a_generic_class_has_a_struct_for_each_instance(kernels):
    with cn.to_device(Box(0.1), Box[cn.f32]) as nest:
        kernels.wrap[1, 1](nest)
        assert nest.to_host().items == [np.float32(0.1)]
    values = (Box("a"), Box(P(1), [P(2)], P(3)), Box[float](1.0), Labelled(1, [2], None, "x"))
    assert [back(value) for value in values] == list(values)
    assert back([Box("a"), Box(1)], list[Box[int] | Box[str]]) == [Box("a"), Box(1)]
    with pytest.raises(cn.DataError, match=r"\.items\[0\]: 300 is out of range for uint8"):
        cn.to_device(Labelled(1, [300]))
    with pytest.raises(cn.SchemaError, match=r"Box\.first: .* as in Box\[int\]"):
        cn.zeros(Box)


def test_a_host_only_field_is_not_in_the_struct_and_gets_a_new_default():
    @dataclass
    class Mesh:
        log: cn.HostOnly[dict[str, object]] = field(default_factory=dict)
        size: cn.u8 = 0

    with cn.to_device([Mesh({"a": print}, 1), Mesh({}, 2)]) as nest:
        first, second = nest.to_host()
        assert np.asarray(nest).dtype == np.dtype([("size", "u1")])
    assert first == Mesh({}, 1)
    assert first.log is not second.log


def test_dicts_and_tuples_stand_for_a_struct():
    rows = [{"id": 1, "weight": 2}, {"id": 3}, (4, 5), (6,), {"id": 7, "unrelated": None}]
    rows += [collections.ChainMap({"id": 8}), collections.namedtuple("N", "weight id")(1, 9)]
    expected = [P(1, 2), P(3), P(4, 5), P(6), P(7), P(8), P(9, 1)]
    assert back(rows, list[P]) == expected


@pytest.mark.parametrize(
    ("row", "cls", "message"),
    [
        ({"weight": 1}, P, r"\[0\]\.id: the row has no such key"),
        ({"id": "x"}, P, r"\[0\]\.id: expected int32, got str"),
        ((1, 2, 3), P, r"\[0\]: expected P, which has 2 fields, got a tuple of 3"),
        ({"id": 1, "weight": 1, "more": 1}, Keyed, "no key 'more', which would be lost"),
        (make_dataclass("Q", ["id", "weight"])(1, 2), P, "expected P, got Q"),
        (make_dataclass("S", [("r", int, 0)], bases=(P,))(1), P, r"a union, such as `S \| "),
    ],
)
def test_a_row_that_does_not_fit_is_refused_with_its_path(row, cls, message):
    with pytest.raises(cn.DataError, match=message):
        cn.to_device([row], list[cls])


def test_a_list_of_dicts_needs_no_type_and_comes_back_as_it_was():
    rows = [
        {"id": 1, "a b": [1.5], "class": {"x": "é"}, "never": None},
        {"id": None, "a b": [], "class": None, "never": None, "rare": True},
    ]
    assert repr(back(rows)) == repr(rows)
    with cn.to_device(rows) as nest:
        assert (nest.root[0].a_b[0], nest.root[0].class_.x, nest.root[0].rare) == (1.5, "é", None)


def test_dicts_are_told_apart_by_their_literals():
    circle = TypedDict("Circle", {"kind": Literal["circle"], "size": int})  # noqa: UP013
    square = TypedDict("Square", {"kind": Literal["square"], "size": int, "a b": NotRequired[int]})
    rows = [{"kind": "square", "size": 1}, {"kind": "circle", "size": 2}]
    with cn.to_device(rows, list[circle | square]) as nest:
        assert nest.to_host() == rows


@pytest.mark.parametrize("kind", ["dicts", "structured", "table"])
def test_a_misspelt_field_that_takes_its_default_gets_a_warning(kind):
    def rows(name):
        if kind == "table":
            return pytest.importorskip("pyarrow").table({"id": [1], name: [2]})
        return (
            [{"id": 1, name: 2}]
            if kind == "dicts"
            else np.array([(1, 2)], [("id", int), (name, int)])
        )

    for name in "wieght", "Weight", "weights":
        with pytest.warns(
            UserWarning, match=rf"P\.weight takes its default.*cn.column\('{name}'\)"
        ):
            assert back(rows(name), list[P]) == [P(1)]
    with warnings.catch_warnings(action="error"):
        assert back(rows("colour"), list[P]) == [P(1)]


class Suit(enum.StrEnum):
    CLUBS = "c"
    HEARTS = "h"


def test_a_label_is_given_as_a_member_or_as_its_value():
    assert repr(back(["h", Suit.CLUBS, np.str_("h")], list[Suit])) == repr([Suit.HEARTS, *Suit])
    for value, annotation in [("x", Suit), (0, Suit), ("b", Literal["a"]), (True, Literal["1"])]:
        with pytest.raises(cn.DataError, match=rf"\[0\]: {value!r} is not a value of"):
            cn.to_device([value], list[annotation])


def test_a_pickle_is_refused_once_its_labels_or_its_unit_mean_something_else(monkeypatch):
    def define(annotation):
        cls = make_dataclass("Stored", [("x", annotation)])
        cls.__module__ = __name__
        monkeypatch.setitem(globals(), "Stored", cls)
        return cls

    changes = [(Literal["a", "b"], Literal["b", "a", "c"]), (np.dtype("M8[s]"), np.dtype("M8[ms]"))]
    for old, new in changes:
        with cn.zeros(define(old)) as nest:
            stored = pickle.dumps(nest)
        define(new)
        with pytest.raises(cn.DataError, match=r"has changed .*Stored\.x"):
            pickle.loads(stored)


ODD = np.dtype(
    {
        "names": ["flag", "a b", "inner", "text", "wide", "when", "z"],
        "formats": ["?", "f8", [("xy", "i2", (2, 2))], "S3", "U2", "M8[D]", "c8"],
        "offsets": [0, 3, 11, 19, 22, 31, 40],
        "itemsize": 50,
    }
)


def odd_rows(n):
    rows = np.zeros(n, ODD)
    rows["flag"], rows["a b"], rows["text"], rows["wide"] = True, np.arange(n), b"ab", "é"
    rows["when"], rows["z"], rows["inner"]["xy"] = np.arange(n), 1j, [[1, 2], [3, 4]]
    return rows


@pytest.mark.parametrize("n", [0, 3, 300_000])
@pytest.mark.parametrize(
    "form",
    [np.asarray, np.rec.array, np.flip, lambda rows: rows.astype(ODD.newbyteorder())],
    ids=["plain", "recarray", "reversed", "swapped"],
)
def test_a_structured_array_comes_back_as_the_same_kind_of_array(form, n):
    rows = form(odd_rows(n))
    result = back(rows)
    assert (type(result), result.dtype) == (type(rows), ODD)
    assert np.array_equal(result, rows)


def test_a_structured_array_is_a_struct_with_its_offsets(kernels):
    with cn.to_device(odd_rows(2)) as nest:
        kernels.bump[1, 2](nest)
        nest.root.append(odd_rows(8)[7])
        nest.root.extend(odd_rows(1))
        assert nest.to_host()["a b"].tolist() == [1, 2, 7, 0]
        assert nest.to_host()["wide"].tolist() == ["é"] * 4
        assert nest.root[2].when == np.datetime64(7, "D")
    with cn.zeros(ODD, 2) as nest:
        assert nest.to_host().tobytes() == bytes(100)


def test_a_structured_array_fits_a_dataclass_with_no_object_for_a_row(kernels):
    packed = np.zeros(200_000, [("weight", "f4"), ("extra", "S9"), ("id", "i8")])
    packed["id"], packed["weight"] = np.arange(len(packed)), 1
    aligned = packed[["id", "weight"]].astype(
        np.dtype([("id", "i4"), ("weight", "f8")], align=True)
    )
    for rows, type in (packed, list[P]), (aligned, list[P]), (aligned, None):
        tracemalloc.start()
        with cn.to_device(rows, type) as nest:
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            kernels.scale[1, 2](nest, (1, 1))
            assert np.asarray(nest)[:3].tolist() == [(0, 2), (1, 2), (2, 1)]
        assert peak < (40 * len(rows) if rows is packed else len(rows))
    with cn.to_device(packed[:1]) as nest, pytest.raises(cn.ArgumentError, match=r"list\[P\]"):
        kernels.scale[1, 1](nest, (1, 1))
    packed["id"][5] = 2**40
    with pytest.raises(cn.DataError, match=r"in the field id, \d+ at \[5\] is out of range"):
        cn.to_device(packed, list[P])


def test_a_structured_array_fills_structs_that_hold_containers():
    @dataclass
    class Hit:
        text: bytes
        level: Annotated[cn.f32, cn.column("a b")]
        wide: str
        seen: list[int] = field(default_factory=list)

    with cn.to_device(odd_rows(2), list[Hit]) as nest:
        assert nest.to_host() == [Hit(b"ab", 0, "é"), Hit(b"ab", 1, "é")]


@pytest.mark.parametrize(
    "value",
    [
        np.complex64([[1j, 2]]),
        np.array(["2026-01-01", "NaT"], "M8[s]"),
        np.arange(400_000).astype("m8[ms]")[::2],
        np.arange(3).astype(">M8[ns]"),
        [np.datetime64("2026-01-01"), None],
        np.timedelta64(3, "h"),
    ],
    ids=lambda value: str(np.asarray(value).dtype),
)
def test_complex_numbers_and_times_come_back_the_same(value):
    result = back(value)
    assert type(result) is type(value)
    assert np.asarray(result).dtype == np.asarray(value).dtype.newbyteorder("=")
    np.testing.assert_array_equal(result, value)


def test_a_time_is_converted_to_its_fields_unit_only_if_that_is_exact():
    times = list[Annotated[np.datetime64, np.dtype("M8[ms]")]]
    noon = datetime.datetime(1970, 1, 1, 13, tzinfo=datetime.timezone(datetime.timedelta(hours=1)))
    given = [np.datetime64(2, "s"), datetime.date(1970, 1, 2), noon, 5]
    assert np.array(back(given, times)).view("i8").tolist() == [2000, 86_400_000, 43_200_000, 5]
    for value in np.datetime64(1, "us"), np.datetime64(2**62, "s"):
        for values in [value], np.array([value]):
            with pytest.raises(cn.DataError, match=r"no exact value in datetime64\[ms\]|cannot be"):
                cn.to_device(values, times)
    with pytest.raises(cn.DataError, match="got timedelta64"):
        cn.to_device([np.timedelta64(1, "ms")], times)


def test_other_arrays_go_up_as_lists_or_arrays():
    assert back(np.array(["é", ""])) == ["é", ""]
    assert back(np.array([b"a"])) == [b"a"]
    assert repr(back(array.array("f", [0.5]))) == repr(np.float32([0.5]))
    assert back(np.ma.array([1, 2], mask=[True, False]), list[int | None]) == [None, 2]
    with pytest.raises(cn.SchemaError, match="reshape"):
        cn.to_device(np.zeros((2, 2), ODD))
    with pytest.raises(cn.DataError, match="expected an array of float64, got an array of complex"):
        cn.to_device(np.complex64([1j]), NDArray[np.float64])
