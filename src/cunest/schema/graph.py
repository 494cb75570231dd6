"""C++ types as a compiler describes them: plain data, which can be cached as JSON.

A graph is a list of nodes that refer to each other by index. `reflected` turns one into the type
model, which takes more than the compiler knows: the user's counts and Python classes.
"""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

Container: TypeAlias = Literal[
    "vector", "string", "bag", "map", "set", "rows", "Row", "ndarray", "span"
]
Kind: TypeAlias = (
    Literal["scalar", "enum", "array", "pointer", "reference", "struct", "opaque", "incomplete"]
    | Literal["tuple", "variant"]
    | Container
)


class Name(NamedTuple):
    """A struct's own name, and its full name if that is known."""

    own: str
    qualified: str | None

    @property
    def scope(self) -> str | None:
        return self.qualified and self.qualified.removesuffix(without_scope(self.qualified))


class Member(NamedTuple):
    name: str
    type: int
    offset: int
    bases: tuple[Name, ...]
    """The base classes that it is inherited through, the direct one first."""


@dataclass
class Node:
    """One type. Bases and anonymous structs are flattened into `members`.

    A tuple's members are its items, and a variant's its types. An optional is a variant whose
    first is `monostate`.
    """

    kind: Kind
    name: str = ""
    """Without its namespace, which a cubin does not give. For a scalar, its dtype or `char`."""
    size: int = 0
    align: int = 1
    inner: int | None = None
    """The target, the item, a map's entry, or an enum's base."""
    length: int = 0
    """An array's length, or the dimensions of an ndarray or span."""
    const: bool = False
    """Whether `inner` is const."""
    members: list[Member] = field(default_factory=list)
    values: dict[str, int] = field(default_factory=dict)
    qualified: str | None = None
    """The full name, where the compiler gave it."""
    probed: bool = False
    """Whether `align`, `trivial` and an enum's sign are the compiler's answers, and not guesses."""
    trivial: bool = True
    reason: str = ""
    """Why an opaque type cannot be copied."""


Graph: TypeAlias = list[Node]


def to_json(graph: Graph) -> list[dict[str, Any]]:
    return [vars(node) for node in graph]


def from_json(rows: list[dict[str, Any]]) -> Graph:
    graph = [Node(**row) for row in rows]
    for node in graph:
        rows_of_members: list[Any] = node.members
        node.members = [
            Member(name, type, offset, tuple(Name(*base) for base in bases))
            for name, type, offset, bases in rows_of_members
        ]
    return graph


def without_scope(name: str) -> str:
    depth = start = 0
    for at, letter in enumerate(name):
        depth += (letter in "<({") - (letter in ">)}")
        if depth == 0 and name.startswith("::", at):
            start = at + 2
    return name[start:]


def bare(graph: Graph, index: int) -> int:
    """The type at `index` without its pointers, references and dimensions."""
    node = graph[index]
    while node.kind in ("pointer", "reference", "array") and node.inner is not None:
        index, node = node.inner, graph[node.inner]
    return index
