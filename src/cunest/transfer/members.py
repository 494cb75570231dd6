"""Which member of a union a value is: the one that it fits best, and the first of equals."""

import enum
import functools
import numbers
from collections.abc import Mapping, Sequence, Set
from typing import Any

import numpy as np

from cunest.devices.arrays import describe_array
from cunest.errors import DataError
from cunest.schema import model, records
from cunest.schema.enums import plain_labels
from cunest.schema.model import Enum, Pointer, Scalar, String, Struct, Type, Union
from cunest.schema.walk import is_flat, item_type, reachable, takes_none
from cunest.transfer.misfits import misfit
from cunest.transfer.numeric import fit_number
from cunest.transfer.rows import declared_in, fit_record

# A value that is NEAR a member does not fit it, but that member's error message says best why.
NONE, NEAR, LOSSY, CONVERTED, SAME, EXACT = range(6)

_KINDS: dict[str, Any] = {
    "b": bool | np.bool_,
    "i": int | np.integer,
    "u": int | np.integer,
    "f": float | np.floating,
    "c": complex | np.complexfloating,
    "M": np.datetime64,
    "m": np.timedelta64,
}
_SEQUENCES = (model.Vector, model.Bag, model.FixedArray, model.Tuple, model.NdArray)
_TAKERS: dict[type, tuple[type, ...]] = {
    int: (Scalar, Enum, Pointer, Union),
    tuple: (*_SEQUENCES, Struct, Pointer, Union),
}
"""The members that a value of each class may be. If a union has just one, that settles it."""


def choose(union: Union, value: object, live: int | None = None) -> int:
    """Of equals, the `live` member of a union that is being assigned wins."""
    ranks = [_rank(member, value) for member in union.members]
    if max(ranks) == NONE:
        raise misfit(union, value)
    return live if live is not None and ranks[live] == max(ranks) else ranks.index(max(ranks))


def sure_members(union: Union) -> dict[type, int]:
    """The classes whose every value is one member, so that the loops need not ask."""
    claims: dict[type, list[int | None]] = {}
    for number, member in enumerate(union.members):
        for cls, is_sure in _classes(member):
            claims.setdefault(cls, []).append(number if is_sure else None)
    sure = {cls: only for cls, (only, *rivals) in claims.items() if only is not None and not rivals}
    for cls, kinds in _TAKERS.items():
        takers = [n for n, member in enumerate(union.members) if isinstance(member, kinds)]
        if len(takers) == 1 and cls in claims:
            sure[cls] = takers[0]
    return sure


def _classes(member: Type) -> list[tuple[type, bool]]:
    match member:
        case Struct() | Pointer(Struct(), "one"):
            struct: Any = member if isinstance(member, Struct) else member.target
            return [(struct.cls, True), (dict, False)]
        case model.Map(as_class=cls):
            return [(cls, True)]
        case Union(members):
            return [claim for each in members for claim in _classes(each)]
        case Enum(_, cls, _, labels):
            return [
                (cls, True),
                *((type(label), False) for _, label in labels if type(label) is not cls),
            ]
        case Scalar(dtype):
            plain = {"b": bool, "i": int, "u": int, "f": float, "c": complex}.get(dtype.kind)
            return [(plain, dtype.kind not in "iu" or dtype == np.int64)] if plain else []
        case String(binary):
            return [(bytes if binary else str, True)]
    return [(list, True), (tuple, False)] if isinstance(member, _SEQUENCES) else [(list, False)]


def _rank(type: Type, value: Any) -> int:
    if value is None:
        return EXACT if takes_none(type) else NONE
    match type:
        case Scalar():
            return _of_number(type, value)
        case Enum():
            return _of_label(type, value)
        case String(binary):
            return SAME if isinstance(value, bytes | bytearray if binary else str) else NONE
        case Pointer(_, "c-string"):
            return CONVERTED if isinstance(value, str | bytes) else NONE
        case Pointer(target, "one"):
            return _rank(target, value)
        case Union(members):
            return max(_rank(member, value) for member in members)
        case Struct():
            return _of_record(type, value)
        case model.Map():
            return _of_map(type, value)
        case model.Span() | model.Opaque():
            return NONE
    return _of_sequence(type, value)


def _of_number(type: Scalar, value: Any) -> int:
    is_own = isinstance(value, _KINDS[type.dtype.kind])
    is_own &= type.dtype.kind == "b" or not isinstance(value, bool)
    try:
        number = fit_number(type, value)
    except DataError:
        return NEAR if is_own else NONE
    if isinstance(value, np.generic) and value.dtype == type.dtype:
        return EXACT
    if type.dtype.kind in "fc":
        with np.errstate(over="ignore"):
            if type.dtype.type(number).item() != value and value == value:
                return LOSSY
    return SAME if is_own else LOSSY if type.dtype.kind in "bmM" else CONVERTED


def _of_label(type: Enum, value: object) -> int:
    if isinstance(value, enum.Enum):
        is_alike = value.__class__.__name__ == type.cls.__name__
        return EXACT if isinstance(value, type.cls) else SAME if is_alike else NONE
    if not type.labels:
        return LOSSY if isinstance(value, numbers.Integral) else NONE
    alike = [each for each in plain_labels(type).values() if each.__class__ is value.__class__]
    if value not in alike:
        return NEAR if alike else NONE
    return CONVERTED if isinstance(type.labels[0][1], enum.Enum) else EXACT


def _of_record(struct: Struct, value: Any) -> int:
    """A dict or a tuple is told by its keys, and by its values other than records."""
    declared = declared_in(struct)
    if isinstance(value, Mapping):
        required = {name for name, each in declared.items() if not each.default}
        pairs = [(f.type, value[f.key]) for f in struct.fields if f.key in value]
        lacking = [f for f in struct.fields if f.key not in value and not f.omitted]
        if any(f.name in required or f.key in required for f in lacking):
            return NEAR
        best = SAME if records.storage_of(struct.cls) == "keys" else CONVERTED
        best = best if len(pairs) == len(value) else LOSSY
    else:
        try:
            fit_record(struct, value, struct)
        except DataError:
            return NEAR if struct.cls in value.__class__.__mro__ else NONE
        if value.__class__ is tuple:
            best = CONVERTED
            pairs = list(zip((f.type for f in struct.fields), value, strict=False))
        elif value.__class__ is struct.cls:
            best = EXACT
            generic = struct.fields if struct.arguments else ()
            pairs = [(f.type, getattr(value, f.name, None)) for f in generic]
        else:
            return SAME if value.__class__.__name__ == struct.cls.__name__ else CONVERTED
    ranks = (_rank(t, part) for t, part in pairs if is_flat(t) or _has_no_record(t))
    return max(NEAR, min([best, *ranks]))


@functools.lru_cache(maxsize=512)
def _has_no_record(type: Type) -> bool:
    """Records can lead anywhere, so ranking one at each level would take quadratic time."""
    return not any(isinstance(each, Struct) for each in reachable(type))


def _of_map(type: model.Map, value: Any) -> int:
    if not isinstance(value, Set if type.value is None else Mapping):
        return NONE
    ranks = [_rank(type.key, key) for key in value]
    if type.value is not None and isinstance(value, Mapping):
        ranks += [_rank(type.value, each) for each in value.values()]
    return max(NEAR, min([SAME if isinstance(value, type.as_class) else CONVERTED, *ranks]))


def _of_sequence(type: Any, value: Any) -> int:
    is_tuple = isinstance(type, model.Tuple | model.FixedArray) or (
        isinstance(type, model.Vector) and type.as_class is tuple
    )
    is_array = isinstance(type, model.NdArray) or getattr(type, "as_array", False)
    if not isinstance(type, model.Tuple) and isinstance(item := item_type(type), Scalar):
        is_host = isinstance(value, np.ndarray)
        described = (value.dtype, value.ndim) if is_host else describe_array(value)
        if described and not isinstance(type, model.FixedArray):
            dtype, ndim = described
            if ndim != getattr(type, "ndim", 1):
                return NONE
            if dtype == item.dtype:
                return EXACT if is_array else SAME
            if np.can_cast(dtype, item.dtype):
                return CONVERTED
            return LOSSY if np.can_cast(dtype, item.dtype, "same_kind") else NEAR
    is_listed = isinstance(value, Sequence) or (isinstance(value, np.ndarray) and value.ndim)
    if isinstance(value, str | bytes) or not (is_listed or isinstance(value, Set)):
        return NONE
    if isinstance(type, model.NdArray):
        return LOSSY
    items = type.items if isinstance(type, model.Tuple) else None
    if len(value) != (len(items) if items else getattr(type, "length", len(value))):
        return NEAR
    ranks = map(_rank, items or [item_type(type)] * len(value), value)
    is_own = value.__class__ is (np.ndarray if is_array else tuple if is_tuple else list)
    return max(NEAR, min([SAME if is_own else CONVERTED, *ranks]))
