"""The keys of maps and sets, between Python and the device."""

import dataclasses
import functools
from collections.abc import Collection, Mapping, Sequence, Set
from typing import Any

import numpy as np

from cunest.errors import DataError
from cunest.schema.model import Map
from cunest.transfer.misfits import misfit


def fit_map(type: Map, value: Any) -> Collection[object]:
    """A plain dict. For a set, a list, which may repeat a key."""
    if type.value is not None:
        if isinstance(value, Mapping):
            return dict(value)
    elif isinstance(value, np.ndarray):
        if value.ndim:
            return list(value if value.dtype.kind in "mM" else value.tolist())
    elif isinstance(value, Set | Sequence) and not isinstance(value, str | bytes):
        return list(value)
    raise misfit(type, value)


def from_keys(cls: type[Any], keys: list[object]) -> object:
    """What a set's keys come back as."""
    if len(made := cls(keys)) != len(keys):
        raise DataError("in Python two of its keys are equal, so one would be lost")
    return made


@functools.lru_cache(maxsize=256)
def keys_of(type: Map) -> Map:
    """The type as which a map comes back as a list of its keys."""
    return dataclasses.replace(type, as_class=list)
