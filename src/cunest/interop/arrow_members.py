"""Which member of a union each value of an Arrow column becomes."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cunest.errors import DataError
from cunest.interop import arrow_columns, arrow_types
from cunest.interop.arrow_numbers import Path, holds_numbers
from cunest.schema import model
from cunest.schema.model import Type, Union
from cunest.schema.names import type_name
from cunest.schema.walk import item_type, takes_none


class Share(NamedTuple):
    """The `values` of one member, which belong at `rows` of the column."""

    member: int
    rows: NDArray[Any]
    values: pa.Array


def shares_of(union: Union, column: pa.Array, path: Path) -> Iterator[Share]:
    """Nulls are in no share, unless a member itself takes them."""
    kind = column.type
    if pa.types.is_union(kind):
        numbers, children = arrow_columns.members_of(column)
        names = [field.name for field in kind]
    else:
        numbers, children, names = np.zeros(len(column), np.int8), [column], [""]
    children = [arrow_columns.plain(child) for child in children]
    is_alike = len(children) == len(union.members) and all(
        _fit(member, child.type, name) == max(_fit(m, child.type, name) for m in union.members)
        for member, child, name in zip(union.members, children, names, strict=True)
    )
    for number, (child, name) in enumerate(zip(children, names, strict=True)):
        rows = np.flatnonzero(numbers == number)
        ranks = [_fit(member, child.type, name) for member in union.members]
        member = number if is_alike else ranks.index(max(ranks))
        if child.null_count and (union.nullable or not takes_none(union.members[member])):
            valid = arrow_columns.validity_of(child)
            if not takes_none(union):
                raise null_error(union, path(int(rows[valid.argmin()])))
            rows, child = rows[valid], arrow_columns.without_nulls(child)
        if len(child):
            if not ranks[member] and len(union.members) > 1:
                where = path(int(rows[0]))
                raise DataError(f"{where}: expected {type_name(union)}, got Arrow's {child.type}")
            yield Share(member, rows, child)


def null_error(type_: Type, where: str) -> DataError:
    name = type_name(type_)
    return DataError(
        f"{where}: expected {name}, got null; make it `{name} | None`, or fill or drop the nulls"
    )


def _fit(member: Type, kind: pa.DataType, name: str) -> int:
    """From 0 for a column that cannot be that member, to 3 for one that is named after it."""
    kind = arrow_columns.plain(arrow_columns.empty(kind)).type
    if pa.types.is_null(kind):
        return 2 * takes_none(member)
    match member:
        case model.Pointer(target):
            return _fit(target, kind, name)
        case Union(members):
            return 2 if pa.types.is_union(kind) else max(_fit(m, kind, name) for m in members)
        case _ if name == type_name(member):
            return 3
        case model.Scalar() | model.Enum() if holds_numbers(kind, member):
            dtype = arrow_types.dtype_of(kind)
            if dtype is None or isinstance(member, model.Enum) or dtype == member.dtype:
                return 1 + (not arrow_types.is_wide(kind))
            return int(np.can_cast(dtype, member.dtype, "same_kind"))
        case model.String(binary):
            return 2 * (arrow_columns.is_binary(kind) if binary else arrow_columns.is_text(kind))
        case model.Struct() | model.Tuple() if pa.types.is_struct(kind):
            names, keys = {field.name for field in kind}, {field.key for field in member.fields}
            return 2 if names == keys else int(bool(names & keys))
        case model.Struct():
            return 2 * bool(pa.types.is_interval(kind))
        case model.FixedArray() if arrow_types.is_wide(kind):
            return 2
        case model.NdArray():
            return int(arrow_columns.is_list(kind))
        case model.Vector() | model.Bag() | model.FixedArray() if arrow_columns.is_list(kind):
            size = getattr(kind, "list_size", 0)
            is_alike = size == getattr(member, "length", 0)
            return min(_fit(item_type(member), kind.value_type, ""), 1 + is_alike)
    return 0
