"""`kernel.python`: a Python kernel's launches, run as plain Python."""

from __future__ import annotations

import functools
import math
import types
from collections.abc import Callable, Sized
from typing import Any, Generic, ParamSpec, cast

from cunest.compile.recipe import MAX_BLOCK, MAX_GRID, Dim3
from cunest.errors import ArgumentError
from cunest.kernels.kernel import FORALL_BLOCKS, dimensions, whole
from cunest.nest import Nest
from cunest.threads import Block

P = ParamSpec("P")


class OnHost(Generic[P]):
    """Runs a kernel's function on host objects, one thread after another."""

    def __init__(self, function: types.FunctionType) -> None:
        self._function = function

    def __call__(self, n: int | Sized) -> Callable[P, None]:
        """As `forall`: `n` threads, or one for each item of a list."""
        is_container = isinstance(n, Sized) and not isinstance(n, tuple)
        count = len(cast(Sized, n)) if is_container else whole("n", thread_count(n), 0, 2**62)
        block = min(*FORALL_BLOCKS[1], -(-max(count, 1) // 32) * 32)
        return self._launch((-(-count // block), 1, 1), (block, 1, 1), count)

    def __getitem__(self, shape: Any) -> Callable[P, None]:
        if not (isinstance(shape, tuple) and len(shape) >= 2):
            raise ArgumentError("index it as kernel.python[grid, block]")
        grid = dimensions("grid", shape[0], MAX_GRID)
        block = dimensions("block", shape[1], MAX_BLOCK)
        return self._launch(grid, block, math.prod(grid) * math.prod(block))

    def _launch(self, grid: Dim3, block: Dim3, count: int) -> Callable[P, None]:
        def launch(*args: P.args, **keywords: P.kwargs) -> None:
            if any(isinstance(each, Nest) for each in args):
                raise ArgumentError("kernel.python takes host objects; pass nest.to_host()")
            run, size = functools.partial(self._function, *args, **keywords), math.prod(block)
            for number in range(math.prod(grid)):
                Block(run, grid, block, number, min(size, count - number * size)).run()

        return launch


def thread_count(n: Any) -> Any:
    """A shape counts as its product. Anything else is left for the launch to check."""
    is_shape = type(n) is not int and isinstance(n, tuple | list)
    return math.prod(whole("forall's shape", each, 0, 2**62) for each in n) if is_shape else n
