"""A module on each device: its loaded code, its heap and its variables.

A template kernel that is asked for later needs a new build. The module then moves to that build
with the values of its variables, so that all its kernels always share one copy of them.
"""

import dataclasses
import threading
from collections import Counter
from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

import numpy as np

from cunest import _native
from cunest._native import Device
from cunest.compile import elf
from cunest.compile.recipe import Recipe
from cunest.devices.code import compiler_of, provide_service
from cunest.errors import CompileError
from cunest.kernels.description import Description
from cunest.nest import Nest
from cunest.schema.model import Enum, Struct

_RECURSION_STACK_BYTES = 4096


class LoadedCode:
    """One build on one device."""

    def __init__(self, device: Device, description: Description) -> None:
        self.description = description
        self.module = _native.Module(device, description.build.binary.image)
        if elf.has_unbounded_stack(description.build.binary.image):
            device.enlarge_stacks(_RECURSION_STACK_BYTES)
        # The host's own variables are in the same symbol table, and are not found.
        found = ((name, self.module.variable(symbol)) for name, symbol in description.state)
        self.state = {name: extent for name, extent in found if extent}
        """The address and size of each variable that can change."""
        self.module.has_variables = bool(self.state)
        self._functions: dict[str, _native.Function] = {}

    def function(self, declaration: str) -> _native.Function:
        if declaration not in self._functions:
            symbol = self.description.kernel(declaration).symbol
            self._functions[declaration] = self.module.function(symbol)
        return self._functions[declaration]


class DeviceModule:
    """The module on one device."""

    def __init__(self, device: Device, description: Description) -> None:
        self.device = device
        self.code = LoadedCode(device, description)
        self._heap: Nest[Any] | None = None
        self._retired: list[LoadedCode] = []
        self._lock = threading.RLock()

    def heap(self) -> Nest[Any]:
        """It is made when first needed, and again after it is closed.

        A module with variables has one from its first launch: that is how the host waits.
        """
        with self._lock:
            if self._heap is None or self._heap._core.closed:
                self._heap = Nest(_native.Nest(self.device, rootless=True))
                self.code.module.heap = self._heap._core
            return self._heap

    def address_of(self, variable: str) -> int:
        code = self.code
        found = code.module.variable(code.description.variable(variable).symbol)
        assert found
        return found[0]

    def require_movable(self, instance: str) -> None:
        """Variables are moved by name, so any that share one must still be as they began."""
        counts = Counter(name for name, _ in self.code.description.state)
        shared = [name for name in self.code.state if counts[name] > 1]
        if shared and self._heap:
            raise CompileError(
                f"{instance} needs a new build, which would reset the variables that several "
                f"sources call {shared[0]!r}; name it before the module is first used"
            )

    def move_to(self, description: Description) -> None:
        old, new = self.code, LoadedCode(self.device, description)
        # Objects that the old code made may point to its virtual tables.
        self._retired.append(old)
        with self.heap()._core.settled() if old.state and self._heap else nullcontext() as used:
            if used:
                _copy_state(self.device, old.state, new.state)
            with self._lock:
                new.module.heap = old.module.heap
                self.code, old.module.superseded = new, True


class Loader:
    """What a module's kernels share. It refers to none of them, so it goes with the last."""

    def __init__(
        self, device: Device, recipe: Recipe, generated: Mapping[str, Struct | Enum]
    ) -> None:
        self._recipe = recipe
        self._generated = generated
        self._lock = threading.RLock()
        self._loaded: dict[Device, DeviceModule] = {}
        self.home = self.on(device)

    def on(self, device: Device) -> DeviceModule:
        with self._lock:
            if device not in self._loaded:
                self._loaded[device] = DeviceModule(device, self._describe(device, self._recipe))
            return self._loaded[device]

    def function(self, declaration: str, device: Device, has_owner: bool) -> _native.Function:
        """A kernel for a launch on `device`, with the module's heap open if that needs it."""
        provide_service(device)
        loaded = self.on(device)
        if loaded.code.state or not has_owner:
            loaded.heap()
        return loaded.code.function(declaration)

    def instantiate(self, name: str) -> str:
        """Add the template kernel `name` to the module, and give its symbol in the home build."""
        with self._lock:
            if name not in self._recipe.instances:
                self.home.code.description.build.require_unchanged()
                for loaded in self._loaded.values():
                    loaded.require_movable(name)
                recipe = dataclasses.replace(
                    self._recipe, instances=(*self._recipe.instances, name)
                )
                builds = {device: self._describe(device, recipe) for device in self._loaded}
                for device, description in builds.items():
                    self._loaded[device].move_to(description)
                self._recipe = recipe
            return self.home.code.description.build.binary.instances[name]

    def _describe(self, device: Device, recipe: Recipe) -> Description:
        return Description(compiler_of(device), recipe, self._generated)


def _copy_state(
    device: Device, old: Mapping[str, tuple[int, int]], new: Mapping[str, tuple[int, int]]
) -> None:
    """Copy each variable. A pointer in one that leads into another is moved with it."""
    moves = [(*old[name], new[name][0]) for name in old if name in new]
    for source, size, target in moves:
        data = np.empty(size, np.uint8)
        device.receive(data, source, device.own_stream)
        words = data[: size - size % 8].view(np.uint64)
        before = words.copy()
        for start, length, moved in moves:
            inside = (before >= start) & (before < start + length)
            words[inside] = before[inside] - np.uint64(start) + np.uint64(moved)
        device.send(target, data, device.own_stream)
    device.synchronize(device.own_stream)
