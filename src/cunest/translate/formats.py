"""Values as text: `str`, f-strings and `print`."""

import re

from cunest.schema.model import String
from cunest.translate import kinds, objects
from cunest.translate.body import Body
from cunest.translate.comparisons import is_shown_exactly
from cunest.translate.containers import encoding
from cunest.translate.conversions import cast, known, numeric
from cunest.translate.kinds import FLOAT, INT, STR, rank, shown
from cunest.translate.operators import concatenated
from cunest.translate.source import Refusal
from cunest.translate.tree import Compute, Const, Expr

_SPEC = re.compile(r"(?:(.)?([<>^=]))?(\+|-)?(0)?(\d+)?(,)?(?:\.(\d+))?([a-zA-Z%])?", re.DOTALL)
_BASES = {"d": "10", "x": "16", "X": "16, 'A'", "o": "8", "b": "2"}


def as_text(body: Body, value: Expr) -> Expr:
    if known(value).type == STR:
        return value
    if own := objects.special(body, value, "__str__"):
        return own
    if isinstance(value, Const) and value.type in (kinds.NONE, kinds.BOOL):
        return Const(STR, str(value.value))
    if not is_shown_exactly(value.type):
        if kinds.is_mixed(value.type):
            raise Refusal(
                "Python shows this in two ways, since it starts as another kind of number; start "
                "it as the kind that it becomes, as in 0.0, or apply float() or int()"
            )
        raise Refusal(f"a kernel shows numbers and str, not {shown(value.type)}; show its parts")
    if rank(value.type) == 1:
        return Compute(STR, "py::Text(py::Digits({0}))", [value])
    return Compute(STR, "py::shown({0})", [value])


def formatted(body: Body, value: Expr, spec: str) -> Expr:
    if not spec:
        return as_text(body, value)
    match = _SPEC.fullmatch(spec)
    kind = rank((value := numeric(body, value)).type)
    if not match or not (0 <= kind <= 2 or value.type == STR):
        raise _unknown(spec, value)
    fill, align, sign, zero, width, commas, places, style = match.groups()
    if isinstance(value.type, String):
        if sign or commas or align == "=" or style not in (None, "s"):
            raise _unknown(spec, value)
        text = value
        if places:
            text = Compute(STR, f"py::substring<py::Str>({{0}}, 0, {int(places)})", [value])
    elif style in ("f", "e", "%"):
        number = "{0} * 100" if style == "%" else "{0}"
        code = f"py::float_text({number}, '{style.replace('%', 'f')}', {int(places or 6)})"
        text = Compute(STR, code, [cast(value, FLOAT)])
    elif (
        kind < 2
        and not places
        and (style or "d") in _BASES
        and not (commas and style not in (None, "d"))
    ):
        digits = f"py::Text(py::Digits({{0}}, {_BASES[style or 'd']}))"
        text = Compute(STR, digits, [value if kind else cast(value, INT)])
    elif kind == 2 and not (style or places):
        text = as_text(body, value)
    else:
        raise _unknown(spec, value)
    if commas and width and (zero or (fill, align) == ("0", "=")):
        raise _unknown(spec, value)
    for is_wanted, code in ((commas, "py::grouped({0})"), (sign == "+", "py::with_sign({0})")):
        text = Compute(STR, code, [text]) if is_wanted else text
    text = concatenated([text, Const(STR, "%")], STR) if style == "%" else text
    align = align or ("<" if kind < 0 else "=" if zero else ">")
    return (
        padded(text, Const(STR, fill or zero or " "), align, Const(INT, int(width)))
        if width
        else text
    )


def padded(text: Expr, fill: Expr, align: str, width: Expr) -> Expr:
    code = f"py::padded<{encoding(text)}>({{0}}, {{1}}, '{align}', {{2}})"
    return Compute(text.type, code, [text, fill, width])


def _unknown(spec: str, value: Expr) -> Refusal:
    return Refusal(
        f"a kernel cannot format {shown(value.type)} with {spec!r}; it has fill, alignment, +, 0, "
        "a width, commas, and d, x, o, b, .Nf, .Ne and .N%"
    )


def print_(
    body: Body,
    *values: Expr,
    sep: Expr | None = None,
    end: Expr | None = None,
    flush: Expr | None = None,
) -> Expr:
    parts: list[Expr] = []
    for value in values:
        parts += [sep or Const(STR, " ")] * bool(parts) + [as_text(body, value)]
    parts.append(end or Const(STR, "\n"))
    if any(part.type != STR for part in parts):
        raise Refusal("sep and end must be str")
    return body.change("py::print({0})", [concatenated(parts, STR)], targets=0)
