"""Finds a unit's kernels, variables and probes in its debug information."""

import io
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from elftools.elf.elffile import ELFFile

from cunest.compile import elf
from cunest.schema import dies
from cunest.schema.dies import Die
from cunest.schema.dwarf import TypeReader
from cunest.schema.graph import Graph, Node

# Most of the host compiler's DWARF is in these, and reading it takes seconds.
_LIBRARIES = ("std", "__gnu_cxx")

_PROBE = re.compile(r"void cunest::reflect::probe<(\d+), (.*?) ?>\(void\*\)")


@dataclass
class DebugInfo:
    """Kernels and variables go by their demangled symbols, and types by their place in `graph`."""

    graph: Graph
    has_alignments: bool
    kernels: dict[str, list[tuple[str, int]]] = field(default_factory=dict)
    variables: dict[str, tuple[int, bool]] = field(default_factory=dict)
    """Each one's type, and whether it is const."""
    probes: dict[int, int] = field(default_factory=dict)


def read(image: bytes, kernels: Collection[str], variables: Collection[str]) -> DebugInfo:
    """Describe those of `kernels` and `variables` that the debug object `image` defines."""
    file: Any = ELFFile(io.BytesIO(image))
    is_cubin = file["e_machine"] == "EM_CUDA"
    types = TypeReader(elf.demangle, has_scopes=not is_cubin)
    found = DebugInfo(types.graph, has_alignments=not is_cubin)
    if not file.get_section_by_name(".debug_info"):
        return found
    defined = [s for s in elf.symbols(image) if s.section and (s.is_function or s.is_variable)]
    # g++ gives static functions and variables no linkage name.
    by_address = {symbol.value: symbol.name for symbol in defined}
    for unit in file.get_dwarf_info(relocate_dwarf_sections=False).iter_CUs():
        for die in _definitions(unit.get_top_DIE()):
            symbol = dies.linkage_name(die) or by_address.get(dies.address(die) or -1, "")
            name = elf.demangle(symbol)
            if dies.tag(die) == "variable":
                # A constant may have a value in place of an address.
                name = name or dies.qualified_name(die)
                if name in variables:
                    index = types.type_of(die)
                    const = dies.type_of(die)[1] or _is_const_array(types.graph, index)
                    found.variables[name] = (index, const)
            elif name in kernels:
                found.kernels[name] = [(dies.name(p), types.type_of(p)) for p in _parameters(die)]
            elif probe := _PROBE.fullmatch(name):
                found.probes[int(probe[1])] = _read_probe(die, probe[2], types)
    return found


def _definitions(scope: Die) -> Iterator[Die]:
    for die in dies.children(scope, "subprogram", "variable", "namespace"):
        if dies.tag(die) == "namespace":
            if dies.name(die) not in _LIBRARIES:
                yield from _definitions(die)
        elif "DW_AT_declaration" not in die.attributes:
            yield die


def _parameters(function: Die) -> Iterator[Die]:
    for die in dies.children(function, "formal_parameter", "GNU_formal_parameter_pack"):
        yield from [die] if dies.tag(die) == "formal_parameter" else _parameters(die)


def _is_const_array(graph: Graph, index: int) -> bool:
    node = graph[index]
    while node.kind == "array" and node.inner is not None and not node.const:
        node = graph[node.inner]
    return node.kind == "array" and node.const


def _read_probe(function: Die, name: str, types: TypeReader) -> int:
    """The subject of one instance of `probe` in `cunest/probe.cuh`, with its facts filled in."""
    variable = next(_locals(function))
    facts, _ = dies.type_of(dies.type_of(variable)[0])
    subject, *numbers = dies.children(facts, "member")
    index = types.type_of(dies.type_of(subject)[0])
    node = types.graph[index]
    node.probed = True
    if node.kind in ("struct", "enum") and node.name != "anonymous":
        node.qualified = node.qualified or name
    if numbers:
        node.align, trivial, sign = (dies.dimensions(dies.type_of(n)[0])[0] for n in numbers)
        node.trivial = trivial == 2
        if node.inner is not None and has_unknown_sign(node):
            _set_sign(node, types.graph[node.inner], signed=sign == 2)
    return index


def has_unknown_sign(node: Node) -> bool:
    """Whether this enum surely names its base. Any other is an `int` where that fits."""
    return node.kind == "enum" and (node.size != 4 or not node.values)


def _set_sign(enum: Node, base: Node, signed: bool) -> None:
    bits = 8 * enum.size
    lowest = -(1 << bits - 1) if signed else 0
    base.name = f"{'' if signed else 'u'}int{bits}"
    enum.values = {name: (v - lowest) % (1 << bits) + lowest for name, v in enum.values.items()}


def _locals(scope: Die) -> Iterator[Die]:
    for die in dies.children(scope, "variable", "lexical_block"):
        yield from [die] if dies.tag(die) == "variable" else _locals(die)
