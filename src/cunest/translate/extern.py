"""A device function in C++ that Python kernels can call."""

import functools
import inspect
import types
from collections.abc import Mapping
from typing import Any

from cunest.schema.model import Type
from cunest.translate.kinds import NONE
from cunest.translate.signatures import parameter_type
from cunest.translate.source import Refusal


class Extern:
    """Outside a kernel, a call runs the stub's own body."""

    def __init__(self, source: str, stub: types.FunctionType, scope: Mapping[str, object]) -> None:
        functools.update_wrapper(self, stub)
        self.source, self.stub, self.name, self._scope = source, stub, stub.__name__, scope

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return self.stub(*args, **keywords)

    def types(self) -> list[Type]:
        """Those of its parameters, and then its result's."""
        names = [*inspect.signature(self.stub).parameters, "return"]
        given = self.stub.__annotations__
        if lacking := [name for name in names if name not in given]:
            raise Refusal(f"{self.name} is extern, so annotate its {lacking[0]!r}")
        return [
            NONE
            if given[name] in (None, "None")
            else parameter_type(self.stub, given[name], self._scope)
            for name in names
        ]
