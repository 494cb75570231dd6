"""From Python's statements to the typed tree."""

import ast
import functools
from collections.abc import Callable, Sequence
from typing import Any

from cunest.schema.model import Bag, Map, Pointer, Span, String, Struct, Type, Vector
from cunest.schema.walk import children, reachable
from cunest.translate import (
    calls,
    conditions,
    containers,
    formats,
    kinds,
    loops,
    methods,
    objects,
    operators,
    patterns,
)
from cunest.translate.body import Body, Exits, Flow, merged, nothing
from cunest.translate.comparisons import negated
from cunest.translate.conditions import Test
from cunest.translate.constants import layout
from cunest.translate.conversions import (
    base,
    bound,
    convert,
    definite,
    is_anchored,
    item_for,
    need_value,
)
from cunest.translate.expressions import binary, item, read, read_all, read_index
from cunest.translate.kinds import BOOL, INT, NONE, STR, UNKNOWN, shown
from cunest.translate.names import assigned_names, names_in
from cunest.translate.source import Refusal
from cunest.translate.tree import (
    ITEM,
    Compute,
    Const,
    Display,
    Effect,
    Expr,
    If,
    Jump,
    Loop,
    Name,
    Part,
    Raise,
    Return,
    Static,
    Stmt,
    Take,
    static,
    within,
)


def read_block(body: Body, nodes: Sequence[ast.stmt]) -> list[Stmt]:
    with body.block() as block:
        read_into(body, nodes)
    return block


def read_into(body: Body, nodes: Sequence[ast.stmt]) -> None:
    for node in nodes:
        if (flow := body.flow) is None:
            return
        with body.deferring(), body.reading(node):
            try:
                if type(node) not in _READERS:
                    raise Refusal(_REFUSED.get(type(node), "a kernel has no such statement"))
                _READERS[type(node)](body, node)
            except Refusal:
                body.flow = None if isinstance(node, ast.Return | ast.Raise) else flow
                for target in node.targets if isinstance(node, ast.Assign) else ():
                    for name in assigned_names(target) if body.flow else ():
                        body.bind(name, Compute(UNKNOWN, "", []))
                raise


# ---- Assignment ---------------------------------------------------------------------------------


def assign_to(body: Body, target: ast.expr, value: Expr) -> None:
    with body.reading(target):
        if isinstance(target, ast.Name):
            return body.bind(target.id, value)
        if isinstance(target, ast.Tuple | ast.List):
            return _unpack(body, target.elts, value)
        assert isinstance(target, ast.Attribute | ast.Subscript)
        (value,), (container, index) = body.then([value], lambda: _place_parts(body, target))
        return _store(body, target, container, index, value)


def _place_parts(body: Body, target: ast.Attribute | ast.Subscript) -> tuple[Expr, list[Expr]]:
    container = read(body, target.value)
    return (
        read_index(body, container, target.slice)
        if isinstance(target, ast.Subscript)
        else (container, [])
    )


def _load(body: Body, target: ast.expr, container: Expr, index: list[Expr]) -> Expr:
    if isinstance(target, ast.Attribute):
        return objects.attribute(body, container, target.attr)
    return item(body, container, index)


def _store(body: Body, target: ast.expr, container: Expr, index: list[Expr], value: Expr) -> None:
    if isinstance(target, ast.Attribute):
        objects.set_attribute(body, container, target.attr, value)
    elif len(index) == 3:
        containers.need_list(items := base(body, definite(body, container)), "assigning to a slice")
        more = loops.list_of(body, value)
        with body.block():  # only for its effect on the types
            item_for(body, items, Part(children(more.type)[0], "py::nth({0}, 0)", [more], ITEM))
        args = items, *index, convert(body, more, items.type)
        code = "py::set_slice({0}, {1}, {2}, {3}, {4}, PY_HERE)"
        methods.reshape(body, code, *args, effect=Effect.DESTROYS, takes=[Take(4, "")])
    elif not objects.special(body, container, "__setitem__", index[0], value):
        containers.set_item(body, definite(body, container), need_value(index[0]), value)


def _is_list(type: Type) -> bool:
    return isinstance(type, Vector) and type == Vector(type.item)


def _indexed(body: Body, whole: Expr, count: int, star: int) -> list[Expr]:
    indices = (Const(INT, at - count * (at > star)) for at in range(count))
    items = [containers.item_at(body, whole, index) for index in indices]
    if star < count:
        stop = Const(INT, star + 1 - count) if star + 1 < count else Const(NONE, None)
        items[star] = containers.sliced(
            body, loops.list_of(body, whole), [Const(INT, star), stop, Const(INT, 1)]
        )
    return [body.kept(each) for each in items]


def _popped(body: Body, whole: Expr, count: int, star: int) -> list[Expr]:
    """The same for a new list, whose items then need no copies. What is left is the star's."""
    first = [methods.pop(body, whole, Const(INT, 0)) for _ in range(star)]
    last = [methods.pop(body, whole) for _ in range(star + 1, count)]
    return [*first, whole, *reversed(last)]


def _unpack(body: Body, targets: Sequence[ast.expr], value: Expr) -> None:
    stars = [at for at, each in enumerate(targets) if isinstance(each, ast.Starred)]
    count, star = len(targets), stars[0] if stars else len(targets)
    items: list[Expr] | None = [value] * count
    if value.type != UNKNOWN:
        is_listed = isinstance(value, Static) or isinstance(value.type, String | Map)
        value = loops.list_of(body, value) if is_listed else definite(body, value)
        items = containers.fixed_items(
            body, value if isinstance(value, Display) else body.kept(value, "packed")
        )
    if items is None:
        is_new = isinstance(value, Compute) and _is_list(value.type)
        value = body.kept(value, "packed")
        if not isinstance(value.type, Vector | Bag | Span):
            raise Refusal(f"{shown(value.type)} cannot be unpacked")
        check = f"py::need_length({{0}}, {count - len(stars)}, {str(bool(stars)).lower()}, PY_HERE)"
        body.change(check, [value], targets=0)
        items = (_popped if stars and is_new else _indexed)(body, value, count, star)
    elif stars and len(items) >= count - 1:
        rest = slice(star, len(items) - (count - 1 - star))
        items[rest] = [containers.new_list(body, items[rest])]
    elif len(items) != count:
        raise Refusal(f"this unpacks {len(items)} values into {count} names")
    # In `n, digit = divmod(n, 10)`, the second item still needs the old n.
    needed = {each.variable.name for each in within(*items) if isinstance(each, Name)}
    if not all(isinstance(each, ast.Name) and each.id not in needed for each in targets):
        items = [body.kept(each) for each in items]
    for target, each in zip(targets, items, strict=True):
        assign_to(body, target.value if isinstance(target, ast.Starred) else target, each)


def _assign(body: Body, node: ast.Assign) -> None:
    first, given = node.targets[0], node.value
    if len(node.targets) == 1 and isinstance(first, ast.Tuple) and isinstance(given, ast.Tuple):
        is_plain = not any(isinstance(each, ast.Starred) for each in (*first.elts, *given.elts))
        if is_plain and len(first.elts) == len(given.elts):
            if not _swaps(body, first.elts, given.elts):
                values = [body.kept(read(body, each), "next") for each in given.elts]
                for target, value in zip(first.elts, values, strict=True):
                    assign_to(body, target, value)
            return
    value = read(body, given)
    if len(node.targets) == 1:
        return assign_to(body, first, value)
    value = body.kept(value)
    names = [each for each in node.targets if isinstance(each, ast.Name)]
    if len(node.targets) == 2 and len(names) == 1 and kinds.is_mutable(value.type):
        # In `child = node.children[key] = Node()`, the name is to refer to the stored object.
        (name,), (store,) = names, (each for each in node.targets if each not in names)
        if (
            isinstance(store, ast.Attribute | ast.Subscript)
            and not isinstance(getattr(store, "slice", None), ast.Slice)
            and (store is first or name.id not in names_in(store))
        ):
            container, index = _place_parts(body, store)
            container, *index = (body.held(each) for each in (container, *index))
            _store(body, store, container, index, value)
            return assign_to(body, name, _load(body, store, container, index))
    for target in node.targets:
        assign_to(body, target, value)
    return None


def _swaps(body: Body, targets: list[ast.expr], values: list[ast.expr]) -> bool:
    """Two objects change places, where copies would leave them shared."""
    if [*map(ast.unparse, targets)] != [*map(ast.unparse, reversed(values))] or len(values) != 2:
        return False
    if not all(isinstance(each, ast.Attribute | ast.Subscript) for each in values):
        return False
    with body.block() as effects:
        a, b = (read(body, each) for each in values)
    if effects or not (isinstance(a, Part) and isinstance(b, Part) and a.step and b.step):
        return False
    if a.type != b.type or not kinds.is_object(a.type) or isinstance(a.type, Span):
        return False
    # Python finds the second target after the first store, which may have changed the way there.
    if any(each.type == a.type for each in within(*a.args, *b.args)):
        return False
    for each in (a, b):
        containers.need_changeable(each.args[0])
    body.change("py::exchange({0}, {1})", [a, b], effect=Effect.DESTROYS, targets=2, yields=True)
    return True


def _annotated(body: Body, node: ast.AnnAssign) -> None:
    if node.value is None:
        return
    value = read(body, node.value)
    if not isinstance(node.target, ast.Name):
        return assign_to(body, node.target, value)
    try:
        type: Type | None = layout(body.program.evaluate(body, node.annotation))
    except Refusal:  # Python does not evaluate it either
        type = None
    if isinstance(type, Map) and isinstance(value.type, Map):
        type = Map(type.key, type.value, value.type.as_class)
    is_place = isinstance(value, Part) or (isinstance(value, Name) and is_anchored(value))
    if (
        type is None
        or isinstance(type, Pointer)
        or isinstance(value, Static)
        or (is_place and kinds.is_mutable(value.type))
    ):
        return body.bind(node.target.id, value)
    if not any(isinstance(each, Struct) for each in reachable(type)):
        return body.bind(node.target.id, value, type)
    # Objects that pointers turn out to lead to are held by pointer, whatever it says.
    body.widen(seeded := body.variable("annotated"), type)
    return body.bind(node.target.id, body.assign(seeded, value))


def _augmented(body: Body, node: ast.AugAssign) -> None:
    target = node.target
    if isinstance(target, ast.Name):
        parts: list[Expr] = []
        old = read(body, target)
    else:
        container, index = _place_parts(body, target)
        parts = [base(body, container), *index]
        parts, old = body.then(parts, functools.partial(_load, body, target, parts[0], index))
    *parts, old, value = read_all(body, [node.value], [*parts, old])
    if (result := _in_place(body, node.op, old, value)) is None:
        return
    if isinstance(target, ast.Name):
        return assign_to(body, target, result)
    return _store(body, target, parts[0], parts[1:], result)


def _in_place(body: Body, op: ast.operator, old: Expr, value: Expr) -> Expr | None:
    """None if the object itself has changed."""
    if own := objects.special(body, old, f"__i{operators.OPERATORS[op.__class__].method}__", value):
        return own
    plain = definite(body, old) if kinds.is_optional(old.type) else old
    type = plain.type
    if (
        not isinstance(type, Vector | Bag | Map)
        or kinds.is_array(type)
        or kinds.family(type) in (tuple, frozenset)
    ):
        return binary(body, op, old, value)
    if isinstance(op, ast.BitOr if isinstance(type, Map) else ast.Add):
        (methods.update if isinstance(type, Map) else methods.extend)(body, plain, value)
    else:
        result = convert(body, binary(body, op, plain, value), type)
        methods.reshape(
            body, "py::put({0}, {1})", plain, result, effect=Effect.DESTROYS, takes=[Take(1, "")]
        )
    return None


def _delete(body: Body, node: ast.Delete) -> None:
    for target in node.targets:
        with body.reading(target):
            if isinstance(target, ast.Name):
                read(body, target)
                del body.here.names[target.id]
                continue
            if not isinstance(target, ast.Subscript):
                raise Refusal("a kernel deletes names, items and keys; assign None to a field")
            container, index = _place_parts(body, target)
            container = base(body, definite(body, container))
            if isinstance(container.type, Map) and container.type.value and len(index) == 1:
                default = Const(INT, 0) if kinds.is_counter(container.type) else None
                methods.pop_key(body, container, index[0], default)
            elif containers.need_list(container, "del") and len(index) == 1:
                methods.pop(body, container, *index)
            else:
                code = "py::delete_slice({0}, {1}, {2}, {3}, PY_HERE)"
                methods.reshape(body, code, container, *index, effect=Effect.DESTROYS)


# ---- Control ------------------------------------------------------------------------------------


def _test(body: Body, read_test: Callable[[], Test]) -> Test:
    """Even if it is refused for now, the blocks under it are read for their types."""
    flow = body.here
    with body.deferring():
        return read_test()
    body.flow = flow
    return conditions.plain(body, Compute(BOOL, "true", []))


def _branches(
    body: Body, test: Test, then: Callable[[], object], otherwise: Callable[[], object]
) -> None:
    blocks, flows = [], []
    for body.flow, read_it in ((test.true, then), (test.false, otherwise)):
        with body.block() as block:
            if body.flow:
                read_it()
        blocks.append(block)
        flows.append(body.flow)
    body.flow = merged(*flows)
    body.out.append(If(body.at, test.value, *blocks))


def _if(body: Body, node: ast.If) -> None:
    test = _test(body, lambda: conditions.test_of(body, node.test))
    _branches(body, test, lambda: read_into(body, node.body), lambda: read_into(body, node.orelse))


def _head(entry: Flow, end: Flow | None, loop: ast.AST) -> Flow:
    """`end` may be from a reading that knew less about the names that the loop leaves alone."""
    head, assigned = merged(entry, end), assigned_names(loop)
    assert head
    head.names |= {name: each for name, each in entry.names.items() if name not in assigned}
    head.among |= {name: each for name, each in entry.among.items() if name not in assigned}
    return head


def _loop(
    body: Body,
    node: ast.While | ast.For,
    begin: Callable[[], tuple[Test, Sequence[Any]]],
    enter: Callable[[], object],
) -> None:
    exits = Exits(finished=body.variable("finished") if node.orelse else None)
    finished = exits.finished and body.assign(exits.finished, Const(BOOL, True))
    entry = body.here
    head = _head(entry, body.loop_ends.get(node), node)
    body.flow = head.copy()
    with body.block() as block:
        test, steps = begin()
        value = test.value
        if block:
            body.branch(negated(value), lambda: body.out.append(Jump(body.at, "break")))
            value = Const(BOOL, True)
        body.flow = test.true
        body.exits.append(exits)
        if body.flow:
            with body.deferring():
                enter()
        read_into(body, node.body)
        body.exits.pop()
    body.loop_ends[node] = end = merged(body.flow, *exits.continues)
    if end and body.refusal:  # a name may lack a value only because its assignment was refused
        end.names = {name: values - {None} or values for name, values in end.names.items()}
    body.changed |= _head(entry, end, node) != head
    body.out.append(Loop(body.at, value, block, steps))
    body.flow = test.false
    if finished:
        body.out.append(If(body.at, finished, read_block(body, node.orelse), []))
    body.flow = merged(body.flow, *exits.breaks)


def _while(body: Body, node: ast.While) -> None:
    _loop(
        body, node, lambda: (_test(body, lambda: conditions.test_of(body, node.test)), ()), nothing
    )


def _for(body: Body, node: ast.For) -> None:
    cursor = loops.Cursor(Compute(BOOL, "true", []), Compute(UNKNOWN, "", []), ())
    with body.deferring(), body.reading(node.iter):
        cursor = loops.iterable(body, read(body, node.iter)).cursor(body)
    test, value, steps = cursor
    _loop(
        body,
        node,
        lambda: (conditions.plain(body, test), steps),
        lambda: assign_to(body, node.target, value),
    )


def _jump(body: Body, node: ast.Break | ast.Continue) -> None:
    exits, is_break = body.exits[-1], isinstance(node, ast.Break)
    if is_break and exits.finished:
        body.assign(exits.finished, Const(BOOL, False))
    (exits.breaks if is_break else exits.continues).append(body.flow)
    body.out.append(Jump(body.at, "break" if is_break else "continue"))
    body.flow = None


def give_back(body: Body, value: Expr) -> None:
    function = body.function
    if function is body.program.kernel and need_value(value).type != NONE:
        raise Refusal("a kernel returns nothing; store the result in an argument")
    if isinstance(need_value(value).type, Span):
        raise Refusal(
            "a function cannot return an array argument or a row of one; return its index, or "
            ".copy()"
        )
    if is_anchored(value) and not function.returns_anchored:
        function.returns_anchored = True
        body.program.note_change(function)
    body.changed |= body.program.widen_result(function, value.type, by_caller=False)
    body.out.append(Return(body.at, bound(body, value, function.result)))
    body.flow = None


def _raise(body: Body, node: ast.Raise) -> None:
    call = node.exc if isinstance(node.exc, ast.Call) else None
    cls = read(body, call.func if call else node.exc) if node.exc else None
    if not (
        isinstance(cls, Static)
        and isinstance(cls.value, type)
        and issubclass(cls.value, BaseException)
    ):
        raise Refusal('name the exception here, as in raise ValueError("why")')
    if call and (len(call.args) > 1 or call.keywords):
        raise Refusal("an exception in a kernel takes one message; use an f-string")
    _fail(body, cls.value.__name__, call.args[0] if call and call.args else None)


def _fail(body: Body, kind: str, message: ast.expr | None) -> None:
    text = formats.as_text(body, read(body, message)) if message else Const(STR, "")
    body.out.append(Raise(body.at, text, kind))
    body.flow = None


def _assert(body: Body, node: ast.Assert) -> None:
    if __debug__:
        test = conditions.test_of(body, node.test)
        failed = Test(negated(test.value), test.false, test.true)
        _branches(body, failed, lambda: _fail(body, "AssertionError", node.msg), nothing)


def _match(body: Body, node: ast.Match) -> None:
    subject = read(body, node.subject)
    name = node.subject.id if isinstance(node.subject, ast.Name) else ""
    if isinstance(subject, Display) and kinds.items_of(subject.type):
        subject = containers.new_tuple(body, [body.kept(each, "subject") for each in subject.args])
    else:
        subject = body.kept(subject, "subject")

    def from_on(at: int) -> None:
        if at < len(node.cases):
            case = node.cases[at]
            test = _test(body, functools.partial(patterns.test_of, body, subject, name, case))
            _branches(body, test, lambda: read_into(body, case.body), lambda: from_on(at + 1))

    from_on(0)


def _expression(body: Body, node: ast.Expr) -> None:
    value = read(body, node.value)
    if not isinstance(value, Const | Name | Static):
        body.do(value)
    elif isinstance(value, Name):
        body.discard(value)


def _define(body: Body, node: ast.FunctionDef) -> None:
    if node.decorator_list or body.home is not body.function.at.node:
        raise Refusal(
            "an inner function has no decorator and no functions of its own; define it outside"
        )
    body.bind(node.name, static(calls.Inner(node, body.home)))


_READERS: dict[type, Callable[[Body, Any], object]] = {
    ast.Assign: _assign,
    ast.AnnAssign: _annotated,
    ast.AugAssign: _augmented,
    ast.Delete: _delete,
    ast.If: _if,
    ast.While: _while,
    ast.For: _for,
    ast.Break: _jump,
    ast.Continue: _jump,
    ast.Return: lambda body, node: give_back(
        body, read(body, node.value) if node.value else Const(NONE, None)
    ),
    ast.Raise: _raise,
    ast.Assert: _assert,
    ast.Match: _match,
    ast.Expr: _expression,
    ast.FunctionDef: _define,
    ast.Pass: lambda body, node: None,
}
_REFUSED: dict[type, str] = {
    ast.Try: "a kernel cannot catch exceptions; test beforehand, as with `in` or len()",
    ast.With: "a kernel has no `with`; write the steps out",
    ast.Global: "a kernel cannot assign to a module's names; keep the value in a nest",
    ast.Nonlocal: "a kernel has no nonlocal; return the value, or keep it in a list",
    ast.Import: "import at the top of the file, not in a kernel",
    ast.ImportFrom: "import at the top of the file, not in a kernel",
    ast.ClassDef: "define the class outside the kernel",
}
