"""A list in a nest as Arrow data."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from cunest.interop import arrow
from cunest.schema.model import Field, Map, Struct, Tuple, Union
from cunest.views.place import Place, visiting


def to_arrow(place: Place, columns: Sequence[str] | None) -> Any:
    nest, path = place.origin.nest, str(place)
    nest.check_open()
    type, source = arrow.chosen(place.type, columns, path), source_of(place)
    with visiting(place) as visit:
        return arrow.to_arrow(nest, type, visit.location.address, path, source, visit.value)


def source_for_copy(place: Place, fields: Sequence[Field] = ()) -> object:
    """The Arrow schema for a new nest with a copy of the place, or of that column of it."""
    nest = place.origin.nest
    if nest.source is None or not (place.parent or fields):
        return nest.source
    with suppress(ImportError):  # a pickle is loaded without pyarrow
        source = source_of(place, fields)
        return source and (source.listed() if fields else source.alone())
    return None


def source_of(place: Place, fields: Sequence[Field] = ()) -> Any:
    """The part of the nest's Arrow schema that the place came from, or its column at `fields`."""
    source = arrow.source_of(place.origin.nest)
    for each in place.chain()[1:]:
        around, key = each.parent.type if each.parent else None, each.key
        if source is None or isinstance(around, Tuple | Map):
            return None
        if isinstance(around, Struct) and isinstance(key, Field):
            source = source.column(key.key)
        elif isinstance(around, Union):
            source = source.member(around, key)
        elif key is not None:
            source = source.items()
    if fields:
        source = source and source.items()
    for field in fields:
        source = source and source.column(field.key)
    return source
