"""Gives columns the Arrow types that they came with: units, encodings, nullability and names.

A nest holds plain values, and remembers its `Source` beside them. Each part gets its old type back
if that can hold what is there now, and otherwise stays plain.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cunest.errors import DataError
from cunest.interop import arrow_columns as columns
from cunest.interop import arrow_types
from cunest.interop.arrow_members import has_none_child, members_for
from cunest.interop.map_rows import row_item
from cunest.schema import model, walk
from cunest.schema.identifiers import field_name
from cunest.transfer.numeric import in_unit

_is = pa.types


class Source(NamedTuple):
    """An Arrow type, and the values of each dictionary in it by the child numbers on the way.

    A map has the names of its entries' fields there, since Arrow's IPC format drops them.
    """

    field: pa.Field
    dictionaries: dict[tuple[int, ...], pa.Array]
    at: tuple[int, ...] = ()

    def child(self, number: int) -> Source:
        field = _children(self.field.type)[number]
        if _is.is_map(self.field.type) and self.at in self.dictionaries:
            names = self.dictionaries[self.at].to_pylist()
            field = field.with_type(pa.struct(map(pa.Field.with_name, field.type, names)))
        return Source(field, self.dictionaries, (*self.at, number))

    def decoded(self) -> Source:
        while _is_encoding(self.field.type):
            self = self.child(0)
        return self

    def items(self) -> Source | None:
        kind = (source := self.decoded()).field.type
        return source.child(0) if columns.is_list(kind) or _is.is_map(kind) else None

    def column(self, name: str) -> Source | None:
        kind = (source := self.decoded()).field.type
        number = _matches(kind, [name])[0] if _is.is_struct(kind) else None
        return None if number is None else source.child(number)

    def member(self, union: model.Union, number: int) -> Source | None:
        kind = (source := self.decoded()).field.type
        if not _is.is_union(kind):
            return self if len(union.members) == 1 else None
        nones = has_none_child(union, list(kind))
        return source.child(number + nones) if _is_in_order(union, kind) else None

    def alone(self) -> Source:
        """As the root of another nest."""
        depth = len(self.at)
        own = {at[depth:]: each for at, each in self.dictionaries.items() if at[:depth] == self.at}
        return Source(self.field, own)

    def listed(self) -> Source:
        """That of a list of such values."""
        own = {(0, *at): each for at, each in self.alone().dictionaries.items()}
        return Source(pa.field("", pa.list_(self.field)), own)

    def to_bytes(self) -> list[tuple[tuple[int, ...], bytes]]:
        """Arrow IPC streams: first the schema's, then each dictionary's."""
        streams: list[tuple[tuple[int, ...], bytes]] = [((), _stream(pa.schema([self.field]), []))]
        for at, values in self.dictionaries.items():
            batch = pa.record_batch([values], ["values"])
            streams.append((at, _stream(batch.schema, [batch])))
        return streams


def from_bytes(streams: Sequence[tuple[tuple[int, ...], bytes]]) -> Source:
    (_, schema), *rest = ((at, pa.ipc.open_stream(data)) for at, data in streams)
    return Source(schema.schema.field(0), {at: each.read_next_batch()[0] for at, each in rest})


def source_of(column: pa.ChunkedArray, metadata: dict[bytes, bytes] | None) -> Source:
    """That of the list of all the rows. `metadata` is a table's."""
    rows = pa.field("item", column.type, metadata=metadata)
    return Source(
        pa.field("", pa.list_(rows)), dict(_dictionaries(column.type, column.chunks, (0,)))
    )


def restored(
    array: pa.Array, type_: model.Type, source: Source | None, masked: int = 0
) -> pa.Array:
    """`array` is a column of `type_`. `masked` of its nulls only stand under nulls further up."""
    if source is None:
        return array
    type_ = _present(type_)
    kind = source.field.type
    if isinstance(type_, model.Map) and source.items():
        array, type_ = columns.plain(array), model.Vector(row_item(type_))
    if _is.is_dictionary(array.type):
        if not _is.is_dictionary(kind) and not columns.is_text(columns.plain_type(kind)):
            return array
        array = array.dictionary_decode()
    if _is_encoding(kind):
        inner = restored(array, type_, source.child(0), masked)
        return _encoded(inner, source) if inner.type == source.child(0).field.type else inner
    if _is.is_null(kind):
        return pa.nulls(len(array)) if array.null_count == len(array) else array
    if _is.is_decimal(kind):
        return _decimals(array, kind)
    if _is.is_struct(array.type):
        return _structs(array, type_, source)
    if _is.is_union(array.type):
        if isinstance(type_, model.Union) and _is.is_union(kind) and _is_in_order(type_, kind):
            return _unions(array, type_, source, masked)
        return array
    if columns.is_list(array.type):
        return _lists(array, type_, source) if source.items() else array
    if (dtype := arrow_types.dtype_of(kind)) is not None:
        if arrow_types.unit_of(kind) is not None:
            return _times(array, kind)
        is_same = dtype == arrow_types.dtype_of(array.type) and not _is.is_temporal(array.type)
        return array.view(kind) if is_same else array
    if columns.is_text(array.type) != columns.is_text(columns.plain_type(kind)):
        return array
    is_small = kind in (pa.string(), pa.binary())
    is_large = array.type in (pa.large_string(), pa.large_binary())
    if is_small and is_large and len(columns.split(array)[1]) > columns.MOST_SMALL_OFFSETS:
        return array
    with suppress(pa.ArrowException):  # bytes of another length
        return _exportable(array.cast(kind)) if not kind.num_fields else array
    return array


def _exportable(array: pa.Array) -> pa.Array:
    """A cast to views of only short strings leaves a null buffer, on which pyarrow 24 crashes."""
    if not (_is.is_string_view(array.type) or _is.is_binary_view(array.type)):
        return array
    validity, views, *data = array.buffers()
    buffers = [validity, views, *(pa.py_buffer(b"") if each is None else each for each in data)]
    return pa.Array.from_buffers(array.type, len(array), buffers, offset=array.offset)


def _present(type_: model.Type) -> model.Type:
    """What its values are, apart from None."""
    if isinstance(type_, model.Union) and type_.nullable and len(type_.members) == 1:
        return _present(type_.members[0])
    return _present(type_.target) if isinstance(type_, model.Pointer) else type_


def _is_in_order(union: model.Union, kind: pa.DataType) -> bool:
    """Whether each child went to the member at its own place."""
    children = list(kind)
    members = members_for(union, children)[has_none_child(union, children) :]
    return members == list(range(len(union.members)))


def _times(array: pa.Array, kind: pa.DataType) -> pa.Array:
    """pyarrow's cast would floor a time to a date, and has none from a duration to a time."""
    have, unit = arrow_types.unit_of(array.type), arrow_types.unit_of(kind)
    dtype, stored = arrow_types.dtype_of(kind), array
    assert unit is not None
    with suppress(DataError, pa.ArrowInvalid):
        if have is not None and have.kind == unit.kind:
            counts = array.view(pa.from_numpy_dtype(arrow_types.dtype_of(array.type)))
            times = counts.fill_null(0).to_numpy().astype(np.int64, copy=False).view(have)
            absent = ~columns.validity_of(array) if array.null_count else None
            stored = pa.array(in_unit(unit, times).view(np.int64), mask=absent)
            stored = stored.cast(pa.from_numpy_dtype(dtype))
        if stored.type == pa.from_numpy_dtype(dtype):
            (old := stored.view(kind)).validate(full=True)
            return old
    return array


def _is_encoding(kind: pa.DataType) -> bool:
    is_extension = isinstance(kind, pa.BaseExtensionType)
    return bool(is_extension or _is.is_dictionary(kind) or _is.is_run_end_encoded(kind))


def _children(kind: pa.DataType) -> Any:
    """An encoding has one child: its values."""
    if isinstance(kind, pa.BaseExtensionType):
        return [pa.field("", kind.storage_type)]
    if _is_encoding(kind):
        return [pa.field("", kind.value_type)]
    return kind if _is.is_struct(kind) else [kind.field(k) for k in range(kind.num_fields)]


def _dictionaries(
    kind: pa.DataType, chunks: Sequence[pa.Array], at: tuple[int, ...]
) -> Iterator[tuple[tuple[int, ...], pa.Array]]:
    if _is.is_dictionary(kind) and chunks:
        with suppress(pa.ArrowException):  # nested values cannot be looked up
            yield at, pa.chunked_array(chunk.dictionary for chunk in chunks).unique()
    if _is.is_map(kind):
        yield at, pa.array([kind.key_field.name, kind.item_field.name])
    for number, child in enumerate(_children(kind)):
        if child.type.num_fields or _is_encoding(child.type):
            parts = [_child_of(chunk, number) for chunk in chunks]
            yield from _dictionaries(child.type, parts, (*at, number))


def _child_of(array: pa.Array, number: int) -> pa.Array:
    if isinstance(array.type, pa.BaseExtensionType):
        return array.storage
    if _is.is_dictionary(array.type):
        return array.dictionary
    has_fields = _is.is_struct(array.type) or _is.is_union(array.type)
    return array.field(number) if has_fields else array.values


def _stream(schema: pa.Schema, batches: list[pa.RecordBatch]) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, schema) as writer:
        for batch in batches:
            writer.write_batch(batch)
    return bytes(sink.getvalue())


def _field(source: Source, array: pa.Array, masked: int) -> pa.Field:
    field = source.field
    if array.type != field.type:
        field = field.with_type(array.type).remove_metadata()
    return field.with_nullable(field.nullable or array.null_count > masked)


def _encoded(values: pa.Array, source: Source) -> pa.Array:
    kind = source.field.type
    if isinstance(kind, pa.BaseExtensionType):
        return pa.ExtensionArray.from_storage(kind, values)
    if _is.is_run_end_encoded(kind):
        if len(values) >= 2 ** (kind.run_end_type.bit_width - 1):
            kind = pa.run_end_encoded(pa.int64(), kind.value_type)
        if not values.type.num_fields and not _is_encoding(values.type):
            with suppress(pa.ArrowNotImplementedError):
                return pc.run_end_encode(values, run_end_type=kind.run_end_type)
        ends = pa.array(np.arange(1, len(values) + 1), kind.run_end_type)
        return pa.Array.from_buffers(kind, len(values), [None], children=[ends, values])
    words, numbers = _looked_up(values, source.dictionaries.get(source.at))
    index_type = kind.index_type
    if len(words) > np.iinfo(index_type.to_pandas_dtype()).max + 1:
        index_type = pa.int64()
    numbers = numbers.cast(index_type)
    return pa.DictionaryArray.from_arrays(numbers, words, ordered=kind.ordered, safe=False)


def _looked_up(values: pa.Array, known: pa.Array | None) -> tuple[pa.Array, pa.Array]:
    """The old dictionary with any new values at its end, and each value's number in it."""
    if known is not None and not _is_encoding(values.type) and not _is.is_null(values.type):
        with suppress(pa.ArrowNotImplementedError):
            found = values.dictionary_encode()
            words = pa.concat_arrays([known, found.dictionary]).unique()
            # Where the old values lead, so that no value is looked up twice.
            numbers = pa.concat_arrays([words, found.dictionary]).dictionary_encode("encode")
            return words, numbers.indices[len(words) :].take(found.indices)
    absent = ~columns.validity_of(values) if values.null_count else None
    return values, pa.array(np.arange(len(values)), mask=absent)


def _decimals(array: pa.Array, kind: pa.DataType) -> pa.Array:
    if _is.is_fixed_size_list(array.type) and array.type == pa.list_(
        pa.uint64(), kind.bit_width // 64
    ):
        data = columns.numbers_of(columns.items_of(array), arrow_types.WORD.dtype)
    elif _is.is_integer(array.type):
        counts = array.fill_null(0).to_numpy()
        if counts.max(initial=0) > np.iinfo(np.int64).max:
            return array
        counts = counts.astype(np.int64)
        data = np.repeat(counts[:, None] >> 63, max(kind.bit_width // 64, 1), axis=1)
        data[:, 0] = counts
        if kind.bit_width == 32:
            data = data.clip(-(2**31), 2**31 - 1).astype(np.int32)
    else:
        return array
    buffers = [columns.bitmap_of(array), pa.py_buffer(data.reshape(-1))]
    decimals = pa.Array.from_buffers(kind, len(array), buffers)
    try:
        decimals.validate(full=True)
    except pa.ArrowInvalid as error:
        raise DataError(f"a value has outgrown its column: {error}; use to_host()") from error
    return decimals


def _matches(kind: pa.StructType, names: Sequence[str]) -> list[int | None]:
    unused: dict[str, list[int]] = {}
    for number, field in enumerate(kind):
        unused.setdefault(field.name, []).append(number)
    found = [unused[name].pop(0) if unused.get(name) else None for name in names]
    spare = {field_name(name): left[0] for name, left in unused.items() if left and None in found}
    return [spare.pop(name, None) if n is None else n for name, n in zip(names, found, strict=True)]


def _structs(array: pa.Array, type_: model.Type, source: Source) -> pa.Array:
    kind, buffers = source.field.type, [columns.bitmap_of(array)]
    names = [field.name for field in array.type]
    children = [array.field(k) for k in range(len(names))]
    if _is.is_interval(kind) and tuple(names) == arrow_types.INTERVAL.names:
        rows = np.empty(len(array), arrow_types.INTERVAL)
        for name, child in zip(names, children, strict=True):
            rows[name] = child.fill_null(0).to_numpy()
        return pa.Array.from_buffers(
            kind, len(array), [*buffers, pa.py_buffer(rows.view(np.uint8))]
        )
    if not _is.is_struct(kind):
        return array
    if isinstance(type_, model.Entry) and kind.num_fields == len(names):
        names = [field.name for field in kind]
    fields, parts = list(array.type), walk.children(type_) or (type_,) * len(names)
    for at, number in enumerate(_matches(kind, names)):
        if number is not None:
            old = source.child(number)
            children[at] = restored(children[at], parts[at], old, array.null_count)
            fields[at] = _field(old, children[at], array.null_count)
    return pa.Array.from_buffers(pa.struct(fields), len(array), buffers, children=children)


def _unions(array: pa.Array, union: model.Union, source: Source, masked: int) -> pa.Array:
    kind = source.field.type
    numbers, members = columns.members_of(array)
    parts = (union,) * has_none_child(union, list(kind)) + union.members
    # A union that may be None has a member of the null type, where Arrow's has null members.
    if len(members) > len(parts):
        first = np.flatnonzero(numbers <= 1)
        rows = columns.offsets_of(numbers[first] == 1)[:-1]
        members[:2] = [members[1].take(pa.array(rows, mask=numbers[first] == 0))]
        numbers = np.maximum(numbers - 1, 0)
    fields, children, offsets = [], [], np.zeros(len(array), np.int32)
    for number, member in enumerate(members):
        chosen = numbers == number
        offsets[chosen] = np.arange(len(member))
        hidden = masked
        if kind.mode == "sparse":
            hidden += len(array) - len(member)
            member = member.take(pa.array(offsets, mask=~chosen))
        children.append(restored(member, parts[number], source.child(number), hidden))
        fields.append(_field(source.child(number), children[-1], hidden))
    codes = pa.py_buffer(np.array(kind.type_codes, np.int8)[numbers])
    buffers = [None, codes] if kind.mode == "sparse" else [None, codes, pa.py_buffer(offsets)]
    kind = pa.union(fields, kind.mode, kind.type_codes)
    return pa.Array.from_buffers(kind, len(array), buffers, children=children)


def _lists(array: pa.Array, type_: model.Type, source: Source) -> pa.Array:
    kind, old = source.field.type, source.child(0)
    buffers, size = [columns.bitmap_of(array)], getattr(kind, "list_size", None)
    if size is not None and _is.is_fixed_size_list(array.type) and array.type.list_size == size:
        offsets, items = None, columns.items_of(array)
    else:
        offsets, items = columns.split(
            array if columns.nulls_are_empty(array) else columns.compact(array)
        )
        if size is not None and np.isin(lengths := columns.lengths_of(array), (size, -1)).all():
            positions = (offsets[:-1, None] - offsets[0] + np.arange(size)).ravel()
            items = items.take(pa.array(positions, mask=np.repeat(lengths < 0, size)))
            offsets = None
    masked = array.null_count * (size or 0) if offsets is None else 0
    items = restored(items, next(iter(walk.children(type_)), type_), old, masked)
    field = _field(old, items, masked)
    if offsets is None:
        return pa.Array.from_buffers(pa.list_(field, size), len(array), buffers, children=[items])
    is_large = columns.offset_dtype(kind) == np.int64 or len(items) > columns.MOST_SMALL_OFFSETS
    if offsets[0]:
        offsets = offsets - offsets[0]
    offsets = offsets.astype(np.int64 if is_large else np.int32, copy=False)
    buffers.append(pa.py_buffer(offsets))
    make: Callable[[pa.Field], pa.DataType] = pa.large_list if is_large else pa.list_
    if columns.is_list_view(kind):
        make = pa.large_list_view if is_large else pa.list_view
        buffers.append(pa.py_buffer(np.diff(offsets)))
    if _is.is_map(kind) and not is_large and _are_entries(field, items):
        # A dict puts a new key wherever it has room.
        is_dict = isinstance(type_, model.Vector) and isinstance(type_.item, model.Entry)
        is_sorted = kind.keys_sorted and not is_dict
        if field.type != kind.field(0).type or is_sorted != kind.keys_sorted:
            kind = pa.map_(*field.type, keys_sorted=is_sorted)
    else:
        kind = make(field)
    return pa.Array.from_buffers(kind, len(array), buffers, children=[items])


def _are_entries(field: pa.Field, items: pa.Array) -> bool:
    is_pair = _is.is_struct(field.type) and field.type.num_fields == 2
    return bool(is_pair and not items.null_count and not field.type.field(0).nullable)
