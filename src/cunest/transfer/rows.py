"""Values that stand for a struct: its own objects, other classes, dicts, tuples and NumPy rows."""

import difflib
import functools
import inspect
import warnings
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from cunest.errors import DataError
from cunest.schema import records
from cunest.schema.annotations import instance_of, type_of
from cunest.schema.identifiers import field_name
from cunest.schema.layout import difference
from cunest.schema.model import Bag, Field, Struct, Type, Vector
from cunest.schema.walk import never_zero, takes_none
from cunest.transfer.misfits import misfit


def fit_record(struct: Struct, value: Any, expected: Type) -> object:
    """An object that the loops can read the fields from. It is `value` itself where it can be."""
    cls = value.__class__
    if cls is struct.cls:
        return value
    if isinstance(value, np.void) and value.dtype.names:
        return _from_keys(struct, {name: value[name] for name in value.dtype.names})
    if isinstance(value, Mapping):
        return _from_keys(struct, value)
    if cls is tuple or (isinstance(value, tuple) and not _names_all(struct, cls)):
        return _from_items(struct, value)
    if not records.adapter_of(cls) and not isinstance(value, tuple):
        if cls.__name__ == struct.cls.__name__:
            raise _same_name_error(struct, "it is not a dataclass")
        if struct.cls not in cls.__mro__:
            raise misfit(expected, value)
    elif problem := _problem(struct, cls):
        raise DataError(problem) if isinstance(problem, str) else misfit(expected, value)
    return value


def field_in(value: Any, field: Field, position: int) -> object:
    """As the loops would read it, or None."""
    if isinstance(value, dict):
        return value.get(field.key)
    if value.__class__ is tuple:
        return value[position] if position < len(value) else None
    return getattr(value, field.name, None)


@functools.lru_cache(maxsize=256)
def declared_in(struct: Struct) -> dict[str, records.Declared]:
    """All that the class declares, with its host-only fields, in order."""
    return {each.name: each for each in records.declared_in(struct.cls)}


def declared_name(struct: Struct, field: Field) -> str:
    return field.key if records.storage_of(struct.cls) == "keys" else field.name


def default_of(struct: Struct, field: Field) -> records.Default | None:
    """A key that a dict may lack is None."""
    default = declared_in(struct)[declared_name(struct, field)].default
    return default or ((lambda: None) if field.omitted else None)


def is_zero(struct: Struct, field: Field, value: object) -> bool:
    """Whether the value is a None or an empty list that the field holds as zero bytes."""
    if value is None:
        return takes_none(field.type) or (struct.reflected and not never_zero(field.type))
    return isinstance(value, list | tuple) and not value and isinstance(field.type, Vector | Bag)


def match_columns(struct: Struct, columns: Collection[str]) -> dict[str, int | None]:
    """The column of each field, by number. Fields of one key take its columns in turn."""
    found, near_misses = _matches(struct, tuple(columns))
    for message in near_misses:
        warnings.warn(message, stacklevel=_users_level())
    return found


def _users_level() -> int:
    """The `stacklevel`, for the caller, of the innermost frame that is not cunest's."""
    frame, level = inspect.currentframe(), 0
    while frame and frame.f_globals.get("__name__", "").startswith("cunest."):
        frame, level = frame.f_back, level + 1
    return level


def columns_for(struct: Struct, columns: Collection[str]) -> dict[str, int | None]:
    """`match_columns` with no warning."""
    return _matches(struct, tuple(columns))[0]


@functools.lru_cache(maxsize=256)
def _matches(struct: Struct, columns: tuple[str, ...]) -> tuple[dict[str, int | None], list[str]]:
    unused: dict[str, list[int]] = {}
    for number, column in enumerate(columns):
        unused.setdefault(column, []).append(number)
    found = {f.name: unused[f.key].pop(0) if unused.get(f.key) else None for f in struct.fields}
    for field in struct.fields:
        if unused.get(field.key):
            raise DataError(
                f"{columns.count(field.key)} columns are called {field.key!r}; rename or drop some"
            )
    if None not in found.values():
        return found, []
    spare = {field_name(column): numbers[0] for column, numbers in unused.items() if numbers}
    for field in struct.fields:
        if found[field.name] is None and field.column is None:
            found[field.name] = spare.pop(field.name, None)
    declared, near_misses = declared_in(struct), []
    lowered = {name.lower(): columns[n] for name, n in spare.items() if columns[n] not in declared}
    for field in struct.fields:
        if found[field.name] is None and default_of(struct, field):
            near_misses += [
                f"{struct.name}.{field.name} takes its default, while the column "
                f"{lowered[near]!r} goes unused; if they are the same, rename the field or "
                f"annotate it with cn.column({lowered[near]!r})"
                for near in difflib.get_close_matches(
                    field_name(field.key).lower(), lowered, 1, 0.75
                )
            ]
    return found, near_misses


def _from_keys(struct: Struct, row: Mapping[Any, Any]) -> object:
    if others := [key for key in row if not isinstance(key, str)]:
        raise DataError(f"expected {struct.name}, got a dict with the key {others[0]!r:.40}")
    if records.storage_of(struct.cls) == "keys" and (lost := row.keys() - declared_in(struct)):
        raise DataError(f"{struct.name} has no key {min(lost)!r}, which would be lost")
    keys, found = list(row), match_columns(struct, row)
    given = {f.key: keys[at] for f in struct.fields if (at := found[f.name]) is not None}
    if isinstance(row, dict) and all(wanted == key for wanted, key in given.items()):
        return row
    return {wanted: row[key] for wanted, key in given.items()}


def _from_items(struct: Struct, items: tuple[Any, ...]) -> object:
    """As the class's constructor takes them, so later fields may be left to their defaults."""
    declared = list(declared_in(struct).values())
    is_short = len(items) < len(declared) and struct.reflected
    if is_short or len(items) > len(declared) or any(not d.default for d in declared[len(items) :]):
        raise DataError(
            f"expected {struct.name}, which has {len(declared)} fields, got a tuple of {len(items)}"
        )
    return tuple(items) if items.__class__ is not tuple else items


def _names_all(struct: Struct, cls: type) -> bool:
    """Whether a tuple of that class is read by name. Only a C++ struct takes any by position."""
    names = getattr(cls, "_fields", ())
    return bool(names) and (not struct.reflected or {*names} == {f.name for f in struct.fields})


@functools.lru_cache(maxsize=256)
def _problem(struct: Struct, cls: type) -> str | bool:
    """Why objects of another record class do not fit: in words, or True if it is unrelated."""
    names = [each.name for each in records.declared_in(cls)] or [*getattr(cls, "_fields", ())]
    lost = [name for name in names if name not in declared_in(struct)]
    if struct.cls in cls.__mro__:
        return bool(lost) and (
            f"expected {struct.name}, got its subclass {cls.__name__}, whose field {lost[0]!r} "
            f"would be lost; name the classes in a union, such as `{cls.__name__} | ...`"
        )
    # A class of another library, such as a pydantic model for a dataclass, is matched by fields.
    if records.adapter_of(cls) is not records.adapter_of(struct.cls):
        return bool(lost) or any(field.name not in names for field in struct.fields)
    if cls.__name__ != struct.cls.__name__:
        return True
    # A class that was defined again, as in a notebook, fits if its layout is the same.
    given = instance_of(cls, struct.arguments) if struct.arguments else type_of(cls)
    return (
        str(_same_name_error(struct, problem)) if (problem := difference(struct, given)) else False
    )


def _same_name_error(struct: Struct, problem: str) -> DataError:
    return DataError(f"expected {struct.name}, got another class of that name ({problem})")
