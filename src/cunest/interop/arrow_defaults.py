"""The column for a field that the Arrow data lacks."""

import enum
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from cunest.errors import DataError, SchemaError
from cunest.schema import model, records
from cunest.schema.walk import never_zero, takes_none
from cunest.transfer.rows import declared_in, declared_name


def default_column(
    struct: model.Struct, field: model.Field, rows: int, where: str
) -> Sequence[pa.Array]:
    """The field's default for each row, or no chunk where that is zero bytes."""
    default = declared_in(struct)[declared_name(struct, field)].default
    if default is None and not field.omitted:
        raise DataError(f"{where}: the Arrow data has no such column, and the field no default")
    if part := never_zero(field.type):
        raise SchemaError(f"{where}: {part.name} cannot be copied: {part.reason}")
    value = default() if default else None
    if value is None and (struct.reflected or takes_none(field.type)):
        return []
    is_empty = isinstance(value, list | tuple) and not value
    if is_empty and isinstance(field.type, model.Vector | model.Bag):
        return []
    try:
        return [_column_of_one(value, field.type).take(np.zeros(rows, np.int32))]
    except (pa.ArrowException, OverflowError) as error:
        raise DataError(f"{where}: the default {value!r} cannot fill a column: {error}") from error


def _column_of_one(value: object, type: model.Type) -> pa.Array:
    if isinstance(value, int) and value >= 2**63:
        return pa.array([value], pa.uint64())
    if isinstance(type, model.Tuple) and isinstance(value, tuple):
        value = {str(at): item for at, item in enumerate(value)}
    return pa.array([_as_builtins(value)])


def _as_builtins(value: Any) -> object:
    if fields := records.declared_in(value.__class__):
        return {field.name: _as_builtins(getattr(value, field.name)) for field in fields}
    if isinstance(value, dict):
        return {key: _as_builtins(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_builtins(item) for item in value]
    if isinstance(value, complex):
        return {"real": value.real, "imag": value.imag}
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return value.value if isinstance(value, enum.Enum) else value
