"""Turns the parts of CUDA's syntax that no macro can reach into C++. No line changes its number."""

import re
from typing import NamedTuple

from cunest.compile.cpu.source import Source

SHARED_PREFIX = "cunest_shared_"
"""A checked build gives the name of a shared variable to a reference, and this to the variable."""

_NOT_NAMES = frozenset(
    {"__attribute__", "alignas", "decltype", "noexcept", "cunest_bounds_marker", "__declspec"}
)
_NOT_QUALIFIERS = frozenset({"else", "return", "do"})
_SHARED = r"thread_local\s+__attribute__\s*\(\(retain,\s*cunest_shared_marker\)\)"
_EXACT = {
    "rcp": "1 / float",
    "rsqrt": "1 / __builtin_sqrtf",
    "ex2": "__builtin_exp2f",
    "lg2": "__builtin_log2f",
    **{name: f"__builtin_{name}f" for name in ("sqrt", "sin", "cos", "tanh")},
}
_APPROXIMATION = re.compile(
    rf'"\s*({"|".join(_EXACT)})\.approx(?:\.ftz)?\.f32(?:\.ftz)?\s+%0,\s*%1;\s*"'
    r'\s*:\s*"=f"\s*\(([^:]+)\)\s*:\s*"f"\s*\(([^:]+)\)'
)


class Kernel(NamedTuple):
    """A `__global__` function's definition, with the offsets of its brackets."""

    name: str
    parameters: tuple[int, int]
    body: tuple[int, int]
    bounds: str


def take_kernels(source: Source) -> list[Kernel]:
    """Replace each `__global__` and `__launch_bounds__`, and list the definitions."""
    for match in re.finditer(r"cunest_bounds_marker\s*\(", source.code):
        source.replace(match.start(), source.closing(match.end() - 1) + 1, "")
    kernels = []
    for match in re.finditer(r"cunest_global_marker", source.code):
        source.replace(*match.span(), "__attribute__((used, retain, noinline, noclone))")
        if kernel := _definition(source, match.start()):
            kernels.append(kernel)
    return kernels


def _definition(source: Source, start: int) -> Kernel | None:
    name, parameters = "", None
    for match in source.outermost(r"[({;]", start):
        at = match.start()
        if match[0] == "(" and parameters is None:
            word = _word_before(source, _before_template_arguments(source, at))[1]
            if word not in _NOT_NAMES:
                name, parameters = word, (at, source.closing(at))
        elif match[0] == "{" and parameters:
            head = _statement_start(source, start)
            bounds = re.compile(r"cunest_bounds_marker\s*\(").search(source.code, head, at)
            limits = bounds and source.one_line(bounds.end(), source.closing(bounds.end() - 1))
            return Kernel(name, parameters, (at, source.closing(at)), limits or "")
        elif match[0] != "(":
            break
    return None


def rewrite_launches(source: Source, shape: str) -> None:
    """Make `kernel<<<a, b>>>(args)` into `(shape(a, b), kernel(args))`."""
    for match in re.finditer(r"<<\s*<", source.code):
        if _word_before(source, match.start())[1] == "operator":
            continue
        end = next(source.outermost(r">\s*>\s*>\s*(?=\()|;", match.end()), None)
        if end is None or end[0] == ";":
            raise source.error(match.start(), "this '<<<' has no '>>>' with arguments after it")
        operands = source.one_line(match.end(), end.start())
        source.insert(_callee_start(source, match.start()), f" ({shape}({operands}), ")
        source.replace(match.start(), end.end(), "")
        source.insert(source.closing(end.end()) + 1, ")")


def _callee_start(source: Source, end: int) -> int:
    """Walks back over a name such as `ns::table[i].kernel<T>` or `(*pointer)`."""
    while True:
        at = _skip_space(source, end)
        if source.code[at - 1] in ")]":
            end = source.opening(at - 1)
            before, word = _word_before(source, end)
            # Brackets before these would be the condition of an `if`.
            called = word not in _NOT_QUALIFIERS if word else source.code[before - 1] == ">"
            if source.code[end] == "(" and not called:
                return end
            continue
        end = _word_before(source, _before_template_arguments(source, at))[0]
        before, word = _word_before(source, end)
        at = _skip_space(source, before if word == "template" else end)
        if source.code.endswith(("->", "."), 0, at):
            end = at - (1 if source.code[at - 1] == "." else 2)
        elif source.code.endswith("::", 0, at):
            end = at - 2
            word = _word_before(source, _before_template_arguments(source, end))[1]
            if not word or word in _NOT_QUALIFIERS:
                return end
        else:
            return end


def rewrite_shared(source: Source, checked: bool) -> None:
    """Make `extern __shared__ T a[];` a reference to the worker's buffer.

    A checked build reaches the others through references too, so that each access has a hook.
    """
    for match in re.finditer(_SHARED, source.code):
        start = _statement_start(source, match.start())
        end = source.code.find(";", match.end())
        # After a specifier, g++ takes only its own spelling of an alignment.
        if aligned := re.compile(r"alignas\s*\(").search(source.code, match.end(), end):
            source.replace(*aligned.span(), "__attribute__((aligned(")
            source.insert(source.closing(aligned.end() - 1), "))")
        declarators = _declarators(source, match.end(), end)
        if extern := re.compile(r"\bextern\b").search(source.code, start, end):
            if not declarators:
                raise source.error(match.start(), "cannot read this extern __shared__ declaration")
            source.replace(*extern.span(), "static")
            source.replace(*match.span(), "thread_local")
            for name, last in declarators:
                source.replace(*name.span(), f"(&{name[0]})")
                source.insert(last, f" = *(decltype(&{name[0]}))cunest_cpu_dynamic_shared()")
        elif checked:
            for name, _ in declarators:
                source.insert(name.start(), SHARED_PREFIX)
                hidden = f"::cunest::cpu::hide({SHARED_PREFIX}{name[0]})"
                source.insert(end + 1, f" static thread_local auto& {name[0]} = {hidden};")


def _declarators(source: Source, start: int, end: int) -> list[tuple[re.Match[str], int]]:
    """The name and the end of each. None if the declaration is not a plain one."""
    found = []
    for first, last in source.split(start, end):
        name, previous = None, ""
        for match in source.outermost(r"[A-Za-z_$][\w$]*|[;({=]", first):
            if match.start() >= last:
                break
            if match[0] in "({=" and previous not in _NOT_NAMES:
                return []
            previous = match[0]
            name = name if previous in _NOT_NAMES or previous == "(" else match
        if name is None:
            return []
        found.append((name, last))
    return found


def refuse_assembly(source: Source) -> None:
    """Inline PTX cannot run here, but for a trap, an empty statement and some approximations."""
    for match in re.finditer(r"asm(?:__)?(?:\s+\w*volatile\w*)?\s*\(", source.code):
        start, word = _word_before(source, match.start() + 3)
        before = source.code[_skip_space(source, start) - 1]
        statement = before in ";{})" or _word_before(source, start)[1] == "else"
        if word not in ("asm", "__asm") or not statement:
            continue
        end = source.closing(match.end() - 1)
        text = source.one_line(match.end(), end).strip()
        if call := _APPROXIMATION.fullmatch(text):
            source.replace(start, end + 1, f"({call[2]}) = {_EXACT[call[1]]}({call[3]})")
        elif not source.is_users(start):
            continue
        elif re.fullmatch(r'"\s*trap;\s*"', text):
            source.replace(start, end + 1, "__trap()")
        elif not re.match(r'""\s*(:|$)', text):
            raise source.error(start, f"inline PTX cannot run on the CPU: asm({text})")


def _statement_start(source: Source, at: int) -> int:
    while at and source.code[at - 1] not in ";{}":
        at -= 1
    return at


def _skip_space(source: Source, end: int) -> int:
    while end and source.code[end - 1].isspace():
        end -= 1
    return end


def _before_template_arguments(source: Source, end: int) -> int:
    end = _skip_space(source, end)
    return source.opening(end - 1) if source.code[end - 1] == ">" else end


def _word_before(source: Source, end: int) -> tuple[int, str]:
    start = end = _skip_space(source, end)
    while start and (source.code[start - 1].isalnum() or source.code[start - 1] in "_$"):
        start -= 1
    return start, source.code[start:end]
