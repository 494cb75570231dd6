"""Evaluates annotations that are written as text."""

import builtins
import inspect
import sys
from collections.abc import Iterator, Mapping
from typing import Any


def evaluate(text: str, owner: type | None, known: Mapping[str, type]) -> Any:
    """The value of the annotation `text`, which appears in the class `owner`.

    `known` has the classes that the caller has met, for names that no scope explains.
    """
    return eval(text, {}, _Names(owner, known))


class _Names(dict[str, Any]):
    def __init__(self, owner: type | None, known: Mapping[str, type]) -> None:
        self._owner = owner
        self._known = known

    def __missing__(self, name: str) -> Any:
        for scope in self._scopes():
            if name in scope:
                return scope[name]
        raise KeyError(name)

    def _scopes(self) -> Iterator[Mapping[str, Any]]:
        if (owner := self._owner) is not None:
            yield {owner.__name__: owner}
            fields = getattr(owner, "__dataclass_fields__", {})
            yield {k: v for k, v in vars(owner).items() if isinstance(v, type) and k not in fields}
            yield {param.__name__: param for param in getattr(owner, "__type_params__", ())}
            yield from _enclosing_scopes(owner)
            yield getattr(sys.modules.get(owner.__module__), "__dict__", {})
        yield vars(builtins)
        yield self._known


def _enclosing_scopes(owner: type) -> Iterator[Mapping[str, Any]]:
    """The variables of the running code that defined `owner`.

    A class keeps no link to the function or `exec` that made it, so they are found on the stack.
    """
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_globals.get("__name__", "builtins") == owner.__module__:
            if owner.__qualname__.startswith(f"{frame.f_code.co_qualname}.<locals>."):
                yield frame.f_locals
            if frame.f_globals.get(owner.__name__) is owner:
                yield frame.f_globals
        frame = frame.f_back
