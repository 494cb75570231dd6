"""A list in a nest as Arrow data."""

from collections.abc import Sequence
from typing import Any

from cunest.interop import arrow
from cunest.schema.model import Field, Struct, Tuple, Union
from cunest.views.place import Place, visiting


def to_arrow(place: Place, columns: Sequence[str] | None) -> Any:
    nest, path = place.origin.nest, str(place)
    nest.check_open()
    type, source = arrow.chosen(place.type, columns, path), _source_of(place)
    with visiting(place) as visit:
        return arrow.to_arrow(nest, type, visit.location.address, path, source, visit.value)


def _source_of(place: Place) -> Any:
    """The part of the nest's Arrow schema that the place came from, if any."""
    source = arrow.source_of(place.origin.nest)
    for each in place.chain()[1:]:
        around, key = each.parent.type if each.parent else None, each.key
        if source is None or isinstance(around, Tuple):
            return None
        if isinstance(around, Struct) and isinstance(key, Field):
            source = source.column(key.key)
        elif isinstance(around, Union):
            source = source.member(key) if len(around.members) > 1 else source
        elif key is not None:
            source = source.items()
    return source
