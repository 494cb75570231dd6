"""A module's types: those generated from `types=`, and those of its source, with their counts."""

import threading
from collections.abc import Mapping

from cunest.errors import ArgumentError, SchemaError
from cunest.kernels import symbols
from cunest.kernels.description import Description
from cunest.schema.counts import CountSpec, Rule, make_rule, split_key
from cunest.schema.graph import Graph, Name
from cunest.schema.model import Enum, Struct, Type
from cunest.schema.reflected import Translator

_NAMED = ("struct", "enum")


class Catalogue:
    def __init__(
        self,
        description: Description,
        generated: Mapping[str, Struct | Enum],
        counts: Mapping[str, CountSpec],
    ) -> None:
        if not isinstance(counts, Mapping):
            raise ArgumentError("counts must be a dict, such as {'Matrix.data': 'rows * cols'}")
        self._description = description
        self._generated = generated
        self._found: dict[str, tuple[Graph, int] | None] = {}
        self._translators: dict[int, Translator] = {}
        self._lock = threading.RLock()
        rules = [self._rule(key, spec) for key, spec in counts.items()]
        # A rule for one instance goes before its template's.
        self._rules = sorted(rules, key=lambda rule: "<" not in rule.struct)

    def type_at(self, graph: Graph, index: int) -> Type:
        with self._lock:
            # A translator keeps its graph, so the id is not reused.
            if id(graph) not in self._translators:
                self._translators[id(graph)] = Translator(graph, self._generated, self._rules)
            return self._translators[id(graph)].type_at(index)

    def named(self, name: str) -> Type | None:
        """The type that `name` stands for in C++, or None."""
        if name in self._generated:
            return self._generated[name]
        found = self._find(name)
        return self.type_at(*found) if found else None

    def names(self) -> list[str]:
        """The generated types, and those that the kernels and variables reach."""
        nodes = (node for graph in self._description.graphs for node in graph)
        used = (node.name for node in nodes if node.kind in _NAMED and node.name != "anonymous")
        return list(dict.fromkeys([*self._generated, *used]))

    def _find(self, name: str) -> tuple[Graph, int] | None:
        if not symbols.is_plain_name(name):
            return None
        name = symbols.normal(name)
        with self._lock:
            if name not in self._found:
                self._found[name] = (
                    next(iter(self._in_use(name, qualified=True)), None)
                    or self._description.find_type(name)
                    or self._only(self._in_use(name, qualified=False))
                )
            return self._found[name]

    def _in_use(self, name: str, qualified: bool) -> list[tuple[Graph, int]]:
        return [
            (graph, index)
            for graph in self._description.graphs
            for index, node in enumerate(graph)
            if node.kind in _NAMED
            and symbols.normal((node.qualified or "") if qualified else node.name) == name
        ]

    def _only(self, found: list[tuple[Graph, int]]) -> tuple[Graph, int] | None:
        """A name may leave out its namespace, unless a unit has two types of that name."""
        # A cubin may describe a probed type twice.
        types = {(id(graph), graph[index].qualified or index) for graph, index in found}
        return found[0] if found and len({unit for unit, _ in types}) == len(types) else None

    def _rule(self, key: str, spec: CountSpec) -> Rule:
        struct, _ = split_key(key)
        if struct in self._generated:
            raise SchemaError(f"counts[{key!r}]: {struct} is a dataclass; give it a list instead")
        stem = struct.rpartition("::")[2]
        scope = symbols.normal(struct).removesuffix(stem)
        instances = [
            (graph, index)
            for graph in self._description.graphs
            for index, node in enumerate(graph)
            if node.name.startswith(f"{stem}<") and node.kind == "struct"
        ]
        # Best is an instance in that very namespace, and then one whose namespace is not known.
        scopes = [Name(graph[i].name, graph[i].qualified).scope for graph, i in instances]
        best = [scopes.index(each) for each in (scope, None) if each in scopes] or [0]
        found = self._find(struct) or (instances[best[0]] if instances else None)
        if found is None:
            raise SchemaError(
                f"counts[{key!r}]: the source defines no struct {struct}. One that no kernel uses "
                "yet needs its namespace and template arguments, as in 'geo::Box<float>.items'"
            )
        graph, index = found
        return make_rule(key, spec, graph, graph[index])
