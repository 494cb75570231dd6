"""A module on each device: its loaded code, its heap and its variables.

A template kernel that is asked for later needs a new build. The module then moves to that build
with the values of its variables, so that all its kernels always share one copy of them.
"""

from __future__ import annotations

import contextlib
import dataclasses
import threading
from collections import Counter
from collections.abc import Mapping

import numpy as np

from cunest.backends.protocol import Device
from cunest.compile.recipe import Function, Program, Recipe
from cunest.errors import CompileError
from cunest.kernels.description import Description
from cunest.nests.launching import Launcher
from cunest.nests.module_heap import ModuleHeap
from cunest.nests.nest import Nest
from cunest.schema.model import Enum, Struct
from cunest.transfer import staging


class Loaded:
    """One build on one device."""

    def __init__(self, device: Device, description: Description) -> None:
        self.description = description
        self.program: Program = device.load(description.build.binary)
        self.launcher = Launcher(device, self.program)
        self.functions: dict[str, Function] = {}
        self.state: dict[str, tuple[int, int]] = {}
        """The address and size of each variable that can change."""
        for name, symbol in description.state:
            # The host's own variables are in the same symbol table.
            with contextlib.suppress(KeyError):
                self.state[name] = self.program.variable(symbol)

    def function(self, declaration: str) -> Function:
        if declaration not in self.functions:
            symbol = self.description.kernel(declaration).symbol
            self.functions[declaration] = self.program.function(symbol)
        return self.functions[declaration]


class Residence:
    """The module on one device."""

    def __init__(self, device: Device, description: Description) -> None:
        self.device = device
        self.loaded = Loaded(device, description)
        self.heap_storage: ModuleHeap | None = None
        """A module with variables has one from its first launch: that is how the host waits."""
        self._heap: Nest | None = None
        self._retired: list[Loaded] = []
        self._lock = threading.RLock()

    def open_heap(self) -> ModuleHeap | None:
        """The heap's storage, unless it was never needed or has been closed."""
        if self.heap_storage and self.heap_storage.closed:
            with self._lock:
                if self.heap_storage and self.heap_storage.closed:
                    self.heap_storage = self._heap = None
        return self.heap_storage

    def storage(self) -> ModuleHeap:
        """The heap's storage. It is made when first needed, and again after it is closed."""
        with self._lock:
            if (storage := self.heap_storage) is None or storage.closed:
                storage = ModuleHeap(self.device)
                self._heap, self.heap_storage = Nest(storage, None, 0), storage
            return storage

    def heap(self) -> Nest:
        with self._lock:
            self.storage()
            assert self._heap is not None
            return self._heap

    def address_of(self, variable: str) -> int:
        loaded = self.loaded
        return loaded.program.variable(loaded.description.variable(variable).symbol)[0]

    def require_movable(self, instance: str) -> None:
        """Variables are moved by name, so any that share one must still be as they began."""
        counts = Counter(name for name, _ in self.loaded.description.state)
        shared = [name for name in self.loaded.state if counts[name] > 1]
        if shared and self.heap_storage:
            raise CompileError(
                f"{instance} needs a new build, which would reset the variables that several "
                f"sources call {shared[0]!r}; name it before the module is first used"
            )

    def move_to(self, description: Description) -> None:
        old, new = self.loaded, Loaded(self.device, description)
        # Objects that the old code made may point to its virtual tables.
        self._retired.append(old)
        if not (old.state and self.heap_storage):
            self.loaded = new
            return
        with self.storage().settled():
            _copy_state(self.device, old.state, new.state)
            self.loaded = new


class Runtime:
    """What a module's kernels share. It refers to none of them, so it goes with the last."""

    def __init__(
        self, device: Device, recipe: Recipe, generated: Mapping[str, Struct | Enum]
    ) -> None:
        self._recipe = recipe
        self._generated = generated
        self._lock = threading.RLock()
        self.residences: dict[Device, Residence] = {}
        self.home = self.on(device)

    def on(self, device: Device) -> Residence:
        with self._lock:
            if device not in self.residences:
                self.residences[device] = Residence(device, self._describe(device, self._recipe))
            return self.residences[device]

    def instantiate(self, name: str) -> str:
        """Add the template kernel `name` to the module, and give its symbol in the home build."""
        with self._lock:
            if name not in self._recipe.instances:
                self.home.loaded.description.build.require_unchanged()
                for residence in self.residences.values():
                    residence.require_movable(name)
                recipe = dataclasses.replace(
                    self._recipe, instances=(*self._recipe.instances, name)
                )
                builds = {device: self._describe(device, recipe) for device in self.residences}
                for device, description in builds.items():
                    self.residences[device].move_to(description)
                self._recipe = recipe
            return self.home.loaded.description.build.binary.instances[name]

    def _describe(self, device: Device, recipe: Recipe) -> Description:
        return Description(device.compiler, recipe, self._generated)


def _copy_state(
    device: Device, old: Mapping[str, tuple[int, int]], new: Mapping[str, tuple[int, int]]
) -> None:
    """Copy each variable. A pointer in one that leads into another is moved with it."""
    moves = [(*old[name], new[name][0]) for name in old if name in new]
    for source, size, target in moves:
        data = np.empty(size, np.uint8)
        staging.receive(device, data, source, device.own_stream)
        words = data[: size - size % 8].view(np.uint64)
        before = words.copy()
        for start, length, moved in moves:
            inside = (before >= start) & (before < start + length)
            words[inside] = before[inside] - np.uint64(start) + np.uint64(moved)
        staging.send(device, target, data, device.own_stream)
    device.wait(device.own_stream)
