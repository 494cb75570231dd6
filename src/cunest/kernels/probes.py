"""Asks the compiler about types that its debug information leaves out or describes in part.

A cubin omits any struct that the code only points to, and no compiler's DWARF says enough about a
struct that is passed by value. Each such type is named by a C++ expression that follows the path
from a kernel or variable to it, and the unit is compiled again with a probe for each expression.
"""

import dataclasses
from collections.abc import Collection, Iterator, Mapping, Sequence

from cunest.compile.recipe import Compiler, Recipe
from cunest.errors import CompileError
from cunest.kernels import debug_info, symbols
from cunest.kernels.debug_info import DebugInfo, has_unknown_sign
from cunest.schema.graph import Graph, Node, bare
from cunest.schema.model import Enum, Struct
from cunest.schema.reflected import generated_from

_NAMESPACE = "::cunest::reflect"


@dataclasses.dataclass
class Prober:
    """Describes the units of `recipe` completely."""

    compiler: Compiler
    recipe: Recipe
    generated: Mapping[str, Struct | Enum]
    kernels: Collection[str] = ()
    variables: Collection[str] = ()
    _compiles: bool = False

    def describe(self, first_objects: list[bytes]) -> list[DebugInfo]:
        """`first_objects` are the recipe's own debug objects, with no probes."""
        return [self._complete(i, self._read(image), []) for i, image in enumerate(first_objects)]

    def describe_type(self, name: str) -> DebugInfo | None:
        """The type called `name`, as probe 0, from the first unit that defines it."""
        for index in range(len(self.recipe.units)):
            found = self._attempt(index, [name])
            if found and 0 in found.probes and found.graph[found.probes[0]].kind != "incomplete":
                return self._complete(index, found, [name])
        return None

    def _complete(self, index: int, found: DebugInfo, asked: list[str]) -> DebugInfo:
        tried = set(asked)
        while new := [each for _, each in self._gaps(found, asked) if each not in tried]:
            tried.update(new)
            batches = [new]
            for batch in batches:
                if better := self._attempt(index, asked + batch):
                    found, asked = better, asked + batch
                elif half := len(batch) // 2:
                    # One bad expression fails the whole compilation.
                    batches += [batch[:half], batch[half:]]
        # A cubin may describe a struct twice, as a member and as the subject of its probe.
        for gap, expression in list(self._gaps(found, asked)):
            subject = found.probes.get(asked.index(expression)) if expression in asked else None
            if subject is not None and found.graph[subject].kind == found.graph[gap].kind:
                found.graph[gap] = found.graph[subject]
        return found

    def _attempt(self, unit: int, expressions: Sequence[str]) -> DebugInfo | None:
        lines = ['\n\n#line 1 "<probes>"']
        lines += [
            f"template __device__ void cunest::reflect::probe<{number}, {expression}>(void*);"
            for number, expression in enumerate(expressions)
        ]
        units, index = list(self.recipe.units), unit
        units[index] = dataclasses.replace(units[index], text=units[index].text + "\n".join(lines))
        # An instance may belong to any unit, so only without them can one be compiled alone.
        if not self.recipe.instances:
            units, index = [units[index]], 0
        preamble = f"#include <cunest/probe.cuh>\n{self.recipe.preamble}"
        try:
            objects = self.compiler.debug_objects(
                dataclasses.replace(self.recipe, units=tuple(units), preamble=preamble)
            )
        except CompileError:
            if not expressions:
                raise
            # A refusal is cached, so be sure that it is the probes' fault and not the machine's.
            if not self._compiles:
                self._compiles = self._attempt(unit, []) is not None
            return None
        return self._read(objects[index])

    def _read(self, image: bytes) -> DebugInfo:
        return debug_info.read(image, self.kernels, self.variables)

    def _gaps(self, found: DebugInfo, asked: list[str]) -> Iterator[tuple[int, str]]:
        """Each type that needs a probe, with an expression for it."""
        graph = found.graph
        queue = [(index, asked[number], False) for number, index in found.probes.items()]
        targets = {bare(graph, index) for each in found.kernels.values() for _, index in each}
        for declaration, parameters in found.kernels.items():
            name, listed = symbols.split(declaration)
            function = f"void{listed}" if listed else f"decltype({name})"
            for position, (_, index) in enumerate(parameters):
                expression = f"{_NAMESPACE}::Parameter<{function}, {position}>::type"
                queue.append((bare(graph, index), expression, index == bare(graph, index)))
        for name, (index, _) in found.variables.items():
            queue.append((bare(graph, index), f"{_NAMESPACE}::bare<decltype({name})>", False))
        queue.sort(key=lambda entry: not entry[2])
        seen = set()
        for index, expression, by_value in queue:
            if index in seen or generated_from(graph[index], self.generated):
                continue
            seen.add(index)
            if _needs_probe(graph, index, by_value, index in targets, found.has_alignments):
                yield index, expression
            queue += [(inner, path, False) for inner, path in _inner(graph, index, expression)]


def _needs_probe(graph: Graph, index: int, by_value: bool, is_target: bool, exact: bool) -> bool:
    node = graph[index]
    if node.probed:
        return False
    if node.kind in ("tuple", "variant"):
        return by_value
    if node.kind != "struct":
        return node.kind == "incomplete" or has_unknown_sign(node)
    # Blocks are 16-byte aligned anyway, so a guess matters only if it may be short of 32, or if
    # another library's array can stand in for the struct, as one of floats does for `float4`.
    takes_arrays = is_target and len(_scalars_in(graph, index)) == 1
    may_be_overaligned = node.size % (2 * node.align if takes_arrays else 32) == 0 and not exact
    return by_value or may_be_overaligned or _shares_its_name(graph, node)


def _scalars_in(graph: Graph, index: int) -> set[str]:
    """The names of the types that a value is made of, apart from its structs and arrays."""
    names, waiting, seen = set(), [index], {index}
    for node in map(graph.__getitem__, waiting):
        parts = [member.type for member in node.members]
        if node.kind == "array" and node.inner is not None:
            parts = [node.inner]
        elif node.kind not in ("struct", "tuple"):
            names |= {node.name} if node.kind == "scalar" else {node.kind, "not a number"}
        waiting += set(parts) - seen
        seen.update(parts)
    return names


def _shares_its_name(graph: Graph, node: Node) -> bool:
    """Whether only its namespace, which a probe tells, would say which counts are this struct's."""
    if node.qualified or node.name == "anonymous":
        return False
    return any(other is not node and other.name == node.name for other in graph)


def _inner(graph: Graph, index: int, expression: str) -> Iterator[tuple[int, str]]:
    node = graph[index]
    if node.kind in ("vector", "bag", "Row", "span") and node.inner is not None:
        yield bare(graph, node.inner), f"{_NAMESPACE}::Item<{expression}>::type"
    if node.kind in ("map", "set") and node.inner is not None:
        yield node.inner, f"{expression}::entry_type"
    if node.kind == "rows" and node.inner is not None:
        yield node.inner, f"{expression}::row"
    for number, member in enumerate(node.members):
        if graph[member.type].name == "monostate":
            continue
        if node.kind == "variant":
            yield bare(graph, member.type), f"{_NAMESPACE}::Member<{expression}, {number}>::type"
        else:
            field = f"decltype({expression}::{member.name})"
            yield bare(graph, member.type), f"{_NAMESPACE}::bare<{field}>"
