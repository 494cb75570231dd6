"""Which values go up as Arrow columns. This imports none of the libraries that make them."""

import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence, Sized

from cunest.schema import model


def is_tabular(value: object, type: model.Type | None) -> bool:
    """A dict of equally long lists is columns, unless the `type` that was asked for is no list."""
    if hasattr(value, "__arrow_c_array__") or hasattr(value, "__arrow_c_stream__"):
        return True
    if (awkward := sys.modules.get("awkward")) and isinstance(value, awkward.Array):
        return True
    return (
        isinstance(value, Mapping)
        and isinstance(type, model.Vector | model.Bag | None)
        and bool(value)
        and (type is not None or not isinstance(value, defaultdict))
        and all(isinstance(name, str) and _is_column(each) for name, each in value.items())
        and (type is not None or len({len(v) for v in value.values() if isinstance(v, Sized)}) < 2)
    )


def _is_column(value: object) -> bool:
    if isinstance(value, str | bytes | Mapping):
        return False
    return isinstance(value, Sequence) or bool(getattr(value, "ndim", 0)) or is_tabular(value, None)
