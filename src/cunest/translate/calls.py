"""Calls: of built-ins, of methods, of classes, and of the user's own functions."""

import ast
import dataclasses
import enum
import inspect
import types
import typing
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from cunest.schema import records
from cunest.schema.enums import numbers_by_name
from cunest.schema.model import Enum, Pointer, Span, String, Struct, Type, Vector
from cunest.translate import conditions, containers, kinds, methods, objects
from cunest.translate.body import Body
from cunest.translate.builtins import BUILTINS
from cunest.translate.comparisons import own_method
from cunest.translate.constants import constant, layout, literal, new_value
from cunest.translate.conversions import base, convert, definite, is_open, need_storable, widen
from cunest.translate.extern import Extern
from cunest.translate.kinds import NONE, shown, spelled
from cunest.translate.names import used_names
from cunest.translate.source import Refusal
from cunest.translate.tree import (
    ANY,
    Call,
    Compute,
    Const,
    Effect,
    Expr,
    Name,
    Part,
    Static,
    static,
)

Keywords = dict[str, Expr]

_INSTEAD: dict[str, str] = {
    "random": "use cn.Random",
    "numpy": "write a loop over the array's items",
    "copy": "copy with list(), .copy() or a comprehension",
    "itertools": "write the loops out",
    "functools": "write a loop, or keep results in a dict",
    "re": "use the methods of str",
}


@dataclass(frozen=True)
class Inner:
    """A function or a lambda that is defined in one that the kernel runs."""

    node: ast.FunctionDef | ast.Lambda
    home: ast.AST


def call(body: Body, callee: Expr, args: Sequence[Expr], keywords: Keywords) -> Expr:
    if not isinstance(callee, Static):
        if own := objects.special(body, callee, "__call__", *args):
            return own
        raise Refusal(f"{shown(callee.type)} cannot be called")
    target = callee.value
    origin = typing.get_origin(target)
    if origin is typing.Annotated:  # such as cn.f32
        return call(body, static(layout(target).dtype.type), args, keywords)  # type: ignore[union-attr]
    if isinstance(origin or target, Hashable) and (builtin := BUILTINS.get(origin or target)):
        return _with_arguments(builtin, target.__name__, body, *args, **keywords)
    if isinstance(target, Inner):
        return _inner(body, target, args, keywords)
    if isinstance(target, Extern):
        return _extern(body, target, args, keywords)
    if isinstance(target, types.MethodType):
        return call(
            body, static(target.__func__), [constant(body, target.__self__), *args], keywords
        )
    if isinstance(target, types.MethodDescriptorType) and args:  # such as str.lower
        return method(body, args[0], target.__name__, args[1:], keywords)
    if isinstance(cls := origin or target, type) and issubclass(cls, enum.Enum):
        return _with_arguments(_member, cls.__name__, body, layout(cls), *args, **keywords)
    if isinstance(cls, type) and records.adapter_of(cls):
        return _construct(body, layout(target), args, keywords)
    package = (getattr(target, "__module__", None) or "").partition(".")[0].lstrip("_")
    if isinstance(target, types.FunctionType) and package not in _INSTEAD:
        signature = inspect.signature(target, follow_wrapped=False)
        given = _bind(target.__name__, signature, args, keywords, partial(constant, body))
        return _run(body, target, given)
    advice = (
        "make it a dataclass"
        if isinstance(target, type) and package != "builtins"
        else "see the manual for what it can"
    )
    if hasattr(target, "cache_info"):
        package = "functools"
    elif hasattr(getattr(target, "__self__", None), "getrandbits"):
        package = "random"
    name = getattr(target, "__name__", "this")
    raise Refusal(f"a kernel cannot call {name}; {_INSTEAD.get(package, advice)}")


def method(body: Body, value: Expr, name: str, args: Sequence[Expr], keywords: Keywords) -> Expr:
    if isinstance(value, Static):
        return call(body, objects.attribute(body, value, name), args, keywords)
    if len(kinds.alternatives(value.type)[0]) > 1:
        args = [body.held(each) for each in args]

    def use(each: Expr) -> Expr:
        cls = objects.class_of(each.type)
        found = (
            inspect.getattr_static(cls, name, None) if cls and not issubclass(cls, dict) else None
        )
        if isinstance(found, types.FunctionType) and own_method(cls, name):
            return call(body, static(found), [objects.as_self(body, each), *args], keywords)
        if isinstance(found, staticmethod | classmethod):
            body.checked(each)
            return call(body, static(getattr(cls, name)), args, keywords)
        each = base(body, definite(body, each, "AttributeError"))
        if name not in (table := methods.methods_of(each.type)):
            advice = f"it has {', '.join(sorted(table))}" if table else "write the steps out"
            raise Refusal(f"in a kernel, {shown(each.type)} has no method {name!r}; {advice}")
        return _with_arguments(table[name], name, body, each, *args, **keywords)

    return objects.for_members(body, value, name, use)


def _with_arguments(
    builtin: Callable[..., Expr], name: str, /, *args: Any, **keywords: Expr
) -> Expr:
    try:
        return builtin(*args, **keywords)
    except TypeError as error:
        if error.__traceback__ and error.__traceback__.tb_next:
            raise
        raise Refusal(
            f"in a kernel, {name} does not take these arguments; see the manual"
        ) from None


def _bind(
    name: str,
    signature: inspect.Signature,
    args: Sequence[Expr],
    keywords: Keywords,
    default: Callable[[Any], Expr],
) -> dict[str, Expr]:
    parameters = signature.parameters.values()
    if any(each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD) for each in parameters):
        raise Refusal(f"{name} takes *args or **kwargs; give it named parameters, and no decorator")
    try:
        given = signature.bind(*args, **keywords).arguments
    except TypeError as error:
        raise Refusal(f"{name}(): {error}") from None
    return {p.name: given[p.name] if p.name in given else default(p.default) for p in parameters}


def _run(body: Body, target: types.FunctionType | Inner, given: dict[str, Expr]) -> Expr:
    for value in given.values():
        if isinstance(value, Static):
            need_storable(value)
    given = {name: base(body, value) for name, value in given.items()}
    function, refusal = body.program.specialised(target, given)
    args = [value for value in given.values() if not isinstance(value, Static)]
    for value, parameter in zip(args, function.parameters, strict=True):
        if kinds.is_mutable(value.type) and is_open(value):
            widen(body, value, parameter.type)
    if refusal:
        raise refusal.called_from(body.at) if refusal.at else refusal
    result = Call(function.result, function, args)
    return result if function.is_pure else body.result_of(result, function.name)


def _signature_of(node: ast.FunctionDef | ast.Lambda) -> inspect.Signature:
    given, kind = node.args, inspect.Parameter
    plain = [*given.posonlyargs, *given.args]
    defaults: list[Any] = [kind.empty] * (len(plain) - len(given.defaults)) + given.defaults
    if (
        given.vararg
        or given.kwarg
        or given.kwonlyargs
        or not all(d is kind.empty or isinstance(d, ast.Constant | ast.UnaryOp) for d in defaults)
    ):
        raise Refusal(
            "an inner function takes plain parameters with constant defaults; define it outside"
        )
    pairs = zip(plain, defaults, strict=True)
    return inspect.Signature([kind(p.arg, kind.POSITIONAL_OR_KEYWORD, default=d) for p, d in pairs])


def _inner(body: Body, inner: Inner, args: Sequence[Expr], keywords: Keywords) -> Expr:
    node = inner.node
    given = _bind(getattr(node, "name", "lambda"), _signature_of(node), args, keywords, body.read)
    if isinstance(node, ast.Lambda) and inner.home is body.function.at.node:
        given = {name: body.held(value, name) for name, value in given.items()}
        with body.names_around(node), body.inner_names(node, list(given)), body.reading(node):
            for name, value in given.items():
                body.bind(name, value)
            return body.read(node.body)
    outer = body.program.bodies_of[inner.home]
    if inner.home is not body.home and used_names(node) & outer.locals:
        raise Refusal(
            "this function reads variables of the one around it, so only that can call it; pass "
            "them as arguments"
        )
    # It gets the outer variables that it reads, and those that the functions it calls read.
    waiting = sorted(used_names(node) & outer.locals) if inner.home is body.home else []
    for name in waiting:
        with body.names_around(node):
            found = body.lookup(
                name if body is outer or body.function.at.node is inner.home else f"^{name}"
            )
        if found is not None:
            given[f"^{name}"] = found
        if isinstance(found, Static) and isinstance(found.value, Inner):
            waiting += sorted(used_names(found.value.node) & outer.locals - {*waiting})
    return _run(body, inner, given)


def _construct(body: Body, struct: Type, args: Sequence[Expr], keywords: Keywords) -> Expr:
    assert isinstance(struct, Struct)
    cls, kind = struct.cls, inspect.Parameter
    declared = {each.name: each for each in records.declared_in(cls)}
    is_plain = dataclasses.is_dataclass(cls) or issubclass(cls, tuple | dict)
    if not is_plain or own_method(cls, "__init__"):
        raise Refusal(
            f"a kernel would not run the constructor of {struct.name}; use a dataclass, with "
            "__post_init__"
        )
    if issubclass(cls, dict):
        signature = inspect.Signature(
            [
                kind(f.name, kind.KEYWORD_ONLY, default=None if f.omitted else kind.empty)
                for f in struct.fields
            ]
        )
    else:
        signature = inspect.signature(cls)
    given = _bind(struct.name, signature, args, keywords, lambda _: static(...))
    if unknown := [
        name for name, v in given.items() if name not in declared and not isinstance(v, Static)
    ]:
        raise Refusal(f"{struct.name}.{unknown[0]} is no field; set the fields after the call")
    values = []
    for field in struct.fields:
        value = given.get(field.name, static(...))
        if isinstance(value, Static) and value.value is ...:
            make = declared[field.name].default if field.name in declared else None
            value = _default(body, make, field.type)
        values.append(value)
    made = containers.new_object(body, struct, values)
    if after := own_method(cls, "__post_init__"):
        made = body.kept(made, "made")
        call(body, static(after), [made], {})
    return made


def _default(body: Body, make: Callable[[], object] | None, type: Type) -> Expr:
    if make is None:
        zero = "nullptr" if isinstance(type, Pointer) else f"{spelled(type)}{{{{}}}}"
        return Compute(type, zero, [])
    is_users = isinstance(make, types.FunctionType) and make.__module__ != records.__name__
    if is_users or dataclasses.is_dataclass(make):
        return call(body, static(make), [], {})
    return new_value(body, make())


def _member(body: Body, type: Type, value: Expr) -> Expr:
    assert isinstance(type, Enum)
    value, result = body.held(value), body.variable("member")
    options = [(n, literal(type.cls[key].value)) for key, n in numbers_by_name(type).items()]

    def from_on(at: int) -> None:
        if at == len(options):
            return body.fail("ValueError", f"it is not a valid {type.name}")
        number, label = options[at]
        test = conditions.comparison(body, ast.Eq(), value, label or static(None))
        return body.branch(
            test, lambda: body.assign(result, Const(type, number)), lambda: from_on(at + 1)
        )

    from_on(0)
    return Name(type, result)


def _extern(body: Body, extern: Extern, args: Sequence[Expr], keywords: Keywords) -> Expr:
    signature = inspect.signature(extern.stub)
    given = _bind(extern.name, signature, args, keywords, partial(constant, body))
    *wanted, result = extern.types()
    body.program.externs[extern.source] = extern
    values = [_passed(body, *pair) for pair in zip(given.values(), wanted, strict=True)]
    # What it may change goes first.
    order = sorted(range(len(values)), key=lambda at: not kinds.is_mutable(wanted[at]))
    slots = (f"{{{order.index(at)}}}" for at in range(len(values)))
    texts = (
        f"py::Text({slot})" if isinstance(type, String) else slot
        for slot, type in zip(slots, wanted, strict=True)
    )
    code = f"{extern.name}({', '.join(texts)})"
    code = code if result == NONE else f"py::to<{spelled(result)}>({code})"
    changed = sum(map(kinds.is_mutable, wanted))
    only_arrays = all(isinstance(t, Span) or not kinds.is_mutable(t) for t in wanted)
    effect = Effect.KEEPS if only_arrays else Effect.MOVES
    return body.change(
        code, [values[at] for at in order], result, step=ANY, effect=effect, targets=changed
    )


def _passed(body: Body, value: Expr, type: Type) -> Expr:
    """C++ may change what it gets, so that must be the object itself."""
    value = base(body, value)
    if (
        isinstance(type, Span)
        and isinstance(value.type, Vector)
        and type == Span(value.type.item, 1)
    ):
        return Part(type, f"{spelled(type)}({{0}}.data(), {{0}}.size())", [value])
    if not kinds.is_mutable(type):
        return convert(body, value, type)
    value = definite(body, value) if isinstance(value.type, Pointer) else value
    if spelled(value.type) != spelled(type) and not widen(body, value, type):
        raise Refusal(f"expected {shown(type)}, got {shown(value.type)}; annotate it as that")
    return value
