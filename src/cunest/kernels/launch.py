"""Binds a launch's arguments, finds its device and owner, and queues it."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from itertools import repeat
from typing import Any

from cunest.backends.protocol import DEFAULT_STREAM
from cunest.compile.recipe import Dim3
from cunest.errors import ArgumentError, SchemaError
from cunest.kernels.call import Call, forget_moved, storage_of
from cunest.kernels.parameters import Parameter, ScalarBinder, packer
from cunest.kernels.pointers import PointerBinder
from cunest.kernels.runtime import Runtime
from cunest.nests.nest import Nest, parts
from cunest.nests.storage import Storage
from cunest.nests.view import View
from cunest.nests.view_index import ROOT


class Launch:
    """Apart from `Kernel`, so that the launches which a kernel remembers form no cycle with it."""

    def __init__(
        self, runtime: Runtime, declaration: str, signature: str, parameters: list[Parameter]
    ) -> None:
        self._runtime = runtime
        self._declaration = declaration
        self._signature = signature
        self._parameters = parameters
        self._binders = [each.bind for each in parameters]
        self._pack = packer(parameters, runtime.home.loaded.description.offsets(declaration))
        numbered = list(enumerate(self._binders))
        self._numbers = [(i, *bind.ready) for i, bind in numbered if isinstance(bind, ScalarBinder)]
        pointers = [(bind, i) for i, bind in numbered if isinstance(bind, PointerBinder)]
        is_simple = len(pointers) == 1 == len(parameters) - len(self._numbers)
        self._pointer = pointers[0] if is_simple else None

    def shaped(self, grid: Dim3, block: Dim3, shared: int, stream: object) -> Callable[..., None]:
        """What `kernel[...]` gives."""
        run = partial(self._run, grid, block, shared, stream)
        if grid[0] and not shared and stream is None and self._pointer:
            return self._with_shortcut(run, grid, block, *self._pointer)
        return run

    def _with_shortcut(
        self, run: Callable[..., None], grid: Dim3, block: Dim3, pointer: PointerBinder, at: int
    ) -> Callable[..., None]:
        """`run`, but quicker for one nest and numbers that are like those of an earlier launch.

        In a loop of small launches, a call to each binder would cost as much as the driver does.
        `relaunch` takes only a nest that this build was launched on, so the device is right.
        """
        count, pack, declaration = len(self._binders), self._pack, self._declaration
        home, numbers = self._runtime.home, self._numbers

        def launch(*args: Any, **keywords: object) -> None:
            if keywords or len(args) != count or type(nest := args[at]) is not Nest:
                return run(*args, **keywords)
            for position, plain, low, high, exact in numbers:
                value = args[position]
                if not ((type(value) is plain and low <= value <= high) or type(value) is exact):
                    return run(*args)
            values = [*args]
            storage, root_type, values[at] = parts(nest)
            whole = root_type is pointer.whole
            if not whole:
                if root_type is not pointer.listed or not (elements := storage.known.get(ROOT)):
                    return run(*args)
                values[at] = elements.address
            loaded = home.loaded
            function = loaded.functions.get(declaration)
            if function is None or not loaded.launcher.relaunch(
                function, grid, block, pack(*values), storage, home.heap_storage
            ):
                return run(*args)
            if storage.known and (whole or pointer.leads_on):
                forget_moved(storage, whole)

        return launch

    def _run(
        self, grid: Dim3, block: Dim3, shared: int, stream: object, /, *args: Any, **keywords: Any
    ) -> None:
        binders, owner = self._binders, keywords.pop("owner", None)
        if keywords:
            raise self._error(
                f"has no keyword {next(iter(keywords))!r}; arguments go by position, and a stream "
                "goes in kernel[grid, block, stream] or kernel.forall(n, stream)"
            )
        if len(args) != len(binders):
            raise self._error(f"takes {len(binders)} argument(s), got {len(args)}")
        call = Call(args, stream, owner)
        values: list[object] = []
        try:
            values += map(operator.call, binders, args, repeat(call))
        except (ArgumentError, SchemaError) as error:
            raise self._misfit(len(values), error) from None
        self._queue(grid, block, shared, self._pack(*values), call)
        for storage, with_root in call.exposed:
            forget_moved(storage, with_root)

    def _queue(self, grid: Dim3, block: Dim3, shared: int, params: bytes, call: Call) -> None:
        storages = call.storages
        owner = next(iter(storages), None) if call.owner is None else self._owner(call.owner, call)
        device = call.device_and_stream()[0] if owner is None else owner.device
        residence = self._runtime.residences.get(device) or self._runtime.on(device)
        loaded = residence.loaded
        heap = residence.storage() if owner is None or loaded.state else residence.open_heap()
        owner = owner or heap
        assert owner is not None
        for storage in storages:
            storage.check_open()
            if storage.device is not device:
                indices = f"{device.index} and {storage.device.index}"
                raise self._error(f"its nests are on different devices, {indices}")
        stream = DEFAULT_STREAM if call.stream is None else device.stream_handle(call.stream)
        if grid[0]:
            function = loaded.function(self._declaration)
            loaded.launcher.launch(
                function, grid, block, shared, stream, params, storages, owner, call.keep, heap
            )

    def _owner(self, owner: object, call: Call) -> Storage:
        if not isinstance(owner, Nest | View):
            raise self._error(f"owner must be a nest, not {type(owner).__name__}")
        storage = storage_of(owner)
        if storage not in call.storages:
            call.storages.append(storage)
            call.exposed.append((storage, True))
        return storage

    def _misfit(self, position: int, error: Exception) -> Exception:
        name = self._parameters[position].name
        subject = repr(name) if name else f"argument {position + 1}"
        if isinstance(error, SchemaError):
            return SchemaError(f"{self._signature}: {subject}: {error}")
        return self._error(f"{subject} {error}")

    def _error(self, problem: str) -> ArgumentError:
        return ArgumentError(f"{self._signature}: {problem}")
