"""Which values go up as Arrow columns. This imports none of the libraries that make them."""

import functools
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence, Sized

from cunest.schema import model

_LIBRARIES = {"awkward", "pandas", "polars", "pyarrow"}


def is_tabular(value: object, type: model.Type | None) -> bool:
    """A dict of equally long lists, or an Awkward array, is columns unless `type` is no list."""
    if hasattr(value, "__arrow_c_array__") or hasattr(value, "__arrow_c_stream__"):
        return True
    if not isinstance(type, model.Vector | model.Bag | None):
        return False
    if (awkward := sys.modules.get("awkward")) and isinstance(value, awkward.Array):
        return True
    return (
        isinstance(value, Mapping)
        and bool(value)
        and (type is not None or not isinstance(value, defaultdict))
        and all(isinstance(name, str) and _is_column(each) for name, each in value.items())
        and (type is not None or len({len(v) for v in value.values() if isinstance(v, Sized)}) < 2)
    )


@functools.lru_cache(maxsize=256)
def may_hide_nulls(cls: type) -> bool:
    """Whether it is an array or a table of which `np.asarray` may make other values."""
    libraries = {base.__module__.partition(".")[0] for base in cls.__mro__}
    return bool(libraries & _LIBRARIES) and hasattr(cls, "__array__") and hasattr(cls, "__len__")


def _is_column(value: object) -> bool:
    if isinstance(value, str | bytes | Mapping):
        return False
    return isinstance(value, Sequence) or bool(getattr(value, "ndim", 0)) or is_tabular(value, None)
