"""The wording of a value that does not fit its type."""

import numpy as np

from cunest.devices.arrays import DeviceArray
from cunest.errors import DataError
from cunest.schema.model import Bag, FixedArray, NdArray, Pointer, Rows, Tuple, Type, Vector
from cunest.schema.names import type_name
from cunest.schema.walk import is_array_pointer


def misfit(type: Type, value: object) -> DataError:
    return DataError(f"expected {_expected(type)}, got {described(value)}")


def _expected(type: Type) -> str:
    match type:
        case NdArray(item, ndim):
            return f"a {ndim}-D array of {type_name(item)}"
        case Vector(item, True):
            return f"an array of {type_name(item)}"
        case Pointer(item) if is_array_pointer(type):
            return f"an array of {type_name(item)}"
        case Rows(row):
            return f"a list of rows of {type_name(row.item)}"
        case Vector(item) | Bag(item):
            return f"a list of {type_name(item)}"
        case FixedArray(item, length):
            return f"a tuple of {length} {type_name(item)}"
        case Tuple():
            return f"a {type_name(type)}"
    return type_name(type)


def described(value: object) -> str:
    if isinstance(value, np.ndarray | DeviceArray):
        return f"{'an' if value.ndim == 1 else f'a {value.ndim}-D'} array of {value.dtype}"
    return "None" if value is None else type(value).__name__
