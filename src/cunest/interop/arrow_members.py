"""Which member of a union each value of an Arrow column becomes."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cunest.errors import DataError
from cunest.interop import arrow_columns, arrow_types
from cunest.interop.arrow_numbers import Path, holds_numbers
from cunest.interop.map_rows import row_item
from cunest.schema import model
from cunest.schema.identifiers import field_name
from cunest.schema.model import Type, Union
from cunest.schema.names import type_name
from cunest.schema.walk import pointee, takes_none

# A CHECKED conversion refuses a value that it would change. STORED is the integer under a time.
NONE, LOSSY, CHECKED, CONVERTED, WIDENED, STORED, RESCALED, EXACT, NAMED = range(9)


class Share(NamedTuple):
    """The `values` of one member, which belong at `rows` of the column."""

    member: int
    rows: NDArray[Any]
    values: pa.Array


def shares_of(union: Union, column: pa.Array, path: Path) -> Iterator[Share]:
    """Nulls are in no share, unless a member itself takes them."""
    if pa.types.is_union(column.type):
        numbers, children = arrow_columns.members_of(column)
        fields = list(column.type)
    else:
        numbers, children = np.zeros(len(column), np.int8), [column]
        fields = [pa.field("", column.type)]
    members = members_for(union, fields)
    for number, child in enumerate(map(arrow_columns.plain, children)):
        rows, member = np.flatnonzero(numbers == number), members[number] or 0
        if child.null_count and (union.nullable or not takes_none(union.members[member])):
            valid = arrow_columns.validity_of(child)
            if not takes_none(union):
                raise null_error(union, path(int(rows[valid.argmin()])))
            rows, child = rows[valid], arrow_columns.without_nulls(child)
        if len(child):
            if members[number] is None and len(union.members) > 1:
                where = path(int(rows[0]))
                raise DataError(f"{where}: expected {type_name(union)}, got Arrow's {child.type}")
            yield Share(member, rows, child)


def members_for(union: Union, children: Sequence[pa.Field]) -> list[int | None]:
    """The member that each child fits best, if any. Of equals, it is the one at its own place."""
    nones = int(has_none_child(union, children))
    found = []
    for place, child in enumerate(children, -nones):
        ranks = [_rank(member, child) for member in union.members]
        is_alike = len(children) - nones == len(ranks) and place >= 0 and ranks[place] == max(ranks)
        found.append((place if is_alike else ranks.index(max(ranks))) if any(ranks) else None)
    return found


def has_none_child(union: Union, children: Sequence[pa.Field]) -> bool:
    """Whether the first child stands for None, as in what `to_arrow` makes."""
    is_extra = union.nullable and len(children) == len(union.members) + 1
    return is_extra and bool(pa.types.is_null(children[0].type))


def null_error(type_: Type, where: str) -> DataError:
    name = type_name(type_)
    return DataError(
        f"{where}: expected {name}, got null; make it `{name} | None`, or fill or drop the nulls"
    )


def _rank(member: Type, child: pa.Field) -> int:
    fit = _fit(member, child.type)
    return NAMED if fit and child.name == type_name(pointee(member)) else fit


def _fit(member: Type, kind: pa.DataType) -> int:
    """No member fits a column better than the type that is inferred for it, unless it is a time."""
    kind = arrow_columns.plain_type(kind)
    if pa.types.is_null(kind):
        return EXACT * takes_none(member)
    match member:
        case model.Pointer(target):
            return _fit(target, kind)
        case Union(members):
            return EXACT if pa.types.is_union(kind) else max(_fit(m, kind) for m in members)
        case model.Enum() if holds_numbers(kind, member):
            return NONE if pa.types.is_floating(kind) and not member.labels else LOSSY
        case model.Scalar(dtype) if holds_numbers(kind, member):
            return _of_numbers(dtype, kind)
        case model.String(binary):
            return EXACT * (arrow_columns.is_binary if binary else arrow_columns.is_text)(kind)
        case model.Struct() if pa.types.is_struct(kind):
            return _of_fields(member, kind)
        case model.Tuple() | model.FixedArray() if pa.types.is_struct(kind):
            items = _items(member)
            if len(items) != kind.num_fields:
                return NONE
            is_alike = [field.name for field in kind] == [*map(str, range(len(items)))]
            fits = map(_fit_inside, items, (field.type for field in kind))
            return min(EXACT if is_alike else LOSSY, *fits)
        case model.Struct():
            return EXACT * bool(pa.types.is_interval(kind))
        case model.FixedArray() if arrow_types.is_wide(kind):
            return EXACT
        case model.NdArray(item, ndim) if arrow_columns.is_list(kind):
            inner = model.NdArray(item, ndim - 1) if ndim > 1 else item
            return min(_fit_inside(inner, kind.value_type), WIDENED)
        case model.Vector(item) | model.Bag(item) if arrow_columns.is_list(kind):
            is_fixed = getattr(kind, "list_size", 0)
            return min(_fit_inside(item, kind.value_type), CONVERTED if is_fixed else EXACT)
        case model.Map() if arrow_columns.is_list(kind):
            return min(_fit_inside(row_item(member), kind.value_type), CHECKED)
        case model.Tuple() | model.FixedArray() if arrow_columns.is_list(kind):
            items, size = _items(member), getattr(kind, "list_size", None)
            best = CHECKED if size is None else EXACT * (size == len(items))
            return min([best, *(_fit_inside(item, kind.value_type) for item in set(items))])
    return NONE


def _items(tuple_: model.Tuple | model.FixedArray) -> tuple[Type, ...]:
    return tuple_.items if isinstance(tuple_, model.Tuple) else (tuple_.item,) * tuple_.length


def _fit_inside(item: Type, kind: pa.DataType) -> int:
    """Arrow gives the null type to the items of lists that are all empty."""
    return max(_fit(item, kind), LOSSY * pa.types.is_null(kind))


def _of_fields(struct: model.Struct, kind: pa.DataType) -> int:
    fields = struct.fields
    fits = [
        [_fit(f.type, each.type) for f in fields if each.name == f.key or mapped == f.name]
        for each, mapped in zip(kind, (field_name(each.name) for each in kind), strict=True)
    ]
    if len(fits) == len(fields) and all(fits):
        return max(min(map(max, fits), default=EXACT), CHECKED)
    return LOSSY * any(fits)


def _of_numbers(dtype: np.dtype[Any], kind: pa.DataType) -> int:
    have, unit = arrow_types.dtype_of(kind), arrow_types.unit_of(kind)
    if dtype.kind in "mM":
        if unit is None:
            return LOSSY * bool(pa.types.is_integer(kind))
        return EXACT if unit == dtype else RESCALED * (unit.kind == dtype.kind)
    if have is None:  # a decimal, or the parts of a complex number
        if pa.types.is_struct(kind):
            return EXACT
        is_narrow = dtype.itemsize < min(kind.bit_width // 8, 8)
        return LOSSY if is_narrow or arrow_types.is_wide(kind) else STORED
    if have == dtype:
        return EXACT if unit is None else STORED
    if have.kind == "f" and dtype.kind not in "fc":
        return NONE
    if dtype.kind in "iu" and have.kind != "b":
        return WIDENED if np.can_cast(have, dtype) else CHECKED
    # NumPy calls it safe to make a float64 of an integer of 64 bits.
    if not np.can_cast(have, dtype) or (have.kind in "iu" and have.itemsize == 8):
        return LOSSY
    return WIDENED if have.kind == dtype.kind else CONVERTED
