"""A Hypothesis strategy over every kind of annotation, each with a strategy for its values."""

import dataclasses
import enum
import functools
import itertools
import operator
from collections.abc import Sequence
from typing import Annotated, Generic, Literal, NamedTuple, NotRequired, TypedDict, TypeVar

import numpy as np
import pytest
from hypothesis import strategies as st
from numpy.typing import NDArray

import cunest as cn

attrs = pytest.importorskip("attrs")
msgspec = pytest.importorskip("msgspec")
pydantic = pytest.importorskip("pydantic")

T = TypeVar("T")
_numbers = itertools.count()


class Kind(NamedTuple):
    """Members of a union must differ in `family`, or a value would not tell which it is."""

    annotation: object
    values: st.SearchStrategy
    family: object

    def __repr__(self):
        return repr(self.annotation)


class Suit(enum.StrEnum):
    CLUBS = "c"
    HEARTS = "h"


class Level(enum.Enum):
    LOW = 0
    HIGH = 9


@dataclasses.dataclass
class Box(Generic[T]):
    item: T
    note: cn.HostOnly[object] = None


@dataclasses.dataclass
class Num:
    value: cn.f32


@dataclasses.dataclass
class Add:
    left: "Num | Add"
    right: "Num | Add"


def arrays(dtype, numbers):
    return st.lists(numbers, max_size=3).map(lambda items: np.array(items, dtype))


SMALL = st.integers(-100, 100)
FLOATS = st.floats(width=32, allow_nan=False)
PACKED = np.dtype([("flag", "?"), ("at x", "f8"), ("pair", "i2", 2), ("tag", "S3")])
ROWS = st.tuples(st.booleans(), FLOATS, st.tuples(SMALL, SMALL), st.sampled_from([b"", b"abc"]))
MS, DAYS = np.dtype("M8[ms]"), np.dtype("m8[D]")
LEAVES = [
    Kind(bool, st.booleans(), int),
    Kind(cn.i8, SMALL, int),
    Kind(cn.u64, st.integers(0, 2**64 - 1), int),
    Kind(cn.f16, SMALL.map(float), float),
    Kind(cn.f32, FLOATS, float),
    Kind(complex, st.complex_numbers(allow_nan=False), complex),
    Kind(np.complex64, st.builds(complex, FLOATS, FLOATS), complex),
    Kind(str, st.text("aé\0", max_size=20), str),
    Kind(bytes, st.binary(max_size=20), bytes),
    Kind(Suit, st.sampled_from(Suit), Suit),
    Kind(Level, st.sampled_from(Level), Level),
    Kind(Literal["on", "off line"], st.sampled_from(["on", "off line"]), str),
    Kind(Literal[3, -1], st.sampled_from([3, -1]), int),
    Kind(Annotated[np.datetime64, MS], SMALL.map(lambda n: np.datetime64(n, "ms")), MS),
    Kind(Annotated[NDArray[np.timedelta64], DAYS], arrays(DAYS, SMALL), np.ndarray),
    Kind(NDArray[np.complex64], arrays(np.complex64, FLOATS), np.ndarray),
    Kind(Annotated[NDArray[np.void], PACKED], arrays(PACKED, ROWS), np.ndarray),
    Kind(
        Annotated[NDArray[np.int8], cn.ndim(2)],
        arrays(np.int8, SMALL).map(lambda row: np.stack([row, row])),
        np.ndarray,
    ),
    Kind(
        Num | Add,
        st.recursive(st.builds(Num, FLOATS), lambda e: st.builds(Add, e, e), max_leaves=3),
        Num,
    ),
]


@dataclasses.dataclass(frozen=True)
class Label:
    suit: Suit
    text: str


KEYS = [
    *(kind for kind in LEAVES if any(kind.family is f for f in (int, str, bytes, Suit, Level, MS))),
    Kind(tuple[cn.i8, cn.i8], st.tuples(SMALL, SMALL), tuple),
    Kind(tuple[cn.i8, bytes], st.tuples(SMALL, st.binary(max_size=3)), tuple),
    Kind(Label, st.builds(Label, st.sampled_from(Suit), st.text("aé", max_size=3)), Label),
]


def importable(make):
    """Pickle finds a class by its module and name."""
    name = f"Made{next(_numbers)}"
    cls = globals()[name] = make(name)
    cls.__module__ = __name__
    return cls


def record(library, items):
    fields = {f"f{at}": item.annotation for at, item in enumerate(items)}
    config = pydantic.ConfigDict(defer_build=True)
    required = {name: (each, ...) for name, each in fields.items()}
    makers = {
        "dataclass": lambda name: dataclasses.make_dataclass(name, fields.items()),
        "tuple": lambda name: NamedTuple(name, fields.items()),
        "dict": lambda name: TypedDict(name, fields | {"rare key": NotRequired[cn.i8]}),
        "attrs": lambda name: attrs.make_class(
            name, {key: attrs.field(type=each) for key, each in fields.items()}, slots=True
        ),
        "msgspec": lambda name: msgspec.defstruct(name, list(fields.items())),
        "pydantic": lambda name: pydantic.create_model(name, __config__=config, **required),
    }
    cls = importable(makers[library])
    make = cls.model_construct if library == "pydantic" else cls
    given = {name: item.values for name, item in zip(fields, items, strict=True)}
    rare = {"rare key": SMALL} if library == "dict" else {}
    values = st.fixed_dictionaries(given, optional=rare).map(lambda each: make(**each))
    return Kind(cls, values, dict if library == "dict" else cls)


def union(items, nullable):
    items = {item.family: item for item in items}.values()
    if any(item.family is None for item in items):
        items = list(items)[:1]
    annotation = functools.reduce(operator.or_, [Annotated[i.annotation, 0] for i in items])
    values = st.one_of([item.values for item in items])
    return (
        Kind(annotation | None, values | st.none(), None)
        if nullable
        else Kind(annotation, values, None)
    )


def nestings(inner):
    def listed(make, item):
        return Kind(make[item.annotation], st.lists(item.values, max_size=3), list)

    def tuples(item):
        values = st.lists(item.values, max_size=3).map(tuple)
        return Kind(tuple[item.annotation, ...], values, tuple)

    def pairs(item):
        annotation = Annotated[tuple[item.annotation, ...], cn.length(2)]
        return Kind(annotation, st.tuples(item.values, item.values), tuple)

    def mixed(items):
        values = st.tuples(*(item.values for item in items))
        return Kind(tuple[*(item.annotation for item in items)], values, tuple)

    def boxed(item):
        return Kind(Box[item.annotation], st.builds(Box, item.values, st.none()), Box)

    def mapped(key, item):
        values = st.dictionaries(key.values, item.values, max_size=3)
        return Kind(dict[key.annotation, item.annotation], values, dict)

    def keys(cls, key):
        return Kind(cls[key.annotation], st.lists(key.values, max_size=3).map(cls), set)

    several = st.lists(inner, min_size=1, max_size=3)
    libraries = st.sampled_from(["dataclass", "tuple", "dict", "attrs", "msgspec", "pydantic"])
    return st.one_of(
        st.builds(listed, st.sampled_from([list, Sequence, cn.Bag]), inner),
        st.builds(union, several, st.booleans()),
        st.builds(union, st.lists(inner, min_size=2, max_size=4), st.booleans()),
        st.builds(record, libraries, several),
        *(inner.map(make) for make in (tuples, pairs, boxed)),
        several.map(mixed),
        st.builds(mapped, st.sampled_from(KEYS), inner),
        st.builds(keys, st.sampled_from([set, frozenset]), st.sampled_from(KEYS)),
    )


@st.composite
def kinds(draw, depth=3):
    is_leaf = depth == 0 or (depth < 3 and draw(st.integers(0, 2)) == 2)
    return draw(st.sampled_from(LEAVES) if is_leaf else nestings(kinds(depth - 1)))


def spelled(value):
    """Text that differs if any part differs in its value or its class."""
    if isinstance(value, np.ndarray):
        return f"{value.dtype} {value.shape} {value.tobytes()}"
    if isinstance(value, dict):
        return repr(sorted((spelled(key), spelled(held)) for key, held in value.items()))
    if isinstance(value, set | frozenset):
        return f"{type(value).__name__}({sorted(map(spelled, value))})"
    names = [
        *getattr(type(value), "model_fields", ()),
        *getattr(value, "__struct_fields__", ()),
        *getattr(value, "__dataclass_fields__", ()),
        *(field.name for field in getattr(value, "__attrs_attrs__", ())),
    ]
    parts = value if isinstance(value, list | tuple) else [getattr(value, n) for n in names]
    return f"{type(value).__name__}({', '.join(map(spelled, parts))})" if parts else repr(value)
