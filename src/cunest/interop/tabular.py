"""Which values go up as Arrow columns. This imports none of the libraries that make them."""

import sys
from collections.abc import Mapping, Sequence

from cunest.schema import model


def is_tabular(value: object, type: model.Type | None) -> bool:
    """A dict is columns, unless the `type` that was asked for is no list."""
    if hasattr(value, "__arrow_c_array__") or hasattr(value, "__arrow_c_stream__"):
        return True
    if (awkward := sys.modules.get("awkward")) and isinstance(value, awkward.Array):
        return True
    return (
        isinstance(value, Mapping)
        and isinstance(type, model.Vector | model.Bag | None)
        and bool(value)
        and all(isinstance(name, str) and _is_column(each) for name, each in value.items())
    )


def _is_column(value: object) -> bool:
    if isinstance(value, str | bytes | Mapping):
        return False
    return isinstance(value, Sequence) or bool(getattr(value, "ndim", 0)) or is_tabular(value, None)
