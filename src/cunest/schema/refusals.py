"""What to use in place of a type that has no layout in device memory."""

import collections
import collections.abc
import ctypes
import datetime
import decimal
import fractions
import os
from typing import Any, get_origin

import numpy as np

_REMEDIES: list[tuple[Any, str]] = [
    (collections.abc.Mapping, "use dict[K, V], or a TypedDict"),
    (collections.abc.Set, "use set[K]"),
    (np.datetime64, 'give its unit, as in Annotated[np.datetime64, np.dtype("datetime64[ms]")]'),
    (np.timedelta64, 'give its unit, as in Annotated[np.timedelta64, np.dtype("timedelta64[ms]")]'),
    (np.void, "give its dtype, as in Annotated[NDArray[np.void], dtype]"),
    (np.str_, "use str"),
    (np.bytes_, "use bytes"),
    (np.generic, "use a sized NumPy type, such as np.float64"),
    (datetime.date, 'use np.datetime64, as in Annotated[np.datetime64, np.dtype("M8[us]")]'),
    (datetime.timedelta, 'use np.timedelta64, as in Annotated[np.timedelta64, np.dtype("m8[us]")]'),
    ((datetime.time, decimal.Decimal, fractions.Fraction), "use an int in some unit, or a float"),
    (os.PathLike, "use str"),
    ((bytearray, memoryview), "use bytes"),
    (type(None), "use `T | None`"),
    (ctypes.Structure, "use a dataclass, or a structured array from np.ctypeslib.as_array"),
    (collections.abc.Callable, "use an Enum to choose among functions, or mark it cn.HostOnly"),
    (tuple, "use a NamedTuple, whose fields have types"),
    (collections.abc.Iterable, "use a list"),
]
_NEED_ITEMS: dict[type, str] = {
    list: "list[int]",
    tuple: "tuple[int, int]",
    np.ndarray: "NDArray[np.float32]",
    dict: "dict[str, int]",
    set: "set[int]",
    frozenset: "frozenset[int]",
    collections.Counter: "Counter[str]",
}


def refusal(annotation: Any) -> str:
    annotation = type(None) if annotation is None else annotation
    cls = get_origin(annotation) or annotation
    if cls is annotation and isinstance(cls, type) and cls in _NEED_ITEMS:
        return f"{cls.__name__} needs its item type, as in {_NEED_ITEMS[cls]}"
    remedy = "name its type, or a union of those that it can be, or mark it cn.HostOnly"
    if isinstance(cls, type) and cls not in (Any, object):
        remedy = "make it a dataclass, or mark it cn.HostOnly"
        if cls.__module__.startswith("scipy.sparse"):
            remedy = "pass its indptr, indices and data in a dataclass, or to cn.from_offsets"
        else:
            remedy = next((text for kind, text in _REMEDIES if issubclass(cls, kind)), remedy)
    shown = cls.__name__ if cls is annotation and isinstance(cls, type) else repr(annotation)
    return f"{shown} has no layout in device memory; {remedy}"
