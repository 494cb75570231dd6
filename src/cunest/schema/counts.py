"""Reads `counts=`, which says how long the arrays behind a C struct's pointers are."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import EllipsisType
from typing import TypeAlias

from cunest.errors import SchemaError
from cunest.schema.graph import Graph, Member, Name, Node
from cunest.schema.identifiers import python_name
from cunest.schema.model import Count, Extent

Level: TypeAlias = str | int | EllipsisType | None
CountSpec: TypeAlias = Level | tuple[Level, ...] | list[Level]

MAX_TERMS = 64

_NAME = re.compile(r"\b[A-Za-z_]\w*")

_Polynomial: TypeAlias = dict[tuple[str, ...], int]


@dataclass(frozen=True)
class Rule:
    """The counts of one pointer field, outermost first. None leaves a level as it would be."""

    struct: str
    scope: str | None
    field: str
    levels: tuple[Extent | None, ...]
    siblings: frozenset[str]
    """All the struct's members, which tell it from a namesake where scopes are unknown."""

    def is_for(self, name: Name, members: Sequence[Member]) -> bool:
        """A template's rule holds for all its instances."""
        return (
            self.struct in (name.own, name.own.partition("<")[0])
            and (None in (self.scope, name.scope) or self.scope == name.scope)
            and self.siblings <= {each.name for each in members}
        )

    def levels_with(self, fields: Mapping[str, str]) -> tuple[Extent | None, ...] | None:
        """The counts over `fields`, which has the integers by their names in the rule's struct.

        A derived class may hide one, and a template's instance may have another type for it.
        """
        try:
            return tuple(
                Count(level.text, tuple((f, tuple(fields[n] for n in of)) for f, of in level.terms))
                if isinstance(level, Count)
                else level
                for level in self.levels
            )
        except KeyError:
            return None


def is_integer(node: Node) -> bool:
    return node.kind == "scalar" and not node.name.startswith(("float", "complex"))


def split_key(key: object) -> tuple[str, str]:
    struct, _, field = str(key).rpartition(".")
    if not (isinstance(key, str) and struct and field):
        raise SchemaError(f"counts: expected a key such as 'Matrix.data', got {key!r}")
    return struct.strip(), field.strip()


def make_rule(key: str, spec: CountSpec, graph: Graph, node: Node) -> Rule:
    """The rule for `counts[key] = spec`, checked against the struct `node`."""
    struct, field = split_key(key)
    members = {name: m for m in node.members for name in (m.name, python_name(m.name))}
    where = f"counts[{key!r}]"
    if field not in members:
        names = ", ".join(member.name for member in node.members)
        raise SchemaError(f"{where}: {node.name} has no field {field!r}; it has {names}")
    specs = tuple(spec) if isinstance(spec, tuple | list) else (spec,)
    depth = sum(1 for _ in _pointer_levels(graph, members[field].type))
    if not 0 < len(specs) <= depth:
        raise SchemaError(
            f"{where}: {field} has {depth} level(s) of pointer, and got {len(specs)} count(s)"
            if depth
            else f"{where}: {field} is not a pointer"
        )
    integers = {
        name: python_name(member.name)
        for name, member in members.items()
        if is_integer(graph[member.type])
    }
    levels = tuple(_extent(each, integers, where) for each in specs)
    name = node.name if "<" in struct else node.name.partition("<")[0]
    scope = Name(node.name, node.qualified).scope
    return Rule(name, scope, members[field].name, levels, frozenset(m.name for m in node.members))


def _pointer_levels(graph: Graph, index: int) -> Iterator[Node]:
    node = graph[index]
    while node.kind in ("pointer", "array") and node.inner is not None:
        if node.kind == "pointer":
            yield node
        node = graph[node.inner]


def _extent(spec: Level, integers: dict[str, str], where: str) -> Extent | None:
    if spec is None:
        return None
    if spec is Ellipsis or spec == "...":
        return "block"
    text = str(spec).strip()
    try:
        # A field may be named like a Python keyword, so every name gets a prefix.
        terms = _polynomial(ast.parse(_NAME.sub(r"_\g<0>", text), mode="eval").body, integers)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise SchemaError(
            f"{where}: {spec!r} is not a count; use +, - and * over integers and sibling fields"
        ) from None
    except KeyError as error:
        raise SchemaError(
            f"{where}: {error} is not an integer field of the same struct; "
            f"it has {', '.join(dict.fromkeys(integers.values())) or 'none'}"
        ) from None
    return Count(text, tuple((factor, names) for names, factor in terms.items() if factor))


def _polynomial(node: ast.expr, integers: dict[str, str]) -> _Polynomial:
    total: _Polynomial = defaultdict(int)
    match node:
        case ast.Constant(int(value)):
            total[()] = value
        case ast.Name(name):
            total[(integers[name[1:]],)] = 1
        case ast.UnaryOp(ast.USub(), operand):
            total |= {names: -factor for names, factor in _polynomial(operand, integers).items()}
        case ast.BinOp(left, ast.Add() | ast.Sub() as op, right):
            total |= _polynomial(left, integers)
            for names, factor in _polynomial(right, integers).items():
                total[names] += factor if isinstance(op, ast.Add) else -factor
        case ast.BinOp(left, ast.Mult(), right):
            others = _polynomial(right, integers)
            for names, factor in _polynomial(left, integers).items():
                for more, other in others.items():
                    total[tuple(sorted(names + more))] += factor * other
        case _:
            raise ValueError
    if len(total) > MAX_TERMS or any(abs(factor) >= 1 << 63 for factor in total.values()):
        raise ValueError
    return total
