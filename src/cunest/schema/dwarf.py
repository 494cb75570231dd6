"""Turns the DWARF types of a cubin, or of the host compiler's output, into a graph."""

import re
from collections.abc import Callable, Iterator

from cunest.schema import dies
from cunest.schema.dies import Die
from cunest.schema.graph import Container, Graph, Kind, Member, Name, Node, without_scope
from cunest.schema.identifiers import PADDING
from cunest.schema.model import POINTER_BYTES
from cunest.schema.names import CPP_SCALARS

_ENCODINGS = {2: "bool", 4: "float", 5: "int", 6: "int", 7: "uint", 8: "uint", 16: "uint"}
_RECORDS = ("structure_type", "class_type")
_TAGGED = ("optional", "variant")

# cunest's containers, and what tells each from a user's class of the same name: the type of one of
# its members, or the first member of that type.
_CONTAINERS: dict[Container, str] = {
    "vector": "VectorLayout<",
    "string": "VectorLayout<",
    "bag": "item_type_",
    "map": "entry_type_",
    "set": "entry_type_",
    "rows": "VectorLayout<",
    "Row": "item_type_",
    "ndarray": "NdArrayLayout<",
    "span": "SpanLayout<",
}


class TypeReader:
    """Collects the types that it is asked for, and all that they reach, in `graph`."""

    def __init__(self, demangle: Callable[[str], str], has_scopes: bool) -> None:
        self.graph: Graph = []
        self._demangle = demangle
        self._has_scopes = has_scopes
        self._indices: dict[int | None, int] = {}
        self._waiting: list[tuple[Node, Die]] = []

    def type_of(self, die: Die) -> int:
        """The index of the type of a variable, parameter or member."""
        index = self._inline(die)
        # Targets are read last, so that a cycle never meets a struct that is half read.
        while self._waiting:
            node, holder = self._waiting.pop()
            node.inner, node.const = self._inline(holder), dies.type_of(holder)[1]
        return index

    def _inline(self, holder: Die) -> int:
        die, _ = dies.type_of(holder)
        key = None if die is None else die.offset
        if key not in self._indices:
            self._read_held(die)
            self._indices[key] = self._add(self._node(die))
        return self._indices[key]

    def _read_held(self, outermost: Die | None) -> None:
        """The structs and arrays inside go first, so that their depth costs no recursion."""
        path = [(outermost, self._held(outermost))]
        while path:
            if inner := next((d for d in path[-1][1] if d.offset not in self._indices), None):
                path.append((inner, self._held(inner)))
            elif (die := path.pop()[0]) and path:
                self._indices[die.offset] = self._add(self._node(die))

    def _held(self, die: Die | None) -> Iterator[Die]:
        tag = dies.tag(die) if die else ""
        holders = [die] if tag == "array_type" else []
        if tag in _RECORDS:
            name = self._names(die)[0]
            if name != "__half" and name.partition("<")[0] not in (*_CONTAINERS, *_TAGGED):
                holders = [member for member, _, _ in _own_and_inherited(die)]
        for inner, _ in map(dies.type_of, holders):
            if inner and dies.tag(inner) in (*_RECORDS, "array_type"):
                yield inner

    def _add(self, node: Node) -> int:
        self.graph.append(node)
        return len(self.graph) - 1

    def _node(self, die: Die | None) -> Node:
        tag = dies.tag(die) if die else ""
        if die is None or (tag == "unspecified_type" and dies.name(die) == "void"):
            return _opaque("void", 0, "what a void pointer leads to has no type")
        size = dies.value(die, "byte_size", 0)
        if tag == "base_type":
            return _scalar(dies.name(die), _ENCODINGS.get(dies.value(die, "encoding"), ""), size)
        if tag == "pointer_type" or tag.endswith("reference_type"):
            node = Node("pointer" if tag == "pointer_type" else "reference")
            node.size = node.align = POINTER_BYTES
            self._waiting.append((node, die))
            return node
        if tag == "array_type":
            return self._array(die)
        if tag == "enumeration_type":
            return self._enum(die, size)
        if tag in _RECORDS:
            return self._record(die, size)
        if tag == "union_type":
            return _opaque(
                "union",
                size,
                "nothing says which member of a union is in use; use cunest::variant or optional",
            )
        if tag == "subroutine_type":
            return _opaque("function", 0, "a function has no copy on the host")
        return _opaque(tag, size or POINTER_BYTES, "cunest does not know this kind of type")

    def _array(self, die: Die) -> Node:
        inner, const = self._inline(die), dies.type_of(die)[1]
        first, *rest = dies.dimensions(die)
        if not first:
            return _opaque("flexible array", 0, "its length is not part of its type")
        for length in (*reversed(rest), first):
            item = self.graph[inner]
            node = Node("array", "", item.size * length, item.align, inner, length, const)
            inner = self._add(node)
        return self.graph.pop()

    def _enum(self, die: Die, size: int) -> Node:
        values = {
            self._demangle(dies.name(child)).rpartition("::")[2]: dies.value(child, "const_value")
            for child in dies.children(die, "enumerator")
        }
        # A cubin does not give the base, so until it is probed an enum is signed where that fits.
        signed = all(value < 1 << 8 * size - 1 for value in values.values())
        base = self._add(_scalar("", "int" if signed else "uint", size))
        name, qualified = self._names(die)
        return Node("enum", name, size, size, base, values=values, qualified=qualified)

    def _record(self, die: Die, size: int) -> Node:
        name, qualified = self._names(die)
        if name == "__half":
            return _scalar(name, "float", 2)
        if not size:
            return Node("incomplete", name, qualified=qualified)
        if container := self._container(die, name, size):
            return container
        stem = name.partition("<")[0]
        if stem in _TAGGED and (slots := _slots_in(die)):
            members = [Member("", self._inline(slot), 0, ()) for slot in slots]
            align = max(self.graph[member.type].align for member in members)
            return Node("variant", name, size, align, members=members, qualified=qualified)
        members = list(self._members(die))
        align = dies.value(die, "alignment") or _natural_alignment(self.graph, members, size)
        first = members[0].name if members else ""
        if (stem, first) == ("complex", "parts_") and size in (8, 16):
            return Node("scalar", f"complex{8 * size}", size, size)
        kind: Kind = "tuple" if (stem, first) == ("tuple", "item_0") else "struct"
        return Node(kind, name, size, align, members=members, qualified=qualified)

    def _names(self, die: Die) -> Name:
        """CUDA 12 mangles most names, and nvcc has a second form of a class for use as a base."""
        written = re.sub(r"^__SO__(?=N?\d)", "_Z", dies.name(die)).removeprefix("__SO__")
        if written.startswith("_Z"):
            full = self._demangle(written)
        elif written:
            return Name(written, dies.qualified_name(die) if self._has_scopes else None)
        else:
            # `typedef struct { ... } Name;`
            full = self._demangle("_Z" + dies.linkage_name(die))
        name = without_scope(full)
        return Name(name, full) if re.match(r"(?!_Z)\w", name) else Name("anonymous", None)

    def _container(self, die: Die, name: str, size: int) -> Node | None:
        kind = next((kind for kind in _CONTAINERS if kind == name.partition("<")[0]), None)
        if kind is None:
            return None
        for member, _, _ in _own_and_inherited(die):
            layout, _ = dies.type_of(member)
            parts = list(dies.children(layout, "member"))
            if parts and any(
                self._names(d)[0].startswith(_CONTAINERS[kind]) for d in (layout, parts[0])
            ):
                node = Node(kind, name, size, POINTER_BYTES, trivial=kind == "span")
                if kind in ("ndarray", "span"):
                    node.length = dies.dimensions(dies.type_of(parts[1])[0])[0]
                self._waiting.append((node, dies.type_of(parts[0])[0]))
                return node
        return None

    def _members(self, die: Die) -> Iterator[Member]:
        for member, base, through in _own_and_inherited(die):
            field, bases = dies.name(member), tuple(map(self._names, through))
            offset = base + dies.member_offset(member)
            if re.match(r"__?vptr", field):
                reason = (
                    "a class with virtual functions or bases holds a pointer to code; "
                    "construct its objects in a kernel"
                )
                table = self._add(_opaque("virtual table", POINTER_BYTES, reason))
                yield Member("_vptr", table, offset, bases)
            elif bits := dies.value(member, "bit_size"):
                first = dies.first_bit(member)
                size = (first % 8 + bits + 7) // 8
                node = _opaque("bit-field", size, "a bit-field has no address of its own")
                if field:
                    yield Member(field, self._add(node), base + first // 8, bases)
            elif not field.startswith(PADDING):
                yield Member(field or f"_union{offset}", self._inline(member), offset, bases)


def _own_and_inherited(
    die: Die, start: int = 0, bases: tuple[Die, ...] = ()
) -> Iterator[tuple[Die, int, tuple[Die, ...]]]:
    """Each data member, with the offset of the class that declares it and the bases on the way."""
    for child in dies.children(die, "member", "inheritance"):
        field = dies.name(child)
        # A virtual base has no fixed place. The `_vptr` that comes with it forbids any copy.
        is_virtual = dies.value(child, "virtuality") or re.match(r"__v_[\dN]", field)
        if is_virtual or dies.value(child, "declaration"):
            continue
        inner, _ = dies.type_of(child)
        offset = start + dies.member_offset(child)
        if dies.tag(child) == "inheritance" or re.match(r"__b_[\dN]", field):
            yield from _own_and_inherited(inner, offset, (*bases, inner))
        elif not field and dies.tag(inner) in _RECORDS:
            yield from _own_and_inherited(inner, offset, bases)
        else:
            yield child, start, bases


def _slots_in(die: Die) -> list[Die]:
    """The `value` of each member of a `Tagged` of detail/tagged.cuh, or none for another class."""

    def member(holder: Die | None, name: str) -> Die | None:
        found = dies.children(dies.type_of(holder)[0], "member") if holder else ()
        return next((each for each in found if dies.name(each) == name), None)

    storage = next((each for each, _, _ in _own_and_inherited(die)), None)
    is_union = storage and dies.tag(dies.type_of(storage)[0]) == "union_type"
    union, slots = member(storage, "members_") if is_union else None, []
    while slot := member(member(union, "first"), "value"):
        slots.append(slot)
        union = member(union, "rest")
    return slots


def _scalar(name: str, family: str, size: int) -> Node:
    dtype = "bool" if family == "bool" else f"{family}{8 * size}"
    if dtype not in CPP_SCALARS or "bf16" in name:
        return _opaque(name, size, "NumPy has no such number")
    return Node("scalar", "char" if name == "char" else dtype, size, size)


def _opaque(name: str, size: int, reason: str) -> Node:
    return Node("opaque", name, size, reason=reason)


def _natural_alignment(graph: Graph, members: list[Member], size: int) -> int:
    """The largest alignment among the members, lowered until the layout agrees with it."""
    align = max((graph[member.type].align for member in members), default=1)
    while size % align or any(m.offset % min(align, graph[m.type].align) for m in members):
        align //= 2
    return align
