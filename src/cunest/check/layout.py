"""What the runtime must know of an executable's symbols, and their names for the report."""

from __future__ import annotations

import re

from cunest.compile import elf
from cunest.compile.cpu.rewrite import SHARED_PREFIX
from cunest.compile.cpu.variables import variables_of

_THRUST_FUNCTION = re.compile(r"_ZZ?NK?[RO]?6thrust")
# Given plain pointers and no policy, an algorithm runs on the host.
_HOST_ALGORITHM = re.compile(
    r"(?!.*(?:device|pointer|iterator(?!_traits)))_ZN6thrust(?:\d+THRUST_\w+?_NS)?\d+[a-z_]+IP"
)
_THREAD_LOCAL_FLAG = 0x400


class Layout:
    def __init__(self, image: bytes) -> None:
        self._symbols = elf.symbols(image)
        self._variables = variables_of(self._symbols)

    def table(self) -> str:
        """Lines of a word, an offset and a size, for emulator/runtime/image.cpp."""
        rows = {(found.space, found.address, found.size) for found in self._variables}
        every = sorted(self._other_rows() | rows)
        return "".join(f"{word} {start} {size}\n" for word, start, size in every)

    def _other_rows(self) -> set[tuple[str, int, int]]:
        values = {symbol.name: symbol.value for symbol in self._symbols}
        rows = {("thread", values.get("threadIdx", 0), 0)}
        for name in ("cunest_pages_data", "cunest_pages_bss"):
            rows.add(("pages", values[name], values[f"{name}_end"] - values[name]))
        of_device = {found.address for found in self._variables if found.space != "shared"}
        for symbol in self._symbols:
            if symbol.section is None or not symbol.size:
                continue
            extent = symbol.value, symbol.size
            if symbol.is_function and _THRUST_FUNCTION.match(symbol.name):
                rows.add(("thrust", *extent))
                if _HOST_ALGORITHM.match(symbol.name):
                    rows.add(("thrust-on-host", *extent))
            elif symbol.name.startswith("_ZTV") and "@" not in symbol.name:
                rows.add(("table", *extent))
            elif symbol.is_variable and symbol.value not in of_device:
                rows.add(("host", *extent))
                # A function's statics, and their guards, are on the side that runs the function.
                if symbol.name.startswith(("_ZZ", "_ZGVZ")) and not symbol.name.startswith(
                    "_ZZ4main"
                ):
                    rows.add(("either", *extent))
        return rows

    def variable_name(self, offset: int, shared: bool) -> str | None:
        for symbol in self._symbols:
            if symbol.value != offset or symbol.section is None or not symbol.size:
                continue
            thread_local = bool(symbol.section.flags & _THREAD_LOCAL_FLAG)
            if thread_local == shared and not symbol.name.startswith("cunest."):
                return elf.demangle(symbol.name).rpartition("::")[2].removeprefix(SHARED_PREFIX)
        return None
