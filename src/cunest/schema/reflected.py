"""Turns a compiler's graph into the type model."""

from collections.abc import Mapping, Sequence

import numpy as np

from cunest.schema import model
from cunest.schema.classes import make_class
from cunest.schema.counts import Rule, is_integer
from cunest.schema.enums import make_enum
from cunest.schema.graph import Graph, Name, Node
from cunest.schema.identifiers import python_name
from cunest.schema.model import Enum, Extent, Field, Opaque, Scalar, Struct, Type
from cunest.schema.unions import tuple_of


def generated_from(node: Node, generated: Mapping[str, Struct | Enum]) -> Struct | Enum | None:
    """The entry of `types=` that `node` is the C++ definition of, if any."""
    type = generated.get(node.name)
    if type is None or node.qualified not in (None, node.name):
        return None
    if node.kind == "struct" and isinstance(type, Struct):
        same = [member.name for member in node.members] == [field.name for field in type.fields]
        return type if same and node.size == type.size else None
    return type if node.kind in ("enum", "incomplete") else None


class Translator:
    """Translates the nodes of one graph when they are asked for. It is not thread-safe."""

    def __init__(
        self, graph: Graph, generated: Mapping[str, Struct | Enum], rules: Sequence[Rule]
    ) -> None:
        self.graph = graph
        self._generated = generated
        self._rules = rules
        self._structs: dict[int, Struct] = {}
        self._unfilled: list[tuple[Struct, Node]] = []

    def type_at(self, index: int) -> Type:
        type = self._type(index)
        for struct, node in self._unfilled:
            struct.fields = self._fields(node)
        made, self._unfilled = self._unfilled, []
        for struct, _ in made:
            make_class(struct)
        return type

    def _type(self, index: int, counts: tuple[Extent | None, ...] = ()) -> Type:
        node = self.graph[index]
        if own := generated_from(node, self._generated):
            return own
        match node.kind:
            case "scalar":
                return Scalar(np.dtype("int8" if node.name == "char" else node.name))
            case "struct":
                return self._struct(index)
            case "string":
                return model.String()
            case "tuple":
                return tuple_of([self._type(member.type) for member in node.members])
            case "variant":
                nullable = self.graph[node.members[0].type].name == "monostate"
                nullable &= len(node.members) > 1
                members = tuple(self._type(member.type) for member in node.members[nullable:])
                return model.Union(members, nullable)
            case "opaque":
                return Opaque(node.name, node.size, node.align, node.reason)
            case "incomplete":
                return Opaque(node.name, 0, 1, "the source declares it and does not define it")
            case "reference":
                return Opaque("reference", node.size, node.align, "a reference cannot be rebound")
            case "map" | "set":
                return self._map(node)
        assert node.inner is not None
        inner = self._type(node.inner, counts[1:] if node.kind == "pointer" else counts)
        match node.kind:
            case "pointer":
                chosen = counts[0] if counts else None
                return model.Pointer(inner, chosen or _usual_extent(self.graph[node.inner]))
            case "array":
                return model.FixedArray(inner, node.length)
            case "vector":
                return model.Vector(inner, as_array=isinstance(inner, Scalar))
            case "bag":
                return model.Bag(inner)
            case "rows" if isinstance(inner, model.Row):
                return model.Rows(inner)
            case "Row":
                return model.Row(inner)
            case "span":
                return model.Span(inner, node.length)
            case "ndarray" if isinstance(inner, Scalar):
                return model.NdArray(inner, node.length)
            case "enum" if isinstance(inner, Scalar):
                # An enum with no enumerators, such as std::byte, is only a name for its base.
                if not node.values:
                    return inner
                return Enum(node.name, make_enum(node.name, node.values), inner)
        return Opaque(node.name, node.size, node.align, "its items are not plain numbers")

    def _map(self, node: Node) -> Type:
        assert node.inner is not None
        match [self._type(member.type) for member in self.graph[node.inner].members]:
            case [key, value]:
                return model.Map(key, value)
            case [key]:
                return model.Map(key, None, set)
        return Opaque(node.name, node.size, node.align, "the compiler did not describe its entries")

    def _struct(self, index: int) -> Struct:
        if index not in self._structs:
            node = self.graph[index]
            struct = Struct(node.name, object, (), node.size, node.align, reflected=True)
            self._structs[index] = struct
            self._unfilled.append((struct, node))
        return self._structs[index]

    def _fields(self, node: Node) -> tuple[Field, ...]:
        # From the last, so that a member keeps its name and the one that it hides is renamed.
        taken: dict[str, None] = {}
        for member in reversed(node.members):
            name = python_name(member.name)
            while name in taken:
                name += "_"
            taken[name] = None
        names = list(reversed(taken))
        return tuple(
            Field(names[at], self._type(member.type, self._counts(node, names, at)), member.offset)
            for at, member in enumerate(node.members)
        )

    def _counts(self, node: Node, names: list[str], at: int) -> tuple[Extent | None, ...]:
        """The counts of a member: by a rule for the struct, or else for its nearest base."""
        member = node.members[at]
        rules = [rule for rule in self._rules if rule.field == member.name]
        owners = (Name(node.name, node.qualified), *member.bases) if rules else ()
        for depth, owner in enumerate(owners):
            path = member.bases[:depth]
            part = {i: each for i, each in enumerate(node.members) if each.bases[:depth] == path}
            if any(i > at and each.name == member.name for i, each in part.items()):
                continue
            integers = {
                python_name(each.name): names[i]
                for i, each in part.items()
                if is_integer(self.graph[each.type])
            }
            for rule in rules:
                if rule.is_for(owner, list(part.values())) and (
                    found := rule.levels_with(integers)
                ):
                    return found
        return ()


def _usual_extent(target: Node) -> Extent:
    if target.kind == "scalar" and target.name == "char":
        return "c-string"
    return "block" if target.kind in ("scalar", "enum", "pointer", "array") else "one"
