"""The symbols and relocations of a cubin or a shared object."""

import re
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cunest import _native

_FUNCTION, _OBJECTS = 2, (1, 13)  # 13 is a variable in a relocatable cubin
_GLOBAL = 1
_KERNEL_FLAG = 0x10
_SYMBOL_TABLE = 2
_RELOCATIONS = {4: "<Q4xI8x", 9: "<Q4xI"}  # offset and symbol, with and without an addend
_WRITABLE_FLAG = 1
_SIZED_ATTRIBUTE, _STACK_SIZE, _PARAMETER_ATTRIBUTES = 4, 0x12, (0x17, 0x45)
_UNKNOWN = 0xFFFFFFFF
_PRIVATE_SCOPE = re.compile(r"(\(anonymous namespace\)|\b_INTERNAL_\w+)::")


class Section(NamedTuple):
    name: str
    kind: int
    flags: int
    offset: int
    size: int
    link: int
    target: int


class Symbol(NamedTuple):
    name: str
    value: int
    size: int
    section: Section | None
    """None if the symbol is undefined here."""
    is_function: bool
    is_kernel: bool
    is_variable: bool
    is_strong: bool

    @property
    def is_mutable(self) -> bool:
        """Whether this is a variable that a kernel or the host may write."""
        if not self.is_variable or self.section is None:
            return False
        if self.section.name.startswith((".nv.shared", ".data.rel.ro")):
            return False
        return bool(self.section.flags & _WRITABLE_FLAG) or self.section.name == ".nv.constant3"


def symbols(image: bytes) -> list[Symbol]:
    """The symbol table, in its own order."""
    sections = _sections(image)
    table = next((section for section in sections if section.kind == _SYMBOL_TABLE), None)
    if table is None:
        return []
    names = sections[table.link].offset
    return [
        Symbol(
            name=_text(image, names + name),
            value=value,
            size=size,
            section=sections[index] if 0 < index < len(sections) else None,
            is_function=info & 15 == _FUNCTION,
            is_kernel=info & 15 == _FUNCTION and bool(other & _KERNEL_FLAG),
            is_variable=info & 15 in _OBJECTS,
            is_strong=info >> 4 == _GLOBAL,
        )
        for name, info, other, index, value, size in _rows(image, table, "<IBBHQQ")
    ]


def pointee(image: bytes, variable: str) -> str | None:
    """The symbol whose address is the initial value of `variable`."""
    table, sections = symbols(image), _sections(image)
    holder = next((symbol for symbol in table if symbol.name == variable), None)
    for section in sections:
        if holder and section.kind in _RELOCATIONS and sections[section.target] == holder.section:
            for offset, index in _rows(image, section, _RELOCATIONS[section.kind]):
                if offset == holder.value:
                    return table[int(index)].name
    return None


def parameter_offsets(image: bytes, kernel: str) -> list[int]:
    """Where a cubin's kernel expects each parameter. Empty for anything else.

    One that is aligned to more than 16 bytes is not where C's rules would put it.
    """
    parameters = _attributes(image, f".nv.info.{kernel}", _PARAMETER_ATTRIBUTES)
    return [
        offset for _, offset in sorted(struct.unpack_from("<4xHH", each) for each in parameters)
    ]


def has_unbounded_stack(image: bytes) -> bool:
    """Whether a kernel of a cubin recurses, so that its compiler could not tell what it needs."""
    table = symbols(image)
    for each in _attributes(image, ".nv.info", (_STACK_SIZE,)):
        index, stated = struct.unpack("<II", each)
        if stated == _UNKNOWN:
            return True
        # Under CUDA 13.0, such a kernel states its own frame alone. Its callees follow its code.
        if section := table[index].section:
            starts = [s.value for s in table if s.section is section and s.is_function and s.value]
            frames, own_end = _frames(image, section), min(starts, default=section.size) // 16
            if frames[own_end:].any() and stated <= frames[:own_end].max(initial=0):
                return True
    return False


def _frames(image: bytes, code: Section) -> NDArray[np.int32]:
    """How far each instruction lowers the stack pointer, R1, by adding a constant to it."""
    words = np.frombuffer(image, "<i4", code.size // 4, code.offset).reshape(-1, 4)
    adds = (words[:, 0] >> 16 == 0x0101) & (words[:, 0] & 0xE00 == 0x800)
    return np.where(adds & (words[:, 1] < 0), -words[:, 1], 0)


def _attributes(image: bytes, section: str, wanted: tuple[int, ...]) -> Iterator[bytes]:
    info = next((s for s in _sections(image) if s.name == section), None)
    at, end = (info.offset, info.offset + info.size) if info else (0, 0)
    while at < end:
        form, attribute, size = struct.unpack_from("<BBH", image, at)
        start, at = at + 4, at + 4 + (size if form == _SIZED_ATTRIBUTE else 0)
        if attribute in wanted:
            yield image[start:at]


def demangle(symbol: str) -> str:
    """The C++ declaration that `symbol` stands for. It is the same in every build of a source."""
    if private := re.match(r"__nv_static_(\d+)_", symbol):
        symbol = symbol[private.end() + int(private[1]) + 1 :]
    return _PRIVATE_SCOPE.sub("", _native.demangle(symbol)) if symbol.startswith("_Z") else symbol


def _sections(image: bytes) -> list[Section]:
    (start,) = struct.unpack_from("<Q", image, 40)
    stride, count, names_index = struct.unpack_from("<HHH", image, 58)
    rows = [struct.unpack_from("<IIQ8xQQII", image, start + i * stride) for i in range(count)]
    names = rows[names_index][3]
    return [Section(_text(image, names + name), *rest) for name, *rest in rows]


def _rows(image: bytes, section: Section, layout: str) -> Iterator[tuple[Any, ...]]:
    return struct.iter_unpack(layout, image[section.offset : section.offset + section.size])


def _text(image: bytes, at: int) -> str:
    return image[at : image.index(0, at)].decode(errors="replace")
