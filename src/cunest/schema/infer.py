"""Finds the type of a value that comes with no annotation.

A nested list is read one level at a time, with loops that run in C. A record gives its own type, so
nothing under one is looked at. A level that mixes families of values is a union. Within a family
the first value decides, and the upload reports the first that does not fit. The upload would round
a number in silence, so that is ruled out here.
"""

from __future__ import annotations

import collections
import enum
import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from contextlib import suppress
from types import NoneType
from typing import Any, NamedTuple, TypeAlias, TypeVar, get_args, get_origin

import numpy as np

from cunest._native import classes_in
from cunest.errors import SchemaError
from cunest.schema import forward, records, unions
from cunest.schema.annotations import MAX_NESTING, array_of, instance_of, shared, type_of
from cunest.schema.classes import Column, row_struct
from cunest.schema.dtypes import type_of_dtype
from cunest.schema.families import ARRAYS, LISTS, NUMBERS, families_of, family_of
from cunest.schema.identifiers import field_name
from cunest.schema.keys import key_problem
from cunest.schema.model import FixedArray, Map, Scalar, String, Tuple, Type, Union, Vector
from cunest.schema.refusals import refusal
from cunest.schema.rounding import Describe, always_holds, first_rounded
from cunest.schema.walk import array_form

_Level: TypeAlias = Callable[[], Iterable[Any]]
"""Gives all the values at one depth, anew at each call."""

_WIDEST = {"f": Scalar(np.dtype(np.float64)), "c": Scalar(np.dtype(np.complex128))}
_MOST_KEYS = 4096
_NEVER_ROWS = (collections.Counter, collections.defaultdict)


class _TooDeep(Exception):
    """Not a `SchemaError`, at which inference would try another type that is just as deep."""


class _Place(NamedTuple):
    describe: Describe
    path: str = "value"
    name: str = "Row"
    """The name of the struct, if the dicts here are rows."""
    depth: int = 0

    def inside(self, key: str = "[:]", name: str = "") -> _Place:
        if self.depth >= MAX_NESTING:
            raise _TooDeep
        return _Place(self.describe, self.path + key, self.name + name, self.depth + 1)

    def error(self, message: object) -> SchemaError:
        return SchemaError(f"{self.path}: {message}")


def infer(value: object, describe: Describe = lambda value: None) -> Type:
    """The type of `value`, or a `SchemaError` if the value does not tell."""
    try:
        return shared(unions.with_pointers(_of_level(lambda: (value,), [], _Place(describe))))
    except _TooDeep:
        message = f"value: lists may nest at most {MAX_NESTING} deep, and hold no cycle"
        raise SchemaError(f"{message}; a dataclass can hold itself") from None


def _of_level(level: _Level, outer: list[Any], place: _Place) -> Type:
    """`outer` has the arrays that were mixed with the lists at outer levels.

    They do not choose the type, but it must hold their numbers exactly.
    """
    kinds = classes_in(level())
    if kinds <= {NoneType}:
        raise place.error(
            f"{'None' if kinds else 'an empty list'} does not tell its type; "
            "pass the type as well, as in cn.to_device(value, list[cn.f32])"
        )
    if len(kinds) == 1:
        return _of_family(level, kinds, outer, place)
    ordered = [kind for kind in dict.fromkeys(map(type, level())) if kind is not NoneType]

    def only(family: Iterable[type]) -> _Level:
        if (wanted := set(family)) == kinds:
            return level
        values = [value for value in level() if type(value) in wanted]
        return lambda: values

    families = families_of(ordered, only(ordered), place.describe)
    members = [_of_family(only(family), set(family), outer, place) for family in families]
    return unions.union_of(members, NoneType in kinds)


def _of_family(level: _Level, kinds: set[type], outer: list[Any], place: _Place) -> Type:
    first = next(iter(level()))
    family = family_of(type(first))
    if isinstance(family, type) and not place.describe(first):
        record = _record(family, level, place)
        return (
            _sequence(level, kinds, outer, place) if _has_other_numbers(record, level) else record
        )
    if family in ("date", "duration", "void"):
        dtypes = {value.dtype for value in level() if isinstance(value, np.generic)}
        return _of_dtype(_common(dtypes, place), place)
    if family == "number":
        item = _number({kind for kind in kinds if issubclass(kind, NUMBERS)}, place)
        is_sure = len(kinds) == 1 or all(always_holds(item.dtype, kind) for kind in kinds)
        return _exact(item, itertools.chain(() if is_sure else level(), outer), place)
    if family in ("str", "bytes"):
        return String(binary=family == "bytes")
    if family in ("dict", "set"):
        cls = Mapping if family == "dict" else Set
        found: list[Any] = list({id(v): v for v in level() if isinstance(v, cls)}.values())
        if family == "dict" and place.depth and _are_rows(found):
            return _rows(found, place)
        return _map(found, place)
    if family == "sequence":
        if isinstance(first, LISTS) and np.ndarray not in kinds:
            return _sequence(level, kinds, outer, place)
        return _arrays(level, kinds, outer, place)
    if description := place.describe(first):
        others = itertools.chain((each for each in level() if each is not first), outer)
        return _array(
            _exact(_of_dtype(description[0], place), others, place), description[1], place
        )
    raise place.error(refusal(type(first)))


def _has_other_numbers(record: Type, level: _Level) -> bool:
    """Whether a named tuple of plain `int` or `float` holds numbers of another type."""
    row = array_form(record)
    if not isinstance(row, FixedArray) or row.item not in (type_of(int), type_of(float)):
        return False
    plain = int if row.item == type_of(int) else float
    held = classes_in(itertools.chain.from_iterable(v for v in level() if isinstance(v, tuple)))
    return all(issubclass(kind, NUMBERS) for kind in held) and any(
        np.dtype(kind) != np.dtype(plain)
        if issubclass(kind, np.generic)
        else not issubclass(kind, int | plain)
        for kind in held
    )


def _number(kinds: set[type], place: _Place) -> Scalar:
    """As in NumPy, Python's own numbers take the width of any NumPy scalars beside them."""
    sized = [np.dtype(kind) for kind in kinds if issubclass(kind, np.generic)]
    plain = [
        next(base for base in (bool, int, float, complex) if issubclass(kind, base))()
        for kind in kinds
        if not issubclass(kind, np.generic)
    ]
    item = _of_dtype(np.result_type(*sized, *plain), place)
    assert isinstance(item, Scalar)
    return item


def _exact(usual: Type, values: Iterable[Any], place: _Place) -> Type:
    """`usual`, or a wider float if that is what leaves the numbers in `values` as they are."""
    if not isinstance(usual, Scalar) or usual.dtype.kind not in _WIDEST:
        return usual
    if not (values := list(values)):
        return usual
    if usual.dtype.kind == "c":
        values = [getattr(each, part, each) for each in values for part in ("real", "imag")]
    for item in dict.fromkeys([usual, _WIDEST[usual.dtype.kind]]):
        if not (rounded := first_rounded(np.finfo(item.dtype).dtype, values, place.describe)):
            return item
    raise place.error(
        f"these numbers together would be {item.dtype}, which would round {rounded}; give "
        "each its own field of a dataclass, or pass the type: `int | float` keeps each as it is"
    )


def _sequence(level: _Level, kinds: set[type], outer: list[Any], place: _Place) -> Type:
    rows: list[Sequence[Any]] = list(level())
    if not kinds <= {list, tuple}:
        outer = outer + [row for row in rows if not isinstance(row, LISTS)]
        rows = [row for row in rows if isinstance(row, LISTS)]
    if place.depth >= 3:
        # Lists that hold each other would multiply at every level.
        rows = list(dict(zip(map(id, rows), rows, strict=True)).values())
    inner: _Level = (lambda: rows[0]) if len(rows) == 1 else lambda: itertools.chain(*rows)
    if not all(issubclass(kind, tuple) for kind in kinds) or len(set(map(len, rows))) > 1:
        return Vector(_of_level(inner, outer, place.inside()))
    try:
        item = _of_level(inner, outer, place.inside())
    except SchemaError:
        if not 1 < len(rows[0]) <= unions.MOST_ITEMS:
            raise
        return _by_position(rows, outer, place)
    if _is_mixed(item) and 1 < len(rows[0]) <= unions.MOST_ITEMS:
        with suppress(SchemaError):
            return _by_position(rows, outer, place)
    return FixedArray(item, len(rows[0]))


def _by_position(rows: list[Sequence[Any]], outer: list[Any], place: _Place) -> Type:
    places = (place.inside(f"[{at}]", f"_{at}") for at in range(len(rows[0])))
    levels = (functools.partial(iter, column) for column in zip(*rows, strict=True))
    return unions.tuple_of(list(map(_of_level, levels, itertools.repeat(outer), places)))


def _is_mixed(type: Type) -> bool:
    while isinstance(type, Vector | FixedArray):
        type = type.item
    return isinstance(type, Union | Tuple)


def _arrays(level: _Level, kinds: set[type], outer: list[Any], place: _Place) -> Type:
    mixed = len(kinds) > 1
    arrays = [each for each in level() if not mixed or isinstance(each, ARRAYS)]
    if kinds != {np.ndarray}:
        arrays = list(map(np.asanyarray, arrays))
    dtypes, first = _dtypes(arrays), arrays[0]
    if first.ndim == 1 and (texts := {each.kind for each in dtypes}) <= {"S", "U", "T"}:
        return Vector(String(binary="S" in texts))
    if any(each.names for each in dtypes):
        first = next(each for each in arrays if each.dtype.names)
        return _array(_of_dtype(_common(dtypes, place), place), first.ndim, place, type(first))
    items = [_of_dtype(each, place) for each in dtypes]
    if not all(isinstance(item, Scalar) for item in items):
        if len(dtypes) > 1:
            names = " and ".join(sorted(map(str, dtypes)))
            raise place.error(f"no dtype holds {names}; use a tuple")
        raise place.error(f"an array of {first.dtype} needs one dimension; pass array.tolist()")
    try:
        item = _of_dtype(np.result_type(*dtypes), place)
    except TypeError:
        raise place.error(f"no dtype holds {' and '.join(map(str, dtypes))}; use a tuple") from None
    unsure = level() if mixed or len(dtypes) > 1 else ()
    return _array(_exact(item, itertools.chain(unsure, outer), place), first.ndim, place)


def _common(dtypes: set[np.dtype[Any]], place: _Place) -> np.dtype[Any]:
    """Of times, or of records. NumPy's own for differing records could round their fields."""
    if all(each.kind in "mM" for each in dtypes):
        with suppress(OverflowError, TypeError):
            return np.result_type(*dtypes)
    elif len({each.newbyteorder("=") for each in dtypes}) == 1:
        return next(iter(dtypes))
    names = " and ".join(sorted(map(str, dtypes))[:2])
    raise place.error(f"no dtype holds {names}; convert them with astype, or pass the type")


def _dtypes(arrays: list[np.ndarray[Any, Any]]) -> set[np.dtype[Any]]:
    dtypes = set(map(operator.attrgetter("dtype"), arrays))
    if len(dtypes) > 1:
        # `np.array([])` is float64 by accident, so empty arrays are not counted.
        dtypes = {array.dtype for array in arrays if array.size} or dtypes
    return dtypes


def _array(item: Type, ndim: int, place: _Place, cls: type = np.ndarray) -> Type:
    try:
        return array_of(item, ndim, cls) if ndim else item
    except SchemaError as error:
        raise place.error(error) from None


def _of_dtype(dtype: np.dtype[Any], place: _Place) -> Type:
    try:
        return type_of_dtype(dtype)
    except SchemaError as error:
        raise place.error(error) from None


def _map(maps: list[Any], place: _Place) -> Type:
    is_set = isinstance(maps[0], Set)
    if not any(maps):
        example = "set[int]" if is_set else "dict[str, int]"
        raise place.error(
            f"an empty {type(maps[0]).__name__} does not tell its type; "
            f"pass the type as well, as in cn.to_device(value, {example})"
        )
    key = _of_level(lambda: itertools.chain(*maps), [], place.inside(" (a key)"))
    if problem := key_problem(key):
        raise place.error(problem)
    if is_set:
        return Map(key, None, frozenset if isinstance(maps[0], frozenset) else set)
    values = [each.values() for each in maps]
    return Map(key, _of_level(lambda: itertools.chain(*values), [], place.inside()))


def _are_rows(dicts: list[Mapping[Any, Any]]) -> bool:
    """Rows have names for keys, and those that are not empty have one in common."""
    if any(issubclass(cls, _NEVER_ROWS) for cls in classes_in(dicts)):
        return False
    counts = collections.Counter(itertools.chain.from_iterable(dicts))
    return (
        len(counts) <= _MOST_KEYS
        and all(isinstance(key, str) for key in counts)
        and sum(map(bool, dicts)) in counts.values()
    )


def _rows(rows: list[Mapping[Any, Any]], place: _Place) -> Type:
    """A key that some lack is optional, and stays absent from those."""
    keys = dict.fromkeys(itertools.chain.from_iterable(rows))
    columns = []
    for key in keys:
        values = [row[key] for row in rows if key in row]
        inside = place.inside(f"[{key!r}]", f"_{field_name(key)}")
        if all(value is None for value in values):
            item: Type = Union((type_of(bool),), True)
        else:
            item = _of_level(functools.partial(iter, values), [], inside)
        omitted = len(values) < len(rows)
        item = unions.union_of([item], True) if omitted else item
        columns.append(Column(key, unions.with_pointers(item), omitted))
    return row_struct(place.name, tuple(columns), True)


def _record(cls: type, level: _Level, place: _Place) -> Type:
    """A generic class's arguments are read from the fields that are a `T` or a `list[T]`."""
    variables = () if issubclass(cls, enum.Enum) else getattr(cls, "__parameters__", ())
    if not variables:
        return type_of(cls)
    values = [value for value in level() if isinstance(value, cls)]
    aliases = dict.fromkeys(getattr(value, "__orig_class__", None) for value in values)
    if None not in aliases:
        return unions.union_of(map(type_of, aliases), False)
    with suppress(SchemaError):  # no field may need its arguments
        return type_of(cls)
    found: dict[TypeVar, list[Any]] = {variable: [] for variable in variables}
    for field in records.declared_in(cls):
        annotation = field.annotation
        if isinstance(annotation, str):
            with suppress(Exception):  # reading the class reports it
                annotation = forward.evaluate(annotation, field.owner, {})
        held = (getattr(value, field.name, None) for value in values)
        if get_origin(annotation) is list:
            annotation = get_args(annotation)[0]
            held = (item for items in held if isinstance(items, LISTS) for item in items)
        if isinstance(annotation, TypeVar) and annotation in found:
            found[annotation] += held
    if not all(found.values()):
        raise place.error(f"{cls.__name__} is generic; pass its type, as in {cls.__name__}[int]")
    levels = (functools.partial(iter, each) for each in found.values())
    return instance_of(cls, (_of_level(each, [], place.inside(".*")) for each in levels))
