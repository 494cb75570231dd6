"""Lookups and changes in a map or a set. A change that fails leaves it as it was."""

from contextlib import suppress
from typing import Any

from cunest._native import MapEdit, Writer
from cunest.errors import DataError, Error
from cunest.schema.model import Map
from cunest.transfer import paths
from cunest.transfer.download import unpack
from cunest.transfer.maps import keys_of
from cunest.transfer.plan import plan_of
from cunest.transfer.upload import Adapt, pack_key
from cunest.views.edit import Edit, assign, writer_for
from cunest.views.place import Key, Place, Visit, visiting

_MOST_SEARCHED = 256


def key_for(place: Place, value: object) -> Key:
    try:
        return Key(pack_key(value, _type(place).key), value)
    except DataError as error:
        raise DataError(f"{place}{paths.spell([[value, True]])}: {error}") from None


def find(place: Place, value: object) -> Key | None:
    """The key, if the map has it. A value that cannot be one of its keys is simply not there."""
    try:
        key = key_for(place, value)
    except DataError:
        return None
    with visiting(place) as visit:
        table = visit.table()
        if table.has_index or table.size <= _MOST_SEARCHED:
            return key if table.find(key.data) else None
    # Without memory for an index, or inside another change, the search only takes longer.
    with suppress(Error), visiting(place) as visit, writer_for(place) as writer:
        if visit.table().size:
            (edit := _MapEdit(visit, writer, None)).entries.index()
            edit.apply()
    with visiting(place) as visit:
        return key if visit.table().find(key.data) else None


def keys(visit: Visit) -> list[Any]:
    place = visit.place
    return list(unpack(visit.reader, keys_of(_type(place)), visit.location.address, place))


def put(place: Place, key: object, value: object, adapt: Adapt, replaces: bool = False) -> None:
    """A set ignores `value`."""
    type, wanted = _type(place), key_for(place, key)
    with place.origin.nest.settled():
        if find(place, key):
            return assign(place.entry(wanted), value, adapt) if replaces else None
        with visiting(place) as visit, writer_for(place) as writer:
            edit, entry = _MapEdit(visit, writer, adapt), type.item
            address = edit.entries.insert(wanted.data)
            upload, data = edit.upload(paths.spell([[key, False]])), b""
            for field, part in zip(entry.fields, (key, value), strict=False):
                held = upload.inline(part, field.type, address + field.offset, None, b"")
                data = data.ljust(field.offset, b"\0") + held
            edit.apply(address, data.ljust(entry.size, b"\0"))


def erase(place: Place, key: object) -> bool:
    """Whether the key was there. Its entry frees its containers."""
    with place.origin.nest.settled():
        if found := find(place, key):
            with visiting(place) as visit, writer_for(place) as writer:
                (edit := _MapEdit(visit, writer, None)).entries.erase(found.data)
                edit.apply()
    return found is not None


def _type(place: Place) -> Map:
    assert isinstance(place.type, Map)
    return place.type


class _MapEdit(Edit):
    def __init__(self, visit: Visit, writer: Writer, adapt: Adapt | None) -> None:
        super().__init__(visit, writer, adapt)
        plan = plan_of(visit.place.type)
        self.entries = MapEdit(visit.reader, writer, plan, visit.location.address)

    def apply(self, address: int = 0, entry: bytes = b"") -> None:
        self.prepare(frees=True)
        self.entries.apply(self.writer, address, entry, self.may_dangle)
