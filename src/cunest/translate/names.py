"""Which names of a definition are its own, and which it takes from around it."""

import ast
import functools
from collections.abc import Iterator

Definition = ast.FunctionDef | ast.Lambda


@functools.lru_cache(maxsize=1024)
def assigned_names(code: ast.AST) -> frozenset[str]:
    """Of a definition, they are apart from its parameters, unless it assigns them too."""
    inside = code.body if isinstance(code, Definition) else code
    waiting: list[ast.AST] = list(inside) if isinstance(inside, list) else [inside]
    names = set()
    for node in waiting:
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.FunctionDef | ast.MatchAs | ast.MatchStar) and node.name:
            names.add(node.name)
        if isinstance(node, ast.comprehension):
            waiting += [node.iter, *node.ifs]
        elif not isinstance(node, ast.FunctionDef | ast.Lambda):
            waiting += ast.iter_child_nodes(node)
    return frozenset(names)


def parameters_of(definition: Definition) -> list[ast.arg]:
    given = definition.args
    return [*given.posonlyargs, *given.args, *given.kwonlyargs]


@functools.lru_cache(maxsize=1024)
def used_names(definition: Definition) -> frozenset[str]:
    """Those that it reads and does not own, and perhaps some of its comprehensions' own."""
    own = assigned_names(definition) | {each.arg for each in parameters_of(definition)}
    return frozenset(names_in(definition)) - own


def names_in(node: ast.AST) -> Iterator[str]:
    return (each.id for each in ast.walk(node) if isinstance(each, ast.Name))
