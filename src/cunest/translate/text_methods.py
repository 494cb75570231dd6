"""The methods of `str` and `bytes`."""

from collections.abc import Callable

from cunest.schema.model import FixedArray, Type, Vector
from cunest.translate import containers, loops, operators
from cunest.translate.body import Body
from cunest.translate.comparisons import both
from cunest.translate.constants import literal
from cunest.translate.containers import encoding
from cunest.translate.conversions import definite, integer
from cunest.translate.formats import padded
from cunest.translate.kinds import BOOL, BYTES, INT, NONE, STR, UNKNOWN, shown
from cunest.translate.source import Refusal
from cunest.translate.tree import FALSE, MINUS_ONE, NO_VALUE, TRUE, Compute, Const, Expr, Name, Part

Method = Callable[..., Expr]


def _like(body: Body, text: Expr, other: Expr) -> Expr:
    if (other := definite(body, other)).type != text.type:
        raise Refusal(f"expected {shown(text.type)}, got {shown(other.type)}")
    return other


def _compute(type: Type, code: str, text: Expr, *others: Expr) -> Expr:
    """`Is` in the code stands for the text's encoding."""
    return Compute(type, code.replace("<Is", f"<{encoding(text)}"), [text, *others])


def _within(body: Body, text: Expr, start: Expr, stop: Expr) -> Expr:
    ends = containers.slice_ends(body, [start, stop, NO_VALUE])
    return text if start is stop is NO_VALUE else containers.sliced(body, text, ends)


def _finding(last: bool, must: bool) -> Method:
    def find(
        body: Body, text: Expr, part: Expr, start: Expr = NO_VALUE, stop: Expr = NO_VALUE
    ) -> Expr:
        code = f"py::find_text<Is, {str(last).lower()}>({{0}}, {{1}}, {{2}}, {{3}})"
        ends = containers.slice_ends(body, [start, stop, NO_VALUE])[:2]
        return _compute(
            INT,
            f"py::found({code}, PY_HERE)" if must else code,
            text,
            _like(body, text, part),
            *ends,
        )

    return find


def _at_end(name: str) -> Method:
    def test(body: Body, text: Expr, parts: Expr, start: Expr = NO_VALUE) -> Expr:
        found: Expr = FALSE
        for part in containers.fixed_items(body, parts) or [parts]:
            args = [_within(body, text, start, NO_VALUE), _like(body, text, part)]
            found = both(found, Compute(BOOL, f"py::Text({{0}}).{name}({{1}})", args), "||")
        if start is NO_VALUE:
            return found
        return both(
            Compute(BOOL, "({0} <= {1})", [integer(body, start), containers.length(text)]),
            found,
        )

    return test


def _stripping(left: str, right: str) -> Method:
    def strip(body: Body, text: Expr, these: Expr = NO_VALUE) -> Expr:
        code = f"py::stripped<{encoding(text)}, {left}, {right}>({{0}}, {{1}})"
        return Part(
            text.type, code, [text, these if these.type == NONE else _like(body, text, these)]
        )

    return strip


def _split(body: Body, text: Expr, sep: Expr = NO_VALUE, maxsplit: Expr = MINUS_ONE) -> Expr:
    sep = sep if sep.type == NONE else _like(body, text, sep)
    return _compute(
        Vector(text.type),
        "py::split<Is>({0}, {1}, {2}, PY_HERE)",
        text,
        sep,
        integer(body, maxsplit),
    )


def _join(body: Body, glue: Expr, parts: Expr) -> Expr:
    glue, started = body.held(glue), body.variable("started")
    made, is_started = containers.empty(body, glue.type, "joined"), body.assign(started, FALSE)

    def add(part: Expr) -> None:
        assert isinstance(made, Name)
        body.assign(made.variable, operators.concatenated([made, part], glue.type))

    def visit(part: Expr) -> None:
        if not (isinstance(glue, Const) and not glue.value):
            body.branch(is_started, lambda: add(glue))
            body.assign(started, TRUE)
        if part.type != UNKNOWN:
            add(_like(body, glue, part))

    loops.iterable(body, parts).each(body, visit)
    return made


def _replace(body: Body, text: Expr, old: Expr, new: Expr, count: Expr = MINUS_ONE) -> Expr:
    args = _like(body, text, old), _like(body, text, new), integer(body, count)
    return _compute(text.type, "py::replaced<Is>({0}, {1}, {2}, {3})", text, *args)


def _all_are(name: str) -> Method:
    def test(body: Body, text: Expr) -> Expr:
        if name == "isspace":
            rest = "py::stripped<Is, true, false>({0}, py::None())"
            return _compute(BOOL, f"(!py::Text({{0}}).empty() && {rest}.empty())", text)
        return _compute(BOOL, f"py::all_in<Is>({{0}}, ascii_{name}, unicode_{name})", text)

    return test


def _count_in(name: str) -> str:
    return f"py::count_in<Is>({{0}}, ascii_{name}, unicode_{name})"


# Title case counts the upper-case letters too.
_UPPER, _LOWER, _TITLE = map(_count_in, ("isupper", "islower", "istitle"))
_IS_UPPER = f"({_UPPER} && !{_LOWER} && {_TITLE} == {_UPPER})"


def _justifying(align: str) -> Method:
    def justify(body: Body, text: Expr, width: Expr, fill: Expr | None = None) -> Expr:
        space = literal(b" " if text.type == BYTES else " ")
        if not isinstance(fill := fill or space, Const) or len(fill.value) != 1:
            raise Refusal("the fill must be one constant character")
        return padded(text, _like(body, text, fill), align, integer(body, width))

    return justify


def _recoding(type: Type, code: str) -> Method:
    def recode(body: Body, text: Expr, encoding: Expr | None = None) -> Expr:
        if encoding and str(getattr(encoding, "value", "")).lower() not in ("utf-8", "utf8"):
            raise Refusal("a kernel's text is UTF-8; leave the encoding out")
        return Part(type, code, [text])

    return recode


def _taking_text(type: Type | None, code: str) -> Method:
    """With no type, the result is a part of the text."""

    def method(body: Body, text: Expr, other: Expr) -> Expr:
        other = _like(body, text, other)
        return _compute(type, code, text, other) if type else Part(text.type, code, [text, other])

    return method


_OF_TEXT: dict[str, Method] = {
    "find": _finding(False, False),
    "rfind": _finding(True, False),
    "index": _finding(False, True),
    "rindex": _finding(True, True),
    "count": _taking_text(INT, "py::count_text<Is>({0}, {1})"),
    "startswith": _at_end("starts_with"),
    "endswith": _at_end("ends_with"),
    "removeprefix": _taking_text(None, "py::without_prefix({0}, {1})"),
    "removesuffix": _taking_text(None, "py::without_suffix({0}, {1})"),
    "strip": _stripping("true", "true"),
    "lstrip": _stripping("true", "false"),
    "rstrip": _stripping("false", "true"),
    "split": _split,
    "splitlines": lambda body, text: _compute(Vector(text.type), "py::split_lines<Is>({0})", text),
    "partition": lambda body, text, sep: _compute(
        FixedArray(text.type, 3), "py::partition({0}, {1}, PY_HERE)", text, _like(body, text, sep)
    ),
    "join": _join,
    "replace": _replace,
    "lower": lambda body, text: _compute(
        text.type, "py::recased<Is>({0}, 'A', unicode_lower, PY_HERE)", text
    ),
    "upper": lambda body, text: _compute(
        text.type, "py::recased<Is>({0}, 'a', unicode_upper, PY_HERE)", text
    ),
    "islower": lambda body, text: _compute(BOOL, f"({_LOWER} && !{_TITLE})", text),
    "isupper": lambda body, text: _compute(BOOL, _IS_UPPER, text),
    "isascii": lambda body, text: _compute(BOOL, "py::is_ascii({0})", text),
    **{name: _all_are(name) for name in ("isalpha", "isalnum", "isdigit", "isspace")},
    "ljust": _justifying("<"),
    "rjust": _justifying(">"),
    "zfill": lambda body, text, width: padded(text, Const(STR, "0"), "=", integer(body, width)),
}
OF_STR = _OF_TEXT | {name: _all_are(name) for name in ("isdecimal", "isnumeric")}
OF_STR["encode"] = _recoding(BYTES, "py::Text({0})")
OF_BYTES = _OF_TEXT | {"decode": _recoding(STR, "py::decoded({0}, PY_HERE)")}
