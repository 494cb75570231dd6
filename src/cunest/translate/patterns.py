"""The cases of `match`."""

import ast

from cunest.schema.model import Bag, String, Union, Vector
from cunest.translate import conditions, containers, kinds, objects
from cunest.translate.body import Body
from cunest.translate.comparisons import both
from cunest.translate.conditions import Test
from cunest.translate.constants import literal
from cunest.translate.conversions import definite, holds, known, member
from cunest.translate.kinds import BOOL, INT
from cunest.translate.source import Refusal
from cunest.translate.tree import FALSE, IS_NONE, NO_VALUE, TRUE, Compute, Const, Expr

Captures = list[tuple[str, Expr]]

_MATCH_THEMSELVES = (bool, bytes, dict, float, frozenset, int, list, set, str, tuple)


def test_of(body: Body, subject: Expr, name: str, case: ast.match_case) -> Test:
    """`name` is the subject's, if it has one."""
    captures: Captures = []
    with body.block() as effects:
        test = conditions.plain(body, _matches(body, subject, case.pattern, captures))
    if effects:
        raise Refusal(
            "a pattern cannot run a property or a method; test that in a guard, with `if`"
        )
    pattern = case.pattern.pattern if isinstance(case.pattern, ast.MatchAs) else case.pattern
    if name and isinstance(pattern, ast.MatchClass) and test.true:
        _, among = objects.instance_test(subject, conditions.classes_in(body, pattern.cls))
        if among:
            test.true.among[name] = among

    def rest() -> Test:
        for captured, value in captures:
            body.bind(captured, value)
        return conditions.test_of(body, case.guard) if case.guard else conditions.plain(body, TRUE)

    return conditions.chained(body, test, rest)


def _matches(body: Body, value: Expr, pattern: ast.pattern, captures: Captures) -> Expr:
    with body.reading(pattern):
        match pattern:
            case ast.MatchAs(inner, name):
                test = _matches(body, value, inner, captures) if inner else TRUE
                found = _instances(body, value, inner) if isinstance(inner, ast.MatchClass) else []
                if name:
                    captures.append((name, found[0][1] if len(found) == 1 else value))
                return test
            case ast.MatchValue(node):
                wanted = body.read(node)
                types = value.type, wanted.type
                if any(isinstance(t, String) for t in types) and max(map(kinds.rank, types)) >= 0:
                    return FALSE
                return conditions.comparison(body, ast.Eq(), value, wanted)
            case ast.MatchSingleton(None):
                return objects.is_none(value)
            case ast.MatchSingleton(answer):
                is_bool, _ = objects.instance_test(value, (bool,))
                return both(
                    is_bool, conditions.comparison(body, ast.Eq(), value, literal(answer) or value)
                )
            case ast.MatchOr(options):
                test, before = FALSE, len(captures)
                for option in options:
                    test = both(test, _matches(body, value, option, captures), "||")
                if len(captures) > before:
                    raise Refusal("a kernel cannot capture names under |; write a case for each")
                return test
            case ast.MatchClass():
                return _of_class(body, value, pattern, captures)
            case ast.MatchSequence(parts):
                return _of_sequence(body, value, parts, captures)
        raise Refusal("a kernel matches classes, constants and sequences; test a dict with `in`")


def _instances(body: Body, value: Expr, pattern: ast.MatchClass) -> list[tuple[Expr, Expr]]:
    """Each way in which the value can be of the class: a test, and the value then."""
    test, among = objects.instance_test(value, conditions.classes_in(body, pattern.cls))
    if isinstance(value.type, Union):
        return [
            (holds(value, number), member(value, number))
            for number in sorted((among or set()) - {IS_NONE})
        ]
    return [] if isinstance(test, Const) and not test.value else [(test, value)]


def _of_class(body: Body, value: Expr, pattern: ast.MatchClass, captures: Captures) -> Expr:
    cls, *_ = conditions.classes_in(body, pattern.cls)
    names = getattr(cls, "__match_args__", ("",) if cls in _MATCH_THEMSELVES else ())
    if len(pattern.patterns) > len(names):
        raise Refusal(f"{cls.__name__} takes {len(names)} patterns by position")
    parts = [
        *zip(names, pattern.patterns, strict=False),
        *zip(pattern.kwd_attrs, pattern.kwd_patterns, strict=True),
    ]
    found, before = _instances(body, value, pattern), len(captures)
    result: Expr = FALSE
    for test, each in found:
        for name, part in parts:
            test = both(
                test,
                _matches(
                    body, objects.attribute(body, each, name) if name else each, part, captures
                ),
            )
        result = both(result, test, "||")
    if len(found) > 1 and len(captures) > before:
        raise Refusal(f"several members of the union are {cls.__name__}; write a case for each")
    return result


def _of_sequence(body: Body, value: Expr, parts: list[ast.pattern], captures: Captures) -> Expr:
    test, _ = objects.instance_test(known(value), (list, tuple))
    if isinstance(test, Const) and not test.value:
        return test
    value = definite(body, value)
    star = next(
        (at for at, part in enumerate(parts) if isinstance(part, ast.MatchStar)), len(parts)
    )
    count, has_star = len(parts) - (star < len(parts)), star < len(parts)
    length = containers.length(value)
    if isinstance(length, Const) and (
        length.value < count or (length.value > count and not has_star)
    ):
        return FALSE
    if isinstance(value.type, Vector | Bag):
        test = both(test, Compute(BOOL, f"({{0}} {'>=' if has_star else '=='} {count})", [length]))
    for at, part in enumerate(parts):
        if not isinstance(part, ast.MatchStar):
            item = containers.item_at(body, value, Const(INT, at - len(parts) * (at > star)))
            test = both(test, _matches(body, item, part, captures))
        elif part.name:
            if kinds.is_tuple(value.type):
                raise Refusal("a kernel captures the rest only of a list; use *_ here")
            stop = Const(INT, star - count) if star < count else NO_VALUE
            captures.append(
                (part.name, containers.sliced(body, value, [Const(INT, star), stop, Const(INT, 1)]))
            )
    return test
