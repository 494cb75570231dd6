"""From the typed tree to C++."""

from __future__ import annotations

import itertools
import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from cunest.schema.enums import numbers_by_name
from cunest.schema.identifiers import field_name
from cunest.schema.model import Enum, FixedArray, Scalar, Span, String, Struct, Type
from cunest.schema.names import cpp_name
from cunest.schema.unions import MOST_ITEMS
from cunest.schema.walk import children
from cunest.translate import kinds
from cunest.translate.comparisons import compares_identity
from cunest.translate.kinds import NONE, is_object, is_optional, rank, spelled
from cunest.translate.operators import is_concatenation
from cunest.translate.source import At
from cunest.translate.storage import Storage, can_refer, referent
from cunest.translate.tree import (
    INDEX,
    Apply,
    Assign,
    Call,
    Change,
    Compute,
    Const,
    Do,
    Expr,
    Function,
    If,
    Jump,
    Loop,
    Name,
    Raise,
    Return,
    Stmt,
    Unset,
    Variable,
    expressions_in,
    statements_in,
)

_INDENT = "    "
_UNSAFE = re.compile(rb"[^\w .,:;!+=~'/-]|/(?=[/*])|(?<=_)_|(?<=PY)_")
# NVRTC copies the name in a `#line` to PTX as it is, where these would end or break it.
_UNSAFE_IN_PTX = re.compile(rb'["\\\x00-\x1f]')


def quoted(text: bytes) -> str:
    """A string literal that no tool can take for code."""
    escaped = _UNSAFE.sub(lambda c: b"\\%03o" % c[0][0], text)
    return f'"{escaped.decode()}"'


def class_line(struct: Struct) -> str:
    members = ", ".join(f"&{spelled(struct)}::{field.name}" for field in struct.fields)
    inside = " static constexpr bool kByIdentity = true; " * compares_identity(struct)
    return f"template <> struct py::Class<{spelled(struct)}> : py::Members<{members}> {{{inside}}};"


class Names:
    """Each of the user's names ends with an underscore, so that none is a keyword or a macro."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self.taken, self._given = set(taken), dict[object, str]()

    def of(self, thing: Variable | Function) -> str:
        if thing not in self._given:
            stem = re.sub("_+", "_", field_name(thing.name)).strip("_")
            stem = stem if stem[:1].isalpha() else f"v{stem}"
            options = (f"{stem}{number or ''}_" for number in range(len(self.taken) + 1))
            self._given[thing] = next(name for name in options if name not in self.taken)
            self.taken.add(self._given[thing])
        return self._given[thing]


class Emitter:
    """Writes one function."""

    def __init__(
        self,
        function: Function,
        storage: dict[Function, Storage],
        functions: Names,
        recursive: set[Function],
    ) -> None:
        self._function, self._everyone, self._storage = function, storage, storage[function]
        self._functions, self._recursive = functions, recursive
        self._names = Names(functions.taken)
        self._references = {
            each
            for each in function.parameters
            if self._is_pointer(each) and not is_optional(each.type)
        }
        self._assignments = Counter(
            s.variable for s in statements_in(function.body) if isinstance(s, Assign | Unset)
        )
        self._lines: list[str] = []
        self._next: tuple[str, int] | None = None
        self._last: tuple[str, int] | None = None
        self._now = Stmt(function.at)

    def head(self) -> str:
        function = self._function
        parameters = [self._declaration(each) for each in function.parameters]
        parameters += ["py::Stack stack"] * (function in self._recursive)
        result = "void" if function.result in (NONE, kinds.UNKNOWN) else spelled(function.result)
        if self._storage.returns_reference:
            result = (
                self._pointer_type(function.result)
                if is_optional(function.result)
                else f"{result}&"
            )
        return f"__device__ {result} {self._functions.of(function)}({', '.join(parameters)})"

    def function(self) -> list[str]:
        self._write(self._function.at, 0, f"{self.head()} {{")
        if self._function in self._recursive:
            self._write(self._function.at, 1, "stack.check(PY_HERE);")
        return self._rest([])

    def kernel(self, shared: dict[Variable, int], written: set[object]) -> list[str]:
        parameters, first = [], []
        for each in self._function.parameters:
            type, name, own = each.type, self._names.of(each), self._declaration(each)
            given = f"{name}given"
            if isinstance(type, Span) and each not in written:
                own, value = (
                    f"cunest::span<const {spelled(type.item)}, {type.ndim}> {given}",
                    f"py::array_of({given})",
                )
            elif isinstance(type, FixedArray) and not is_object(type) and type.length <= MOST_ITEMS:
                items = ", ".join([cpp_name(type.item, scope="::")] * type.length)
                own = f"cunest::tuple<{items}> {given}"
                value = f"py::to<{spelled(type)}>({given})"
            elif (
                isinstance(type, FixedArray | String)
                or (is_object(type) and not can_refer(type))
                or (is_optional(type) and is_object(type))
            ):
                own = cpp_name(type, f"&{given}", "::")
                value = (
                    f"py::refer({given})"
                    if is_optional(type) and can_refer(type)
                    else f"py::value_at({given})"
                )
                value = value if can_refer(type) else f"py::to<{spelled(type)}>({value})"
            else:
                value = ""
            parameters.append(own)
            first += [f"{self._declaration(each)} = {value};"] * bool(value)
        at = self._function.at
        name = self._functions.of(self._function)
        self._write(
            at, 0, f"__global__ void {name}({', '.join([*parameters, 'py::Threads threads'])}) {{"
        )
        for each, length in shared.items():
            items = f"{self._names.of(each)}items"
            self._write(at, 1, f"__shared__ {spelled(children(each.type)[0])} {items}[{length}];")
            self._write(at, 1, f"{self._declaration(each)} = py::zeroed({items});")
        values = (
            e for f in self._everyone for s in statements_in(f.body) for e in expressions_in(s)
        )
        uses_index = any(isinstance(each, Apply) and each.code == INDEX for each in values)
        for line in (f"if (!py::runs<{str(uses_index).lower()}>(threads)) return;", *first):
            self._write(at, 1, line)
        return self._rest(shared)

    def _rest(self, declared: Iterable[Variable]) -> list[str]:
        body = self._function.body
        is_last_idle = (
            body
            and isinstance(body[-1], Return)
            and self._function.result == NONE
            and isinstance(body[-1].value, Const)
        )
        self._block(body[:-1] if is_last_idle else body, 1, {*self._function.parameters, *declared})
        self._write(None, 0, "}")
        return self._lines

    def _write(self, at: At | None, depth: int, text: str) -> None:
        """Each Python line starts at its own number, and so does each line that can fail."""
        where = at and (at.file, at.line)
        path = at.file.encode(errors="surrogateescape") if at else b""
        named = _UNSAFE_IN_PTX.sub(b"_", path)
        if at and self._next != where and (self._last != where or "PY_HERE" in text):
            is_same = self._next and self._next[0] == at.file
            self._lines.append(f"#line {at.line}" + ("" if is_same else f" {quoted(named)}"))
            self._next = where
        if named != path:
            text = text.replace("PY_HERE", f"(py::Here{{{quoted(path)}, __LINE__}})")
        self._last = where or self._last
        self._lines.append(_INDENT * depth + text)
        self._next = self._next and (self._next[0], self._next[1] + 1)

    # ---- Variables ------------------------------------------------------------------------------

    def _is_pointer(self, variable: Variable) -> bool:
        return variable in self._storage.referring and not isinstance(variable.type, String | Span)

    def _pointer_type(self, type: Type) -> str:
        return f"{spelled(children(type)[0] if is_optional(type) else type)}*"

    def _declaration(self, variable: Variable) -> str:
        type = spelled(variable.type)
        if variable in self._references:
            type += "&"
        elif self._is_pointer(variable):
            type = self._pointer_type(variable.type)
        elif variable in self._storage.referring and isinstance(variable.type, String):
            type = "py::Text"
        return f"{type} {self._names.of(variable)}"

    def _mentioned(self, statement: Stmt) -> dict[Variable, None]:
        """A name keeps the variables that it leads into alive."""
        found: list[Variable] = []
        for each in statements_in([statement]):
            found += [e.variable for e in expressions_in(each) if isinstance(e, Name)]
            if isinstance(each, Assign | Unset):
                found.append(each.variable)
            if isinstance(each, Assign) and each in self._storage.slots:
                found.append(self._storage.slots[each])
        lent = [lender for each in found for lender in self._storage.lenders.get(each, ())]
        return dict.fromkeys(sorted(lent, key=lambda each: each.serial) + found)

    # ---- Statements -----------------------------------------------------------------------------

    def _block(self, block: Sequence[Stmt], depth: int, declared: set[Variable]) -> None:
        """A variable is declared in the innermost block that has all its uses."""
        declared, mentions = set(declared), [self._mentioned(each) for each in block]
        counts = Counter(variable for each in mentions for variable in each)
        for statement, mentioned in zip(block, mentions, strict=True):
            new = [each for each in mentioned if each not in declared]
            if inner := statement.blocks():
                inside = [{v for each in one for v in self._mentioned(each)} for one in inner]
                own = {
                    e.variable
                    for s in (statement, *getattr(statement, "steps", ()))
                    for e in expressions_in(s)
                    if isinstance(e, Name)
                }
                own |= {lender for each in own for lender in self._storage.lenders.get(each, ())}
                new = [
                    v
                    for v in new
                    if counts[v] > 1 or v in own or sum(v in each for each in inside) > 1
                ]
            declared.update(new)
            targets = (
                (statement.variable, self._storage.slots.get(statement))
                if isinstance(statement, Assign)
                else ()
            )
            read = {e.variable for e in expressions_in(statement) if isinstance(e, Name)}
            for variable in new:
                if variable not in targets or variable in read:
                    self._write(None, depth, f"{self._declaration(variable)}{{}};")
            self._statement(statement, depth, declared, {*new} - read)

    def _statement(
        self, statement: Stmt, depth: int, declared: set[Variable], new: set[Variable]
    ) -> None:
        at, self._now = statement.at, statement
        match statement:
            case If(_, test, then, otherwise):
                self._write(at, depth, f"if ({self._bare(test)}) {{")
                self._block(then, depth + 1, declared)
                if otherwise:
                    self._write(None, depth, "} else {")
                    self._block(otherwise, depth + 1, declared)
                self._write(None, depth, "}")
            case Loop(_, test, body, steps):
                after = ", ".join(
                    f"{self._names.of(s.variable)} = {self._bare(s.value)}" for s in steps
                )
                head = (
                    f"for (; {self._bare(test)}; {after})"
                    if after
                    else f"while ({self._bare(test)})"
                )
                self._write(at, depth, f"{head} {{")
                self._block(body, depth + 1, declared)
                self._write(None, depth, "}")
            case Assign():
                for line in self._assignment(statement, new):
                    self._write(at, depth, f"{line};")
            case Return(_, value):
                self._write(at, depth, self._return(value))
            case Raise(_, text, kind):
                self._write(
                    at, depth, f"py::raise(PY_HERE, {quoted(kind.encode())}, {self._value(text)});"
                )
            case Do(_, value):
                unused = "" if isinstance(value, Change | Call) else "(void)"
                self._write(at, depth, f"{unused}{self._value(value)};")
            case Jump(_, word):
                self._write(None, depth, f"{word};")

    def _return(self, value: Expr) -> str:
        type = self._function.result
        if type in (NONE, kinds.UNKNOWN):
            return (
                "return;"
                if isinstance(value, Const | Name)
                else f"return (void){self._value(value)};"
            )
        if not self._storage.returns_reference:
            return f"return {self._owned(value, type)};"
        return f"return {self._address(value) if is_optional(type) else self._value(value)};"

    def _assignment(self, statement: Assign, new: set[Variable]) -> list[str]:
        variable, value, storage = statement.variable, statement.value, self._storage

        def left(each: Variable) -> str:
            return self._declaration(each) if each in new else self._names.of(each)

        if isinstance(value, Call) and value.function.result in (NONE, kinds.UNKNOWN):
            return [self._value(value), f"{left(variable)} = {spelled(variable.type)}{{}}"]
        if variable not in storage.referring:
            first, *more = value.parts() or [value]
            is_longer = (
                is_concatenation(value) and isinstance(first, Name) and first.variable is variable
            )
            if is_longer and len(more) == 1:
                return [f"py::append({left(variable)}, {self._value(more[0])})"]
            is_literal = isinstance(value, Const) and isinstance(value.type, String)
            if is_literal and isinstance(variable.type, String) and variable not in new:
                return [f"py::refill({left(variable)}, {self._bare(value)})"]
            return [f"{left(variable)} = {self._owned(value, variable.type)}"]
        if not self._is_pointer(variable):
            return [f"{left(variable)} = {self._bare(value)}"]
        lines = []
        if slot := storage.slots.get(statement):
            lines = [f"{left(slot)} = {self._owned(value, slot.type)}"]
            value = Name(slot.type, slot)
        if variable in new and self._assignments[variable] == 1 and not is_optional(variable.type):
            self._references.add(variable)
            return [*lines, f"{left(variable)} = {self._value(value)}"]
        return [*lines, f"{left(variable)} = {self._address(value)}"]

    # ---- Expressions ----------------------------------------------------------------------------

    def _address(self, value: Expr) -> str:
        """For a pointer that stands for a name."""
        value = referent(value, self._everyone) or value
        if value.type == NONE:
            return "nullptr"
        return (
            f"py::refer({self._value(value)})"
            if is_optional(value.type)
            else f"&{self._value(value)}"
        )

    def _owned(self, value: Expr, type: Type) -> str:
        """A value of exactly that type, which shares nothing."""
        is_call = isinstance(value, Call) and not self._everyone[value.function].returns_reference
        is_new = is_call or (
            isinstance(value, Compute | Change)
            and (not isinstance(type, String) or is_concatenation(value))
        )
        is_ready = (
            not is_object(type)
            or is_new
            or ((self._now, value) in self._storage.moved and not is_optional(type))
        )
        if is_ready and spelled(value.type) == spelled(type):
            return self._bare(value)
        return f"py::to<{spelled(type)}>({self._value(value)})"

    def _bare(self, value: Expr) -> str:
        text = self._value(value)
        depths = list(itertools.accumulate((c == "(") - (c == ")") for c in text))
        is_wrapped = text.startswith("(") and depths.index(0) == len(text) - 1
        return text[1:-1] if is_wrapped else text

    def _value(self, value: Expr) -> str:
        match value:
            case Const():
                return _constant(value)
            case Name(_, variable):
                text = self._names.of(variable)
                if self._is_pointer(variable) and variable not in self._references:
                    if is_optional(variable.type):
                        return text
                    text = f"(*{text})"
                return (
                    f"cunest::move({text})" if (self._now, value) in self._storage.moved else text
                )
            case Call(_, function, args):
                texts = [
                    self._argument(each, p, function)
                    for each, p in zip(args, function.parameters, strict=True)
                ]
                if function in self._recursive:
                    texts.append("stack" if self._function in self._recursive else "py::Stack()")
                return f"{self._functions.of(function)}({', '.join(texts)})"
        assert isinstance(value, Apply)
        texts = [self._value(each) for each in value.args]
        for arg, *_ in getattr(value, "takes", ()):
            given = value.args[arg]
            if (
                is_optional(given.type)
                and isinstance(given, Name)
                and self._is_pointer(given.variable)
            ):
                texts[arg] = f"py::to<{spelled(given.type)}>({texts[arg]})"
        return value.code.format(*texts)

    def _argument(self, value: Expr, parameter: Variable, callee: Function) -> str:
        type = parameter.type
        if parameter not in self._everyone[callee].referring:
            return self._owned(value, type)
        if is_optional(type):
            return self._address(value)
        text = (
            self._owned(value, type)
            if (self._now, value) in self._storage.copied
            else self._value(value)
        )
        is_ready = kinds.is_mutable(type) or isinstance(type, String)
        return text if is_ready else f"py::writable({text})"


def _constant(constant: Const) -> str:
    type, value = constant.type, constant.value
    if isinstance(type, String):
        data = value.encode("utf-8", "surrogatepass") if isinstance(value, str) else value
        return f"py::Text({quoted(data)}, {len(data)})"
    if isinstance(type, Enum):
        name = next(
            (name for name, number in numbers_by_name(type).items() if number == value), None
        )
        return f"{spelled(type)}::{name}" if name else f"{spelled(type)}({_integer(int(value))})"
    if not isinstance(type, Scalar):
        return "py::None()"
    if rank(type) == 0:
        return "true" if value else "false"
    if rank(type) == 3:
        return f"{spelled(type)}({_real(complex(value).real)}, {_real(complex(value).imag)})"
    text = _real(float(value)) if rank(type) == 2 else _integer(int(value))
    return (
        text
        if spelled(type) in ("double", "long long") and not text.endswith("ull")
        else f"({spelled(type)}){text}"
    )


def _integer(value: int) -> str:
    if value >= 0:
        return f"{value % 2**64}{'u' * (value >= 2**63)}ll"
    return f"({value}ll)" if value > -(2**63) else f"({value + 1}ll - 1)"


def _real(value: float) -> str:
    if math.isfinite(value):
        return repr(value) if math.copysign(1, value) > 0 else f"({value!r})"
    bits = "0x7ff8" if math.isnan(value) else "0x7ff0" if value > 0 else "0xfff0"
    return f"__longlong_as_double({bits}000000000000ull)"
