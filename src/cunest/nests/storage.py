"""A nest's memory over time: the order of its work, its pending errors and its release."""

from __future__ import annotations

import operator
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from cunest.backends.protocol import DEFAULT_STREAM, PER_THREAD_STREAM, Device
from cunest.backends.streams import drain
from cunest.errors import ArgumentError, ClosedError, Error, KernelError, OutOfMemory
from cunest.heap.arena import arena_of, arenas
from cunest.heap.faults import explain
from cunest.heap.region import Region
from cunest.nests.janitor import janitor

_RAREST_SPARING = 64


class Pending:
    """A fault of a kernel that ran at once. The next waiting call on its nests raises it."""

    def __init__(self, error: KernelError) -> None:
        self.error: KernelError | None = error

    def raise_once(self) -> None:
        error, self.error = self.error, None
        if error:
            raise error


class Storage:
    """`lock` guards all of it. `fence` follows the last work that was queued, in `stream`.

    Closing and unpinning run in finalisers, in any thread and under any lock. So they never block:
    they leave a mark, and whoever next finds the nest idle releases it.
    """

    closed = True  # until __init__ has made something to release

    def __init__(self, device: Device, limit: int | None) -> None:
        self.device = device
        self.arena = arena_of(device)
        self.arena.relieve = relieve
        janitor.start()
        self.lock = threading.RLock()
        self.fence = device.fence()
        self.stream = DEFAULT_STREAM
        self.pending: Pending | None = None
        self.programs: set[object] = set()
        """The code of the kernels that may still be running."""
        self.arguments: list[object] = []
        """Small arrays that the same kernels may be using."""
        self.may_have_spares = False
        self.rootless = False
        """Whether it is the heap of a module."""
        self.known: dict[object, Any] = {}
        """Addresses that launches have looked up. Whatever may move data empties it."""
        self.borrowed: list[tuple[int, int]] = []
        self._lenders: list[object] = []
        self._pins: set[int] = set()
        self._exported = False
        self._released = False
        self._spare_every = self._spare_in = 1
        self.region = Region(self.arena, None if limit is None else whole_number("limit", limit))
        self.closed = False
        _storages.add(self)

    def __del__(self) -> None:
        self.close()

    def check_open(self) -> None:
        if self.arena.inherited:
            raise ClosedError("this nest was inherited through fork, and belongs to the parent")
        if self.closed:
            raise ClosedError("this nest is closed")

    def is_settled(self) -> bool:
        """Whether `settled` would neither wait nor raise."""
        faulted = self.pending and self.pending.error
        return self.fence.done() and not faulted and not self.region.mailbox.failed

    @contextmanager
    def settled(self) -> Iterator[None]:
        """Hold the nest idle, once its errors are raised. Work inside uses `device.own_stream`."""
        self.check_open()
        self.wait()  # first without the lock, which other threads' launches need
        with self.lock:
            self.check_open()
            self.wait()
            if self.pending or self.region.mailbox.failed:
                self._report()
            try:
                yield
            except BaseException:
                drain(self.device, self.device.own_stream)
                raise

    @contextmanager
    def queued(self, stream: int) -> Iterator[None]:
        """Hold the nest while work for it is queued in `stream`."""
        self.check_open()
        with self.lock:
            self.check_open()
            self.join(stream)
            try:
                yield
            except BaseException:
                with suppress(Error):
                    self.mark(stream)
                raise
            self.mark(stream)

    def wait(self) -> None:
        try:
            self.fence.wait()
        except KernelError as error:
            raise explain(self.arena, error) from None

    def join(self, stream: int) -> None:
        """Make later work in `stream` wait for the nest's."""
        if stream != self.stream or stream == PER_THREAD_STREAM:
            self.fence.hold(stream)

    def mark(self, stream: int) -> None:
        """Note that work for the nest has been queued in `stream`."""
        self.stream = stream
        try:
            self.fence.record(stream)
        except Error:
            # Without a fence, only waiting keeps the memory from being reused under that work.
            self.device.wait(stream)
            raise

    def lend(self, lender: object, address: int, nbytes: int) -> None:
        """Keep a borrowed array alive as long as the nest."""
        self._lenders.append(lender)
        self.borrowed.append((address, nbytes))

    def pin(self) -> Pin:
        """Postpone the release until the result is dropped."""
        with self.lock:
            self.check_open()
            pin = Pin(self)
            self._pins.add(id(pin))
            self._exported = True
            return pin

    def unpin(self, pin: Pin) -> None:
        self._pins.discard(id(pin))
        self._retire()

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            self._retire()

    def tidy(self) -> bool:
        """If the nest is idle, drop what its work needed, and release it if it is closed."""
        return self._if_free(self._tidy)

    def spare(self) -> None:
        """If the nest is idle, give its unused slabs to the pool."""
        self._if_free(self._spare)

    def spare_if_worthwhile(self) -> None:
        """`spare`, but ever more rarely while it gains little."""
        self._spare_in -= self.may_have_spares
        before = self.bytes_in_use()
        if self._spare_in <= 0 and self._if_free(self._spare):
            little = self.bytes_in_use() > before // 4 * 3
            self._spare_in = self._spare_every
            self._spare_every = min(2 * self._spare_every, _RAREST_SPARING) if little else 1

    def bytes_in_use(self) -> int:
        if self.arena.inherited or (self.closed and not self._pins):
            return 0
        with suppress(IndexError):  # another thread has just closed it
            # Modules outlive the nests that they work on, and most never use their heap.
            return self.region.reserved_bytes if not self.rootless or self.region.runs() else 0
        return 0

    def _report(self) -> None:
        pending, self.pending = self.pending, None
        if pending and pending.error:
            self.region.mailbox.failed = 0  # the fault says more
            pending.raise_once()
        if self.region.mailbox.failed:
            failure = self.region.failure()
            # So that another try finds all the memory that there is, in long runs.
            self._spare()
            reclaim_spares()
            raise failure

    def _if_free(self, work: Callable[[], bool]) -> bool:
        """False if any thread is using the nest, this one included."""
        if self.lock._is_owned():  # type: ignore[attr-defined]
            return False
        try:
            return self.lock.acquire(blocking=False) and work()
        finally:
            try:  # noqa: SIM105 (Ctrl-C could strike in any Python call ahead of the release)
                self.lock.release()
            except RuntimeError:
                pass

    def _spare(self) -> bool:
        if not self.may_have_spares or self.closed or not self.fence.done():
            return False
        self.may_have_spares = False
        with suppress(OutOfMemory):  # too little is left to load the kernels that do it
            self.region.reclaim()
        return True

    def _is_ending(self) -> bool:
        return self.closed and not self._pins and not self._released

    def _tidy(self) -> bool:
        ending = self._is_ending()
        if ending and self._exported:
            # Another library may have queued work on the memory, in any stream.
            try:
                self.fence.record_all()
            except KernelError:
                pass  # that work will never run
            except Error:
                return False
            self._exported = False
        if not self.fence.done():
            return False
        janitor.forget(self)
        self.programs.clear()
        self.arguments = []
        if ending:
            self._released = True
            self.region.close()
            self._lenders.clear()
        elif self._is_ending():
            janitor.watch(self)  # closed meanwhile, by a thread that found the lock taken
        return True

    def _retire(self) -> None:
        if self._is_ending() and not self.arena.inherited and not self.tidy():
            janitor.watch(self)


class Pin:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage

    def __del__(self) -> None:
        self._storage.unpin(self)


_storages: weakref.WeakSet[Storage] = weakref.WeakSet()


def members(group: weakref.WeakSet[Storage]) -> list[Storage]:
    while True:
        with suppress(RuntimeError):  # another thread added one
            return [storage for storage in group if not storage.arena.inherited]


def storages() -> list[Storage]:
    """All that this process has made and not yet dropped."""
    return members(_storages)


def reclaim_spares() -> None:
    for storage in storages():
        storage.spare()


def relieve() -> None:
    """Bring all the memory that can be had back to the pool."""
    for arena in arenas():
        # A device that has faulted refuses memory too, and must not be reported as full.
        try:
            arena.device.wait(arena.device.own_stream)
        except KernelError as error:
            raise explain(arena, error) from None
    for storage in storages():
        if storage.closed:
            storage.wait()
    janitor.collect()
    reclaim_spares()


def whole_number(name: str, value: object) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or operator.index(value) < 0:
        raise ArgumentError(f"{name}: expected a whole number, 0 or more, got {value!r:.80}")
    return operator.index(value)
