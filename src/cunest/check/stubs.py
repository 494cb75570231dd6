"""Makes each kernel of a whole program launch its own body, as cpu/program.hpp describes."""

from __future__ import annotations

import re

from cunest.backends.cpu import rewrite
from cunest.backends.cpu.source import Source, quote

_QUALIFIERS = frozenset({"const", "volatile", "register", "__restrict__", "__restrict"})
_TAGS = frozenset({"struct", "class", "union", "enum", "typename"})
_BUILT_IN = frozenset(
    {"void", "bool", "char", "short", "int", "long", "signed", "unsigned", "float", "double"}
)
_TOKEN = re.compile(r"[A-Za-z_$][\w$]*|::|\.\.\.|\S")


def add_stubs(source: Source) -> None:
    for kernel in rewrite.take_kernels(source):
        start, end = kernel.parameters
        declarations, names = [], []
        if source.code[start + 1 : end].strip() not in ("", "void"):
            for index, (first, last) in enumerate(source.split(start + 1, end)):
                name, gap = _name_of(source, first, last)
                declarations.append(source.one_line(first, last))
                if gap is not None:
                    own = f" cunest_parameter_{index} "
                    source.insert(gap, own)
                    declarations[-1] = (
                        source.one_line(first, gap) + own + source.one_line(gap, last)
                    )
                    name = own + name
                names.append(name)
        signature = "decltype(cunest_kernel::body)"
        entry = f"::cunest::cpu::Caller<{signature}>::entry({kernel.bounds})"
        arguments = ", ".join([quote(kernel.name), "cunest_kernel::body", entry, *names])
        opening = f"struct cunest_kernel {{ static void body({', '.join(declarations)}) {{"
        source.insert(kernel.body[0] + 1, opening)
        source.insert(
            kernel.body[1], f"}} }}; ::cunest::cpu::Stub<{signature}>::launch({arguments});"
        )
        for match in re.compile(r"\b__(func|FUNCTION)__\b").finditer(source.code, *kernel.body):
            source.replace(*match.span(), quote(kernel.name))


def _name_of(source: Source, start: int, end: int) -> tuple[str, int | None]:
    """A parameter's name, with `...` after it for a pack. If it has none, where one can go."""
    at, typed, qualified, angles, pack = start, False, False, 0, ""
    while token := _TOKEN.search(source.code, at, end):
        word, at = token[0], token.end()
        if angles or word == "<":
            angles += (word == "<") - (word == ">")
            at = source.closing(token.start()) + 1 if word == "(" else at
        elif word in ("__attribute__", "decltype", "alignas"):
            typed |= word == "decltype"
            at = source.closing(source.code.index("(", at)) + 1
        elif source.code.startswith("[[", token.start()):
            at = source.closing(token.start()) + 1
        elif word in ("=", "[", ")"):
            return pack, token.start()
        elif word == "...":
            pack = word
        elif word == "::":
            qualified = True
        elif (word[0].isalpha() or word[0] in "_$") and word not in _QUALIFIERS | _TAGS:
            if typed and not qualified and word not in _BUILT_IN:
                return word + pack, None
            typed, qualified = True, qualified and word == "template"
    return pack, end
