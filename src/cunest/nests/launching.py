"""Launching a kernel in order with the other work of its nests."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Collection, Sequence

from cunest.backends.arrays import DeviceArray
from cunest.backends.protocol import DEFAULT_STREAM, Device, Fence
from cunest.backends.streams import drain
from cunest.compile.recipe import Dim3, Function, Program
from cunest.errors import ClosedError, Error, KernelError
from cunest.heap.arena import arena_of
from cunest.heap.faults import explain
from cunest.nests.janitor import Keepsake, janitor
from cunest.nests.module_heap import ModuleHeap
from cunest.nests.storage import Pending, Storage, members

_BATCH, _SMALL_BYTES = 64, 1 << 20

_launched_on: weakref.WeakSet[Storage] = weakref.WeakSet()

unraised: list[Pending] = []
"""So that `synchronize` can raise the faults of kernels whose nests have been closed."""


def _holding(nests: Sequence[Storage], work: Callable[[], None]) -> None:
    """Only a `with` statement releases a lock wherever Ctrl-C strikes."""
    with nests[0].lock:
        return _holding(nests[1:], work) if len(nests) > 1 else work()


class Launcher:
    """A program has a few slots for launch owners, and a launch names one by its shared memory.

    A slot is rewritten in stream order, behind its last owner's fence. So launches with different
    owners overlap, and one with the same owner as before writes nothing.
    """

    def __init__(self, device: Device, program: Program) -> None:
        self._device = device
        self._program = program
        self._arena = arena_of(device)
        self._pressed = self._arena.pool.pressed
        self._slots_address = self._arena.attach(program)
        self._count = device.owner_slots
        self._owners = [0] * self._count
        self._users: list[tuple[Fence, int] | None] = [None] * self._count
        self._turn = 0
        self._lock = threading.Lock()

    def launch(
        self,
        function: Function,
        grid: Dim3,
        block: Dim3,
        shared: int,
        stream: int,
        params: bytes,
        storages: Collection[Storage],
        owner: Storage,
        keep: Sequence[DeviceArray],
        heap: ModuleHeap | None = None,
    ) -> None:
        """`heap` is the module's, if it has one. The launch visits it, unless it names it."""
        arena = self._arena
        if arena.inherited:
            raise ClosedError("this module was inherited through fork, and belongs to the parent")
        named = {owner, *storages}
        if arena.pool.pressed():
            self._make_room(owner)
        nests = sorted({*named, heap} if heap else named, key=id)  # one order of locks for all
        for nest in nests:
            nest.check_open()

        def queue() -> None:
            for nest in named:
                self._enter(nest, stream)
            if heap and heap not in named:
                heap.admit(owner)
            arena.grower.wake()
            with self._lock:
                padded = self._name_owner(owner, shared, function.spare_shared, stream)
                try:
                    function.launch(grid, block, padded, stream, params)
                except KernelError as error:
                    self._faulted(error, nests)
                finally:
                    for nest in named:
                        nest.mark(stream)
            if keep:
                self._keep(keep, owner, stream)

        try:
            _holding(nests, queue)
        except KernelError as error:
            raise explain(arena, error) from None
        except BaseException:
            drain(self._device, stream)
            raise

    def relaunch(
        self,
        function: Function,
        grid: Dim3,
        block: Dim3,
        params: bytes,
        nest: Storage,
        heap: ModuleHeap | None,
    ) -> bool:
        """`launch` for one nest in the default stream, if an earlier one left nothing to set up.

        Gives False, having done nothing, otherwise. A nest has programs only while the janitor
        watches it, and so only while the growth thread is awake.
        """
        if self._arena.inherited or self._pressed():
            return False
        if heap:
            return self._revisit(function, grid, block, params, nest, heap)
        region = nest.region
        with nest.lock, self._lock:
            if (
                self._program not in nest.programs
                or region.owner not in self._owners
                or nest.stream != DEFAULT_STREAM
                or nest.closed
                or nest.pending
                or not region.prepared
                or function.spare_shared < self._count
            ):
                return False
            nest.may_have_spares = True
            try:
                function.relaunch(grid, block, self._owners.index(region.owner), params, nest.fence)
            except KernelError as error:
                if not self._device.survives_faults:
                    raise explain(self._arena, error) from None
                self._faulted(error, (nest,))
            except Error:
                nest.mark(DEFAULT_STREAM)  # the kernel may be queued, with no fence behind it
                raise
        return True

    def _revisit(
        self,
        function: Function,
        grid: Dim3,
        block: Dim3,
        params: bytes,
        nest: Storage,
        heap: ModuleHeap,
    ) -> bool:
        first, second = (nest, heap) if id(nest) < id(heap) else (heap, nest)
        with first.lock, second.lock:
            # On the CPU, a fault must reach the heap as well.
            if heap.closed or self._device.survives_faults:
                return False
            heap.admit(nest)
            return self.relaunch(function, grid, block, params, nest, None)

    def _enter(self, nest: Storage, stream: int) -> None:
        if nest.closed:
            nest.check_open()
        if nest.pending:
            nest.pending.raise_once()
        nest.join(stream)
        if not nest.region.prepared:
            nest.region.prepare(stream)
        nest.may_have_spares = True
        _launched_on.add(nest)
        nest.programs.add(self._program)
        janitor.watch(nest)

    def _keep(self, arrays: Sequence[DeviceArray], owner: Storage, stream: int) -> None:
        """A fence for each launch would cost more than the launch, so small arrays share one.

        Until there are enough of them, they go when the owner is next idle.
        """
        owner.arguments += arrays
        if len(owner.arguments) >= _BATCH or any(a.nbytes > _SMALL_BYTES for a in arrays):
            fence = self._device.fence()
            fence.record(stream)
            janitor.watch(Keepsake(fence, owner.arguments))
            owner.arguments = []

    def _name_owner(self, owner: Storage, shared: int, most_shared: int, stream: int) -> int:
        """Put `owner` in a slot, and give the size of shared memory that names it."""
        word, count = owner.region.owner, self._count
        slot = self._owners.index(word) if word in self._owners else self._vacant_slot(stream)
        padded = shared + (slot - shared) % count
        if padded > most_shared:
            padded, slot = shared, shared % count
        if self._owners[slot] != word:
            if user := self._users[slot]:
                user[0].hold(stream)
            self._owners[slot] = 0
            self._device.store(self._slots_address + 4 * slot, owner.region.slab, stream)
            self._owners[slot] = word
        self._users[slot] = owner.fence, stream
        return padded

    def _vacant_slot(self, stream: int) -> int:
        """One that `stream` can take without waiting for another, if there is any."""
        for slot, user in enumerate(self._users):
            if user is None or user[1] == stream or user[0].done():
                return slot
        self._turn += 1
        return self._turn % self._count

    def _make_room(self, owner: Storage) -> None:
        """The growth thread cannot take slabs from other nests, so do it ahead of the kernel."""
        for nest in members(_launched_on):
            if nest.bytes_in_use() < self._device.total_memory // 64:
                _launched_on.discard(nest)
            elif nest is not owner:
                nest.spare_if_worthwhile()

    def _faulted(self, error: KernelError, nests: Sequence[Storage]) -> None:
        """Launches do not wait, so a fault that is already known is kept for a call that does."""
        if not self._device.survives_faults:
            raise error
        pending = Pending(explain(self._arena, error))
        unraised[:] = [*(p for p in unraised if p.error), pending]
        for nest in nests:
            nest.pending = pending
            nest.region.drain_cursors()
