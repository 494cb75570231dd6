"""Finds the keys that repeat within a row of Arrow data. Arrow allows that, and a map does not."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cunest.interop import arrow_columns
from cunest.schema import model
from cunest.transfer.rows import match_columns


def first_uses(
    keys: Sequence[pa.Array], type: model.Type, lengths: NDArray[np.int64]
) -> NDArray[np.int64]:
    """The rising numbers of the keys that no earlier one of their row equals."""
    numbers = np.arange(sum(map(len, keys)))
    if lengths.max(initial=0) < 2:
        return numbers
    leaves = [list(_leaves(chunk, type)) for chunk in keys if len(chunk)]
    if any(leaf is None for each in leaves for leaf in each):
        return numbers
    rows = np.repeat(np.arange(len(lengths)), lengths)
    parts = [rows, *map(pa.chunked_array, zip(*leaves, strict=True))]
    names = [str(at) for at in range(len(parts))]
    groups = pa.table([*parts, numbers], [*names, "at"]).group_by(names).aggregate([("at", "min")])
    return numbers if len(groups) == len(numbers) else np.sort(groups["at_min"].to_numpy())


def _leaves(keys: pa.Array, type: model.Type) -> Iterator[pa.Array | None]:
    """Only what the type takes tells keys apart. None stands for what the upload will refuse."""
    keys = arrow_columns.plain(keys)
    if isinstance(type, model.FixedArray):
        type = model.Tuple((type.item,) * type.length)
    if isinstance(type, model.Struct) and pa.types.is_struct(keys.type):
        found = match_columns(type, [field.name for field in keys.type])
        for field in type.fields:
            if (number := found[field.name]) is not None:
                yield from _leaves(keys.field(number), field.type)
    elif isinstance(type, model.Tuple) and pa.types.is_struct(keys.type):
        for at, item in enumerate(type.items[: keys.type.num_fields]):
            yield from _leaves(keys.field(at), item)
    elif not arrow_columns.is_list(keys.type) and not pa.types.is_struct(keys.type):
        yield keys
    elif (
        isinstance(type, model.Tuple) and (arrow_columns.lengths_of(keys) == len(type.items)).all()
    ):
        items, step = arrow_columns.items_of(keys), len(type.items)
        for at, item in enumerate(type.items):
            yield from _leaves(arrow_columns.selected(items, np.arange(at, len(items), step)), item)
    else:
        yield None
