"""Reads single DWARF entries, and hides where NVIDIA's compilers and g++ write them differently."""

from collections.abc import Iterator
from typing import Any, TypeAlias

Die: TypeAlias = Any
"""An entry of pyelftools, which has no type annotations."""

_TRANSPARENT = {"typedef", "const_type", "volatile_type", "restrict_type", "atomic_type"}
_SCOPES = {"namespace", "structure_type", "class_type", "union_type"}


def tag(die: Die) -> str:
    return str(die.tag).removeprefix("DW_TAG_")


def children(die: Die, *tags: str) -> Iterator[Die]:
    return (child for child in die.iter_children() if tag(child) in tags)


def declaration(die: Die) -> Die:
    """The entry that first declared what `die` defines."""
    while origin := _origin(die):
        die = origin
    return die


def value(die: Die, attribute: str, default: Any = None) -> Any:
    """An attribute of `die`, or of its declaration."""
    holder = _holder(die, attribute)
    return holder.attributes[f"DW_AT_{attribute}"].value if holder else default


def name(die: Die, attribute: str = "name") -> str:
    return bytes(value(die, attribute, b"")).decode(errors="replace")


def linkage_name(die: Die) -> str:
    return name(die, "linkage_name") or name(die, "MIPS_linkage_name")


def qualified_name(die: Die) -> str:
    """The name of `die` with those of the scopes around it. A cubin has no scopes."""
    parts = [name(die)]
    scope = declaration(die).get_parent()
    while scope is not None and tag(scope) in _SCOPES:
        parts.append(name(scope))
        scope = scope.get_parent()
    return "::".join(part for part in reversed(parts) if part)


def type_of(die: Die) -> tuple[Die | None, bool]:
    """The type under any typedefs and qualifiers (None for void), and whether it is const."""
    const = False
    while holder := _holder(die, "type"):
        die = holder.get_DIE_from_attribute("DW_AT_type")
        if tag(die) not in _TRANSPARENT:
            return die, const
        const |= tag(die) == "const_type"
    return None, const


def address(die: Die) -> int | None:
    """Where a function or variable lies in a linked file."""
    place = value(die, "low_pc", value(die, "location"))
    if isinstance(place, list):
        return int.from_bytes(bytes(place[1:]), "little") if len(place) == 9 else None
    return place if isinstance(place, int) else None


def member_offset(die: Die) -> int:
    place = value(die, "data_member_location", 0)
    if isinstance(place, int):
        return place
    # DWARF 2 has an expression instead: add this LEB128 number.
    return sum((byte & 0x7F) << 7 * i for i, byte in enumerate(place[1:]))


def first_bit(die: Die) -> int:
    """Where a bit-field starts in its struct. Before DWARF 5, bits count from a word's top."""
    if (bit := value(die, "data_bit_offset")) is not None:
        return int(bit)
    end = (member_offset(die) + value(die, "byte_size", 0)) * 8 - value(die, "bit_offset", 0)
    return max(0, int(end - value(die, "bit_size")))


def dimensions(die: Die) -> list[int]:
    """An array's lengths. One that is not given is 0."""
    lengths = [
        value(child, "count", value(child, "upper_bound", -1) + 1)
        for child in children(die, "subrange_type")
    ]
    return [length if 0 < length < 1 << 63 else 0 for length in lengths] or [0]


def _origin(die: Die) -> Die | None:
    for link in ("DW_AT_specification", "DW_AT_abstract_origin"):
        if link in die.attributes:
            return die.get_DIE_from_attribute(link)
    return None


def _holder(die: Die | None, attribute: str) -> Die | None:
    while die is not None and f"DW_AT_{attribute}" not in die.attributes:
        die = _origin(die)
    return die
