"""The source of a Python function, and the refusals that point into it."""

from __future__ import annotations

import ast
import functools
import linecache
import types
from typing import Any, NamedTuple

from cunest.errors import CompileError


class At(NamedTuple):
    """A place in the user's source."""

    file: str
    lines: list[str]
    node: Any

    @property
    def line(self) -> int:
        return int(self.node.lineno)

    def shown(self) -> str:
        node, text = self.node, self.lines[self.line - 1].rstrip()
        end = node.end_col_offset if node.end_lineno == node.lineno else None
        before, marked = (
            text.encode()[part].decode()
            for part in (slice(node.col_offset), slice(node.col_offset, end))
        )
        return f"    {text.lstrip()}\n    {' ' * len(before.lstrip())}{'^' * max(len(marked), 1)}"


class Refusal(Exception):
    """Code that would not give Python's answer. The message says what to write instead."""

    def __init__(self, message: str, at: At | None = None) -> None:
        super().__init__(message)
        self.at = at
        self.calls: tuple[At, ...] = ()

    def called_from(self, at: At) -> Refusal:
        outer = Refusal(str(self), self.at)
        outer.calls = (*self.calls, at)
        return outer

    def as_error(self) -> CompileError:
        assert self.at
        lines = [f"{self.at.file}:{self.at.line}: {self}", self.at.shown()]
        lines += [f"called from {at.file}:{at.line}\n{at.shown()}" for at in self.calls[:3]]
        return CompileError("\n".join(lines))


def lines_of(function: types.FunctionType) -> list[str]:
    return linecache.getlines(function.__code__.co_filename, function.__globals__)


def definition_of(function: types.FunctionType, lines: list[str]) -> At:
    code = function.__code__
    name, file = function.__qualname__, code.co_filename
    if not lines:
        raise Refusal(
            f"Python has no source for {name}, which is from {file}; define it in a file or in a "
            "notebook's cell, not in `python -c`, `exec` or the plain prompt"
        )
    found = _definitions("".join(lines)).get((code.co_firstlineno, code.co_name), [])
    if len(found) > 1:
        raise Refusal(
            f"several lambdas start at {file}:{code.co_firstlineno}; use def for this one"
        )
    if not found or not {*code.co_names} <= _words(found[0]) | _implied(code):
        raise Refusal(f"{file} has changed since {name} was defined; load it again")
    return At(file, lines, found[0])


@functools.lru_cache(maxsize=32)
def _definitions(text: str) -> dict[tuple[int, str], list[ast.AST]]:
    try:
        waiting: list[ast.AST] = [ast.parse(text)]
    except SyntaxError:
        return {}
    found: dict[tuple[int, str], list[ast.AST]] = {}
    for node in waiting:
        if isinstance(node, ast.FunctionDef):
            first = min([node.lineno, *(each.lineno for each in node.decorator_list)])
            found.setdefault((first, node.name), []).append(node)
        elif isinstance(node, ast.Lambda):
            found.setdefault((node.lineno, "<lambda>"), []).append(node)
        if "lambda" in text or not isinstance(node, ast.expr):
            waiting += ast.iter_child_nodes(node)
    return found


def _words(definition: ast.AST) -> set[str]:
    return {getattr(node, "id", None) or getattr(node, "attr", "") for node in ast.walk(definition)}


def _implied(code: types.CodeType) -> set[str]:
    """Names that are not spelled so in the source: private ones, imports, and pytest's own."""
    is_rewritten = any(name.startswith("@py") for name in code.co_names)
    return {n for n in code.co_names if is_rewritten or "__" in n or n in code.co_varnames}
