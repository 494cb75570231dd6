"""A module's code together with what is in it. From the cache, this runs no compiler."""

import dataclasses
import functools
import re
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from cunest.compile import cache, elf
from cunest.compile.also import also_build
from cunest.compile.recipe import Compiler, Recipe
from cunest.kernels.diagnosis import explained
from cunest.schema import graph as graphs
from cunest.schema.graph import Graph
from cunest.schema.model import Enum, Struct

# Variables that are cunest's, the library's or the compiler's own.
_INTERNAL = re.compile(r"cunest(::|_)|std::|__|[$.]|(vtable|typeinfo|VTT|construction|guard) ")


class KernelEntry(NamedTuple):
    declaration: str
    symbol: str
    unit: int
    parameters: list[tuple[str, int]]


class VariableEntry(NamedTuple):
    declaration: str
    symbol: str
    unit: int
    type: int
    const: bool


class Description:
    """Entries give types as indices into the graph of their unit."""

    def __init__(
        self, compiler: Compiler, recipe: Recipe, generated: Mapping[str, Struct | Enum]
    ) -> None:
        self._compiler = compiler
        self._generated = generated
        with explained(recipe.preamble, generated), ThreadPoolExecutor(1) as pool:
            # The debug build runs beside the real one.
            debug: list[Future[list[bytes]]] = []
            self.build = cache.find_or_build(
                compiler, recipe, lambda: debug.append(pool.submit(compiler.debug_objects, recipe))
            )
            also_build(compiler, recipe)
            if chosen := self.build.binary.compiler:
                recipe, debug = dataclasses.replace(recipe, compiler=chosen), []
            self._recipe = recipe
            facts = self.build.derive(
                ("contents", _reader_version()),
                lambda: self._contents(
                    debug[0].result() if debug else compiler.debug_objects(recipe)
                ),
            )
        self.graphs: list[Graph] = [graphs.from_json(rows) for rows in facts["graphs"]]
        self.kernels = [KernelEntry(*row) for row in facts["kernels"]]
        self.variables = [VariableEntry(*row) for row in facts["variables"]]
        self.state: list[tuple[str, str]] = facts["state"]
        """The name and symbol of each of the user's variables that can change."""

    def kernel(self, declaration: str) -> KernelEntry:
        return next(entry for entry in self.kernels if entry.declaration == declaration)

    def variable(self, declaration: str) -> VariableEntry:
        return next(entry for entry in self.variables if entry.declaration == declaration)

    def offsets(self, declaration: str) -> list[int]:
        """Where the kernel's parameters lie, if the binary says."""
        return elf.parameter_offsets(self.build.binary.image, self.kernel(declaration).symbol)

    def find_type(self, name: str) -> tuple[Graph, int] | None:
        """The type that the C++ name `name` stands for, even if no code uses it."""
        found = self.build.derive(("type", name, _reader_version()), lambda: self._probe(name))
        return (graphs.from_json(found[0]), found[1]) if found else None

    def _contents(self, debug_objects: list[bytes]) -> dict[str, Any]:
        # Imported here, since pyelftools alone takes longer than loading a cached module may.
        from cunest.kernels.probes import Prober

        binary = self.build.binary
        kernels = [(elf.demangle(symbol), symbol) for symbol in binary.kernels]
        named = [(elf.demangle(s.name), s) for s in elf.symbols(binary.image) if s.is_variable]
        variables = [(name, s) for name, s in named if s.section and not _INTERNAL.match(name)]
        prober = Prober(
            self._compiler, self._recipe, self._generated, dict(kernels), dict(variables)
        )
        units = prober.describe(debug_objects)

        # Inline functions and variables may be in several units, with the same types in each.
        numbered = list(enumerate(units))
        signatures = {name: (i, p) for i, unit in numbered for name, p in unit.kernels.items()}
        types = {name: (i, *t) for i, unit in numbered for name, t in unit.variables.items()}
        return {
            "graphs": [graphs.to_json(unit.graph) for unit in units],
            "kernels": [(n, symbol, *signatures[n]) for n, symbol in kernels if n in signatures],
            "variables": [(n, symbol.name, *types[n]) for n, symbol in variables if n in types],
            "state": [(name, symbol.name) for name, symbol in variables if symbol.is_mutable],
        }

    def _probe(self, name: str) -> tuple[list[dict[str, Any]], int] | None:
        from cunest.kernels.probes import Prober

        recipe = dataclasses.replace(self._recipe, instances=())
        found = Prober(self._compiler, recipe, self._generated).describe_type(name)
        return (graphs.to_json(found.graph), found.probes[0]) if found else None


@functools.cache
def _reader_version() -> str:
    """A cached description is only as good as the code that read it."""
    here = Path(__file__).parent
    names = ["debug_info", "description", "probes"]
    names += ["../schema/dies", "../schema/dwarf", "../schema/graph"]
    return cache.digest_of_files(here / f"{name}.py" for name in names)
