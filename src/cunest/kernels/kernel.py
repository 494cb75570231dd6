"""A kernel, and the two ways to launch it."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial
from itertools import repeat
from typing import Any, NoReturn, SupportsIndex

from cunest.backends.code import Dim3
from cunest.backends.protocol import DEFAULT_STREAM
from cunest.errors import ArgumentError, SchemaError
from cunest.kernels.call import Call, forget_moved, storage_of
from cunest.kernels.parameters import Parameter, packer
from cunest.kernels.runtime import Runtime
from cunest.nests.nest import Nest
from cunest.nests.storage import Storage
from cunest.nests.view import View

FORALL_BLOCK = 256

_MAX_GRID = (2**31 - 1, 65535, 65535)
_MAX_BLOCK = (1024, 1024, 64)
_REMEMBERED_SHAPES = 64


class Kernel:
    """A `__global__` function, run as `kernel[grid, block](...)` or `kernel.forall(n)(...)`."""

    def __init__(
        self, runtime: Runtime, name: str, declaration: str, parameters: list[Parameter]
    ) -> None:
        self.name = name
        self.signature = f"{name}({', '.join(each.declaration for each in parameters)})"
        self._launch = _Launch(runtime, declaration, self.signature, parameters).run
        function = runtime.home.loaded.function(declaration)
        self._max_block, self._spare_shared = function.max_block, function.spare_shared
        self._shapes: dict[object, Callable[..., None]] = {}

    def __getitem__(self, shape: Any) -> Callable[..., None]:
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
        block = self._dimensions("block", block, _MAX_BLOCK)
        if (threads := math.prod(block)) > self._max_block:
            raise self._error(
                f"a block of {threads} threads is over its limit of {self._max_block}"
            )
        shared = self._number("shared_bytes", shared, 0, self._spare_shared)
        launch = partial(
            self._launch, self._dimensions("grid", grid, _MAX_GRID), block, shared, stream
        )
        return self._remember(shape, launch) if _is_plain(shape) else launch

    def forall(self, n: SupportsIndex, stream: object = None) -> Callable[..., None]:
        """A launch of at least `n` threads in one dimension. For 0 it only checks the arguments."""
        plain = stream is None and type(n) is int
        if plain and (known := self._shapes.get((None, n))):
            return known
        threads = min(FORALL_BLOCK, self._max_block)
        count = self._number("forall's n", n, 0, _MAX_GRID[0] * threads)
        threads = min(threads, -(-max(count, 1) // 32) * 32)
        launch = partial(self._launch, (-(-count // threads), 1, 1), (threads, 1, 1), 0, stream)
        return self._remember((None, n), launch) if plain else launch

    def __call__(self, *args: object, **keywords: object) -> NoReturn:
        raise self._error(
            "give it a shape first: kernel[grid, block](...) or kernel.forall(n)(...)"
        )

    def __repr__(self) -> str:
        return f"<cunest kernel {self.signature}>"

    def _remember(self, key: object, launch: Callable[..., None]) -> Callable[..., None]:
        if len(self._shapes) >= _REMEMBERED_SHAPES:
            self._shapes.clear()
        self._shapes[key] = launch
        return launch

    def _dimensions(self, what: str, given: object, limits: Dim3) -> Dim3:
        sizes = tuple(given) if isinstance(given, tuple | list) else (given,)
        if not 1 <= len(sizes) <= 3:
            raise self._error(f"the {what} has 1 to 3 dimensions, not {len(sizes)}")
        x, y, z = (
            self._number(f"the {what}'s {axis}", size, 1, limit)
            for axis, size, limit in zip("xyz", (*sizes, 1, 1), limits, strict=False)
        )
        return x, y, z

    def _number(self, what: str, given: Any, low: int, high: int) -> int:
        if not hasattr(given, "__index__") or not low <= operator.index(given) <= high:
            raise self._error(f"{what} must be an integer from {low} to {high}, not {given!r}")
        return operator.index(given)

    def _error(self, problem: str) -> ArgumentError:
        return ArgumentError(f"{self.signature}: {problem}")


class _Launch:
    """Apart from `Kernel`, so that the launches which a kernel remembers form no cycle with it."""

    def __init__(
        self, runtime: Runtime, declaration: str, signature: str, parameters: list[Parameter]
    ) -> None:
        self._runtime = runtime
        self._declaration = declaration
        self._signature = signature
        self._parameters = parameters
        self._binders = [each.bind for each in parameters]
        self._pack = packer(parameters)

    def run(
        self, grid: Dim3, block: Dim3, shared: int, stream: object, /, *args: Any, owner: Any = None
    ) -> None:
        """Every launch passes through here, so the usual case makes as few calls as it can."""
        binders = self._binders
        if len(args) != len(binders):
            raise self._error(f"takes {len(binders)} argument(s), got {len(args)}")
        call = Call(args, stream, owner)
        values: list[object] = []
        try:
            values += map(operator.call, binders, args, repeat(call))
        except (ArgumentError, SchemaError) as error:
            raise self._misfit(len(values), error) from None
        storages = call.storages
        payer = self._owner(owner, call) if owner is not None else storages[0] if storages else None
        device = call.device_and_stream()[0] if payer is None else payer.device
        residence = self._runtime.residences.get(device) or self._runtime.on(device)
        loaded = residence.loaded
        if payer is None or loaded.state or residence.heap_storage is not None:
            storages.append(residence.storage())
            payer = payer or storages[-1]
        if len(storages) > 1:
            storages = self._distinct(storages, payer)
        if not grid[0]:
            return payer.check_open()
        handle = DEFAULT_STREAM if stream is None else device.stream_handle(stream)
        function = loaded.functions.get(self._declaration) or loaded.function(self._declaration)
        loaded.launcher.launch(
            function, grid, block, shared, handle, self._pack(*values), storages, payer, call.keep
        )
        for storage, _ in call.exposed:
            if storage.known:
                return forget_moved(call.exposed)

    def _owner(self, owner: object, call: Call) -> Storage:
        if not isinstance(owner, Nest | View):
            raise self._error(f"owner must be a nest, not {type(owner).__name__}")
        storage = storage_of(owner)
        if storage not in call.storages:
            call.storages.append(storage)
            call.exposed.append((storage, True))
        return storage

    def _distinct(self, storages: list[Storage], payer: Storage) -> list[Storage]:
        for storage in storages:
            if storage.device is not payer.device:
                indices = f"{payer.device.index} and {storage.device.index}"
                raise self._error(f"its nests are on different devices, {indices}")
        return list(dict.fromkeys(storages))

    def _misfit(self, position: int, error: Exception) -> Exception:
        name = self._parameters[position].name
        subject = repr(name) if name else f"argument {position + 1}"
        if isinstance(error, SchemaError):
            return SchemaError(f"{self._signature}: {subject}: {error}")
        return self._error(f"{subject} {error}")

    def _error(self, problem: str) -> ArgumentError:
        return ArgumentError(f"{self._signature}: {problem}")


def _is_plain(shape: tuple[object, ...]) -> bool:
    """Whether `shape` is only numbers, so that to remember it keeps no stream alive."""
    return all(
        _is_plain(part) if type(part) is tuple else part is None or type(part) is int
        for part in shape
    )
