"""Arrow's many encodings of a column, as its plain one.

pyarrow selects rows only for some nestings of views, dictionaries, runs and extension types, and
for a few of those wrongly. So nested columns are taken apart here, and pyarrow gets their leaves.
"""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

_is = pa.types

MOST_SMALL_OFFSETS = 2**31 - 1


def is_text(kind: pa.DataType) -> bool:
    return bool(_is.is_string(kind) or _is.is_large_string(kind))


def is_binary(kind: pa.DataType) -> bool:
    return bool(_is.is_binary(kind) or _is.is_large_binary(kind))


def is_list(kind: pa.DataType) -> bool:
    return _has_offsets(kind) or is_list_view(kind) or bool(_is.is_fixed_size_list(kind))


def can_join(kind: pa.DataType, in_dictionary: bool = False) -> bool:
    """When it joins dictionaries, pyarrow changes half floats, and takes -0.0 for 0.0."""
    if isinstance(kind, pa.BaseExtensionType):
        return can_join(kind.storage_type, in_dictionary)
    if _is.is_dictionary(kind):
        return can_join(kind.value_type, True)
    if _is.is_floating(kind):
        return not in_dictionary
    return all(can_join(kind.field(k).type, in_dictionary) for k in range(kind.num_fields))


def plain(array: pa.Array) -> pa.Array:
    """The same values, with no extension type, dictionary, runs, string view or map at the top."""
    array = _unwrapped(array)
    kind = array.type
    if _is.is_dictionary(kind):
        return plain(_take(array.dictionary, array.indices))
    if _is.is_string_view(kind):
        return array.cast(pa.large_string())
    if _is.is_binary_view(kind) or _is.is_fixed_size_binary(kind):
        return array.cast(pa.large_binary())
    if _is.is_map(kind):
        entries, buffers = array.values, array.buffers()[:2]
        return pa.Array.from_buffers(
            pa.list_(entries.type), len(array), buffers, offset=array.offset, children=[entries]
        )
    return array


def empty(kind: pa.DataType) -> pa.Array:
    """A plain column of no rows."""
    if isinstance(kind, pa.BaseExtensionType):
        return empty(kind.storage_type)
    if _is.is_dictionary(kind) or _is.is_run_end_encoded(kind):
        return empty(kind.value_type)
    if _is.is_struct(kind):
        return pa.nulls(0, pa.struct([(field.name, empty(field.type).type) for field in kind]))
    if _is.is_union(kind):
        return _dense(kind, np.zeros(0, np.int8), [empty(field.type) for field in kind])
    if is_list(kind) or _is.is_map(kind):
        size = kind.list_size if _is.is_fixed_size_list(kind) else -1
        return pa.nulls(0, pa.list_(empty(kind.field(0).type).type, size))
    return pa.nulls(0, kind)


def plain_type(kind: pa.DataType) -> pa.DataType:
    return plain(empty(kind)).type


def without_nulls(array: pa.Array) -> pa.Array:
    if not array.null_count:
        return array
    if _is_plain_throughout(array.type):
        return array.drop_null()
    valid = validity_of(array)
    rows = pa.array(np.flatnonzero(valid))
    if not _is.is_struct(array.type) or not array.type.num_fields:
        return _take(array, rows)
    # pyarrow is quicker for the fields that it can be trusted with.
    fields = map(array.field, range(array.type.num_fields))
    kept = [f.filter(valid) if _is_plain_throughout(f.type) else _take(f, rows) for f in fields]
    return pa.StructArray.from_arrays(kept, [field.name for field in array.type])


def compact(lists: pa.Array) -> pa.Array:
    """The same lists, with no items under their nulls."""
    lengths, items = lengths_of(lists), items_of(without_nulls(lists))
    buffers = [bitmap_of(lists), pa.py_buffer(offsets_of(lengths.clip(0)))]
    return pa.Array.from_buffers(pa.large_list(items.type), len(lists), buffers, children=[items])


def has_nulls(array: pa.Array) -> bool:
    """Of a column of leaves, in any encoding. A dictionary's nulls count only if they are used."""
    array = _unwrapped(array)
    if array.null_count or not _is.is_dictionary(array.type):
        return bool(array.null_count)
    return has_nulls(array.dictionary) and bool(plain(array).null_count)


def nulls_are_empty(array: pa.Array) -> bool:
    """Whether it is lists or strings with offsets, of which each null has no item."""
    if not (_has_offsets(array.type) or is_text(array.type) or is_binary(array.type)):
        return False
    if not array.null_count:
        return True
    offsets, (bits, skipped) = _offsets(array), validity_bits(array)
    has_items = np.zeros(skipped + len(array), np.bool_)
    np.not_equal(offsets[1:], offsets[:-1], out=has_items[skipped:])
    return not (np.packbits(has_items, bitorder="little") & ~bits).any()


def validity_bits(array: pa.Array) -> tuple[NDArray[np.uint8], int]:
    """The bytes of a plain column's bitmap, and how many bits come before its first row."""
    if array.null_count in (0, len(array)):
        return np.full(-(-len(array) // 8), 0 if array.null_count else 255, np.uint8), 0
    first, skipped = divmod(array.offset, 8)
    bits = np.frombuffer(array.buffers()[0], np.uint8)
    return bits[first : -(-(array.offset + len(array)) // 8)], skipped


def validity_of(array: pa.Array) -> NDArray[np.bool_]:
    """Of a plain column. A union has no nulls of its own."""
    bits, skipped = validity_bits(array)
    valid = np.unpackbits(bits, count=skipped + len(array), bitorder="little")
    return valid[skipped:].view(np.bool_)


def bitmap_of(array: pa.Array) -> pa.Buffer | None:
    """Its validity, for a new array that starts at its first row."""
    return packed(validity_of(array)) if array.null_count else None


def packed(flags: NDArray[Any]) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def members_of(union: pa.Array) -> tuple[NDArray[Any], list[pa.Array]]:
    """The child's number for each row, and each child with just the values of its rows."""
    numbers, positions = _choices(union)
    children = map(union.field, range(union.type.num_fields))
    return numbers, [selected(c, positions[numbers == k]) for k, c in enumerate(children)]


def selected(array: pa.Array, rows: NDArray[Any]) -> pa.Array:
    first = int(rows[0]) if len(rows) else 0
    is_run = 0 <= first <= len(array) - len(rows) and (np.diff(rows) == 1).all()
    return array.slice(first, len(rows)) if is_run else _take(array, pa.array(rows))


def dense_union(names: list[str], numbers: NDArray[Any], members: list[pa.Array]) -> pa.Array:
    """The reverse of `members_of`."""
    offsets = np.zeros(len(numbers), np.int32)
    for number, member in enumerate(members):
        offsets[numbers == number] = np.arange(len(member))
    kind = pa.dense_union([pa.field(n, m.type) for n, m in zip(names, members, strict=True)])
    buffers = [None, pa.py_buffer(numbers.astype(np.int8)), pa.py_buffer(offsets)]
    return pa.Array.from_buffers(kind, len(numbers), buffers, children=members)


def _dense(kind: pa.DataType, numbers: NDArray[Any], members: list[pa.Array]) -> pa.Array:
    return dense_union([field.name for field in kind], numbers, members)


def _choices(union: pa.Array) -> tuple[NDArray[Any], NDArray[Any]]:
    """For each row, the number of its child and its position there."""
    table = np.full(256, -1, np.int16)
    table[union.type.type_codes] = np.arange(union.type.num_fields)
    numbers = table[_buffer(union, 1, np.dtype(np.uint8), len(union))]
    if (numbers < 0).any():
        raise pa.ArrowInvalid("a union has a type code that names no child")
    if union.type.mode == "sparse":
        return numbers, np.arange(len(union))
    return numbers, _buffer(union, 2, np.dtype(np.int32), len(union))


def _take_members(union: pa.Array, rows: pa.Array) -> pa.Array:
    """A null row is a null of the first child."""
    numbers, positions = (pa.array(each).take(rows) for each in _choices(union))
    numbers = numbers.fill_null(0).to_numpy()
    children = map(union.field, range(union.type.num_fields))
    members = [_take(child, positions.filter(numbers == k)) for k, child in enumerate(children)]
    return _dense(union.type, numbers, members)


def numbers_of(array: pa.Array, dtype: np.dtype[Any]) -> NDArray[Any]:
    """A null gives any number. Only bools, which Arrow keeps as bits, are copied."""
    if dtype == np.bool_:
        array = array.fill_null(False) if array.null_count else array
        return np.asarray(array.to_numpy(zero_copy_only=False))
    return _buffer(array, 1, dtype, len(array))


def lengths_of(lists: pa.Array) -> NDArray[np.int64]:
    """Of each list, and -1 for a null."""
    _, lengths = _extents(lists)
    return np.where(validity_of(lists), lengths, -1) if lists.null_count else lengths


def items_of(lists: pa.Array) -> pa.Array:
    """The items of these lists alone, end to end. A null list may add some of no meaning."""
    kind, values = lists.type, lists.values
    if not len(lists):
        return values.slice(0, 0)
    if _is.is_fixed_size_list(kind):
        return values.slice(lists.offset * kind.list_size, len(lists) * kind.list_size)
    if _has_offsets(kind):
        offsets = _offsets(lists)
        return values.slice(int(offsets[0]), int(offsets[-1] - offsets[0]))
    starts, lengths = _extents(lists)
    if (np.diff(starts) == lengths[:-1]).all():
        return values.slice(int(starts[0]), int(lengths.sum()))
    return _take(values, pa.array(_positions(starts, lengths)))


def split(array: pa.Array) -> tuple[NDArray[Any], pa.Array]:
    """The offsets and items of a column of lists or strings, whose nulls are empty.

    The items are only those of this slice, so they start at the first offset, whatever that is.
    """
    if is_list(array.type):
        offsets = _offsets(array) if _has_offsets(array.type) else offsets_of(lengths_of(array))
        return offsets, items_of(array)
    offsets = _offsets(array)
    first, last = int(offsets[0]), int(offsets[-1])
    data = [None, array.buffers()[2]]
    return offsets, pa.Array.from_buffers(pa.uint8(), last - first, data, offset=first)


def offsets_of(lengths: NDArray[Any]) -> NDArray[np.int64]:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def _has_offsets(kind: pa.DataType) -> bool:
    return bool(_is.is_list(kind) or _is.is_large_list(kind))


def is_list_view(kind: pa.DataType) -> bool:
    return bool(_is.is_list_view(kind) or _is.is_large_list_view(kind))


def _is_plain_throughout(kind: pa.DataType) -> bool:
    if _is.is_struct(kind):
        return all(_is_plain_throughout(field.type) for field in kind)
    if _has_offsets(kind) or _is.is_fixed_size_list(kind):
        return _is_plain_throughout(kind.value_type)
    return bool(_is.is_primitive(kind)) or is_text(kind) or is_binary(kind)


def _buffer(array: pa.Array, index: int, dtype: np.dtype[Any], count: int) -> NDArray[Any]:
    """An empty array need not have its buffers."""
    if not len(array):
        return np.zeros(count, dtype)
    return np.frombuffer(array.buffers()[index], dtype, count, array.offset * dtype.itemsize)


def offset_dtype(kind: pa.DataType) -> np.dtype[Any]:
    large = (_is.is_large_list, _is.is_large_list_view, _is.is_large_string, _is.is_large_binary)
    return np.dtype(np.int64 if any(test(kind) for test in large) else np.int32)


def _offsets(array: pa.Array) -> NDArray[Any]:
    return _buffer(array, 1, offset_dtype(array.type), len(array) + 1)


def _extents(lists: pa.Array) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Where each list starts in `lists.values`, and its length."""
    kind, count = lists.type, len(lists)
    if _is.is_fixed_size_list(kind):
        return (lists.offset + np.arange(count)) * kind.list_size, np.full(count, kind.list_size)
    if is_list_view(kind):
        starts, lengths = (_buffer(lists, k, offset_dtype(kind), count) for k in (1, 2))
    else:
        offsets = _offsets(lists)
        starts, lengths = offsets[:-1], np.diff(offsets)
    if count and (starts.min() < 0 or (starts > len(lists.values) - _in_order(lengths)).any()):
        raise pa.ArrowInvalid("a list lies outside its values")
    return starts.astype(np.int64), lengths.astype(np.int64)


def _in_order(lengths: NDArray[Any]) -> NDArray[np.int64]:
    if (lengths < 0).any():
        raise pa.ArrowInvalid("a list or a run ends before it starts")
    return lengths.astype(np.int64, copy=False)


def _positions(starts: NDArray[np.int64], lengths: NDArray[np.int64]) -> NDArray[np.int64]:
    offsets = offsets_of(lengths)
    return np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])


def _unwrapped(array: pa.Array) -> pa.Array:
    """With no extension type at the top, and with runs as a dictionary of their values."""
    while isinstance(array.type, pa.BaseExtensionType):
        array = array.storage
    if not _is.is_run_end_encoded(array.type):
        return array
    first, count = array.find_physical_offset(), array.find_physical_length()
    ends = array.run_ends.slice(first, count).to_numpy().astype(np.int64) - array.offset
    lengths = _in_order(np.diff(ends.clip(0, len(array)), prepend=0))
    runs = np.repeat(np.arange(count), lengths)
    return pa.DictionaryArray.from_arrays(runs, array.values.slice(first, count), safe=False)


def _narrowed(array: pa.Array, rows: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Only the part that `rows` span, since a small slice has all of its parent's children."""
    if len(rows) >= len(array) or not len(array):
        return array, rows
    low, high = pc.min_max(rows).as_py().values()
    if low is None:
        return array.slice(0, 1), rows
    if low < 0 or high >= len(array):
        raise pa.ArrowInvalid("an index lies outside its values")
    return array.slice(low, high + 1 - low), pc.subtract(rows.cast(pa.int64()), low)


def _take_strings(array: pa.Array, rows: pa.Array) -> pa.Array:
    large = pa.large_string() if is_text(array.type) else pa.large_binary()
    try:
        return array.take(rows).cast(large)
    except (pa.ArrowInvalid, pa.ArrowCapacityError):  # they pass 2 GiB
        return array.cast(large).take(rows)


def _take(array: pa.Array, rows: pa.Array) -> pa.Array:
    """A null row gives a null. Rows may repeat, so all offsets are of 64 bits.

    Dictionaries stay encoded, since the nest's type may leave their columns out.
    """
    array, rows = _narrowed(array, rows)
    array = _unwrapped(array)
    if _is.is_dictionary(array.type):
        indices = array.indices.take(rows)
        return pa.DictionaryArray.from_arrays(indices, array.dictionary, safe=False)
    array = plain(array)
    kind = array.type
    if is_text(kind) or is_binary(kind):
        return _take_strings(array, rows)
    if _is.is_union(kind):
        return _take_members(array, rows)
    if not (_is.is_struct(kind) or is_list(kind)):
        return array.take(rows)
    valid = pa.array(validity_of(array)).take(rows).fill_null(False).to_numpy(zero_copy_only=False)
    buffers = [packed(valid)]
    if _is.is_struct(kind):
        children = [_take(array.field(k), rows) for k in range(kind.num_fields)]
        kind = pa.struct([(f.name, child.type) for f, child in zip(kind, children, strict=True)])
        return pa.Array.from_buffers(kind, len(rows), buffers, children=children)
    starts, lengths = (pa.array(p).take(rows).fill_null(0).to_numpy() for p in _extents(array))
    if _is.is_fixed_size_list(kind):
        # Even a null has its items.
        positions = (starts[:, None] + np.arange(kind.list_size)).ravel()
        items = _take(array.values, pa.array(positions, mask=np.repeat(~valid, kind.list_size)))
        kind = pa.list_(items.type, kind.list_size)
    else:
        items = _take(array.values, pa.array(_positions(starts, lengths)))
        kind = pa.large_list(items.type)
        buffers.append(pa.py_buffer(offsets_of(lengths)))
    return pa.Array.from_buffers(kind, len(rows), buffers, children=[items])
