"""A kernel, and the two ways to launch it."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, SupportsIndex, TypeAlias

from cunest.compile.recipe import MAX_BLOCK, MAX_GRID, Dim3
from cunest.devices.arrays import as_integer
from cunest.devices.streams import handle_of
from cunest.errors import ArgumentError
from cunest.kernels.arguments import part_of
from cunest.kernels.covering import covering, host_length
from cunest.kernels.launch import make_launcher
from cunest.kernels.loader import Loader
from cunest.kernels.parameters import Parameter
from cunest.nest import Nest
from cunest.views.access import Part
from cunest.views.base import View

Shaped: TypeAlias = Callable[..., None]
"""A kernel with its shape, which takes the arguments and `owner=`."""

FORALL_BLOCKS = {1: (256,), 2: (32, 8), 3: (16, 4, 4)}

_REMEMBERED_SHAPES = 64


class Kernel:
    """A `__global__` function, run as `kernel[grid, block](...)` or `kernel.forall(n)(...)`."""

    def __init__(
        self,
        loader: Loader,
        name: str,
        declaration: str,
        parameters: list[Parameter],
        python: tuple[str, int] | None = None,
    ) -> None:
        """A Python kernel has its own signature, and names the argument that is its owner."""
        self.name = name
        declared = f"{name}({', '.join(p.declaration for p in parameters)})"
        self.signature, owner = python or (declared, None)
        self._launcher = make_launcher(loader, declaration, self.signature, parameters, owner)
        function = loader.home.code.function(declaration)
        self._max_block, self._max_shared = function.max_threads, function.max_shared
        self._shapes: dict[object, Shaped] = {}
        self._sizes: dict[object, Shaped] = {}

    def __getitem__(self, shape: Any) -> Shaped:
        """`kernel[grid, block, stream, shared_bytes]`. The last two are optional."""
        try:
            return self._shapes[shape]
        except (KeyError, TypeError):
            pass
        if not (isinstance(shape, tuple) and 2 <= len(shape) <= 4):
            raise self._error(
                "index it as kernel[grid, block] or [grid, block, stream, shared_bytes]"
            )
        grid, block, stream, shared = shape + (None, 0)[len(shape) - 2 :]
        block = self._dimensions("block", block, MAX_BLOCK)
        if (threads := math.prod(block)) > self._max_block:
            raise self._error(
                f"a block of {threads} threads is over its limit of {self._max_block}"
            )
        grid = self._dimensions("grid", grid, MAX_GRID)
        shared = self._number("shared_bytes", shared, 0, self._max_shared)
        launch = self._launcher.configure(grid, block, shared, handle_of(stream), stream)
        return _remember(self._shapes, shape, launch) if _is_plain(shape) else launch

    def forall(
        self, n: SupportsIndex | Sequence[SupportsIndex] | View | Nest[Any], stream: object = None
    ) -> Shaped:
        """A launch of at least `n` threads. For 0 it only checks the arguments.

        `(width, height)` or `(width, height, depth)` covers that many in x, y and z. A list's view
        covers its length as it is when the kernel runs, and does not wait.
        """
        plain = stream is None and type(n) is int
        if plain and (known := self._sizes.get(n)):
            return known
        if isinstance(n, View | Nest):
            return self._covering(part_of(n), stream)
        sizes = tuple(n) if isinstance(n, tuple | list) else (n,)
        if len(sizes) not in FORALL_BLOCKS:
            raise self._error(f"forall covers 1 to 3 dimensions, not {len(sizes)}")
        grid, block, room = [1, 1, 1], [1, 1, 1], self._max_block
        for axis, (given, most) in enumerate(zip(sizes, FORALL_BLOCKS[len(sizes)], strict=True)):
            what = "forall's n" if len(sizes) == 1 else f"forall's {'xyz'[axis]}"
            count = self._number(what, given, 0, MAX_GRID[axis] * min(most, room))
            step = 32 if len(sizes) == 1 else 1
            block[axis] = min(most, room, -(-max(count, 1) // step) * step)
            grid[axis], room = -(-count // block[axis]), room // block[axis]
        x, y, z = grid if all(grid) else (0, 1, 1)
        shape = (x, y, z), (block[0], block[1], block[2])
        launch = self._launcher.configure(*shape, 0, handle_of(stream), stream).counting(count)
        return _remember(self._sizes, n, launch) if plain else launch

    def __call__(self, *args: object, **keywords: object) -> NoReturn:
        raise self._error(
            "give it a shape first: kernel[grid, block](...) or kernel.forall(n)(...)"
        )

    def __repr__(self) -> str:
        return f"<cunest kernel {self.signature}>"

    def _covering(self, part: Part, stream: object) -> Shaped:
        if (length := host_length(part)) is not None:
            return self.forall(length, stream)
        block, handle = (min(*FORALL_BLOCKS[1], self._max_block), 1, 1), handle_of(stream)
        return covering(self._launcher.configure((1, 1, 1), block, 0, handle, stream), part, handle)

    def _dimensions(self, what: str, given: object, limits: Dim3) -> Dim3:
        return dimensions(what, given, limits, f"{self.signature}: ")

    def _number(self, what: str, given: Any, low: int, high: int) -> int:
        return whole(f"{self.signature}: {what}", given, low, high)

    def _error(self, problem: str) -> ArgumentError:
        return ArgumentError(f"{self.signature}: {problem}")


def dimensions(what: str, given: object, limits: Dim3, of: str = "") -> Dim3:
    sizes = tuple(given) if isinstance(given, tuple | list) else (given,)
    if not 1 <= len(sizes) <= 3:
        raise ArgumentError(f"{of}the {what} has 1 to 3 dimensions, not {len(sizes)}")
    x, y, z = (
        whole(f"{of}the {what}'s {axis}", size, 1, limit)
        for axis, size, limit in zip("xyz", (*sizes, 1, 1), limits, strict=False)
    )
    return x, y, z


def whole(what: str, given: Any, low: int, high: int) -> int:
    if (number := as_integer(given)) is None or not low <= number <= high:
        raise ArgumentError(f"{what} must be an integer from {low} to {high}, not {given!r}")
    return number


def _remember(known: dict[object, Shaped], key: object, launch: Shaped) -> Shaped:
    if len(known) >= _REMEMBERED_SHAPES:
        known.clear()
    known[key] = launch
    return launch


def _is_plain(shape: tuple[object, ...]) -> bool:
    """Whether `shape` is only numbers, so that to remember it keeps no stream alive."""
    return all(
        _is_plain(part) if type(part) is tuple else part is None or type(part) is int
        for part in shape
    )
