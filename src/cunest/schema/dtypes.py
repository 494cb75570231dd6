"""NumPy's dtypes as cunest's types, and the reverse."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from cunest.errors import SchemaError
from cunest.schema import model
from cunest.schema.identifiers import field_names
from cunest.schema.model import Field, Scalar, Struct, Type
from cunest.schema.names import CPP_SCALARS
from cunest.schema.structs import natural_layout, new_dataclass, register

_SCALARS = {np.dtype(name): Scalar(np.dtype(name)) for name in CPP_SCALARS}
_CHARACTERS: dict[str, np.dtype[Any]] = {
    "S": np.dtype(np.int8),
    "U": np.dtype(np.uint32),
    "V": np.dtype(np.uint8),
}
_REMEDIES = {
    "O": "pass array.tolist(), or convert it with astype",
    "f": "convert it to float64",
    "c": "convert it to complex128",
    "M": "give it a unit, as in datetime64[ms]",
    "m": "give it a unit, as in timedelta64[ms]",
}


def scalar_of(dtype: np.dtype[Any]) -> Scalar | None:
    """The scalar that holds values of `dtype`, or None if device code has no such type."""
    dtype = dtype if dtype.isnative else dtype.newbyteorder()
    if dtype.kind in "mM":
        return None if np.datetime_data(dtype)[0] == "generic" else Scalar(dtype)
    return _SCALARS.get(dtype)


def type_of_dtype(dtype: np.dtype[Any], name: str = "Record") -> Type:
    """A structured dtype gives a struct of that `name`, and text in it a C array of characters."""
    if dtype.names:
        return _struct(dtype if dtype.isnative else dtype.newbyteorder("="), name)
    if dtype.subdtype and all(dtype.shape):
        type = type_of_dtype(dtype.base, name)
        for length in reversed(dtype.shape):
            type = model.FixedArray(type, length)
        return type
    if dtype.kind in _CHARACTERS and dtype.itemsize:
        character = _CHARACTERS[dtype.kind]
        return model.FixedArray(Scalar(character), dtype.itemsize // character.itemsize)
    if scalar := scalar_of(dtype):
        return scalar
    remedy = _REMEDIES.get(dtype.kind, "use a dtype of numbers, or a list")
    raise SchemaError(f"the dtype {dtype} has no layout in device memory; {remedy}")


def dtype_of(type: Type) -> np.dtype[Any] | None:
    """The dtype with the layout of a type that is only numbers. An enum is its integer."""
    match type:
        case Scalar(dtype) | model.Enum(base=Scalar(dtype)):
            return dtype
        case model.FixedArray(item, length) if (inner := dtype_of(item)) is not None:
            return np.dtype((inner.base, (length, *inner.shape)))
        case Struct() if type.dtype is not None:
            return type.dtype
        case Struct() | model.Tuple():
            formats = [dtype_of(field.type) for field in type.fields]
            if not any(each is None for each in formats):
                return with_formats(type, formats)
    return None


def with_formats(record: Struct | model.Tuple, formats: Sequence[object]) -> np.dtype[Any]:
    """The dtype that has the record's names and offsets."""
    names, offsets = [f.name for f in record.fields], [f.offset for f in record.fields]
    return structured_dtype(names, formats, offsets, record.size)


def structured_dtype(
    names: Sequence[str], formats: Sequence[object], offsets: Sequence[int], size: int
) -> np.dtype[Any]:
    layout: Any = {"names": names, "formats": formats, "offsets": offsets, "itemsize": size}
    dtype: np.dtype[Any] = np.dtype(layout)
    return dtype


@functools.lru_cache(maxsize=256)
def _struct(dtype: np.dtype[Any], name: str) -> Struct:
    assert dtype.names
    assert dtype.fields
    fields = []
    for column, attribute in zip(dtype.names, field_names(dtype.names), strict=True):
        inner, offset = dtype.fields[column][:2]
        try:
            type = type_of_dtype(inner, f"{name}_{attribute}")
        except SchemaError as error:
            raise SchemaError(f"in the field {column!r}, {error}") from None
        fields.append(Field(attribute, type, offset, None if column == attribute else column))
    fields.sort(key=lambda field: field.offset)
    if any(a.offset + a.type.size > b.offset for a, b in itertools.pairwise(fields)):
        raise SchemaError(
            "the dtype's fields overlap; copy it with numpy.lib.recfunctions.repack_fields"
        )
    unplaced = [dataclasses.replace(field, offset=0) for field in fields]
    placed, size, align = natural_layout(unplaced)
    is_natural = list(placed) == fields and size == dtype.itemsize
    cls = new_dataclass(name, [(field.name, field.type) for field in fields])
    plain = np.dtype((np.void, dtype))  # a recarray's items are another class
    struct = Struct(name, cls, tuple(fields), dtype.itemsize, align if is_natural else 1)
    struct.dtype = plain
    register(struct)
    return struct
