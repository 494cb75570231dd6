"""The thread that notices when queued work has ended.

It releases closed nests, drops kernels' arguments and lets the growth threads sleep. While nothing
is queued, it sleeps too.
"""

from __future__ import annotations

import atexit
import os
import threading
import time
import traceback
from queue import SimpleQueue
from typing import Protocol

from cunest.backends.protocol import Fence
from cunest.heap.arena import arenas

_POLL_SECONDS = 0.002


class Chore(Protocol):
    def tidy(self) -> bool:
        """If the work has ended, clean up and call `janitor.forget(self)`."""


class Keepsake:
    """Holds objects until a fence is passed."""

    def __init__(self, fence: Fence, objects: object) -> None:
        self._fence = fence
        self._objects = objects

    def tidy(self) -> bool:
        done = self._fence.done()
        if done:
            self._objects = None
            janitor.forget(self)
        return done


class Janitor:
    """`watch` and `forget` may run in finalisers, so they take no lock."""

    _thread: threading.Thread | None
    _awake: bool

    def __init__(self) -> None:
        self._chores: set[Chore] = set()
        self._reset()

    def start(self) -> None:
        if self._thread is None:
            with self._starting:
                if self._thread is None:
                    thread = threading.Thread(target=self._run, name="cunest-janitor", daemon=True)
                    thread.start()
                    self._thread = thread

    def watch(self, chore: Chore) -> None:
        self._chores.add(chore)
        if not self._awake:
            self._awake = True
            self._calls.put(None)

    def forget(self, chore: Chore) -> None:
        self._chores.discard(chore)

    def collect(self) -> None:
        for chore in self._chores.copy():
            chore.tidy()

    def stop(self) -> None:
        self._stopping = True
        self._calls.put(None)
        if self._thread:
            self._thread.join()

    def _reset(self) -> None:
        self._calls: SimpleQueue[None] = SimpleQueue()
        self._starting = threading.Lock()
        self._thread = None
        self._awake = self._stopping = False

    def _after_fork(self) -> None:
        self._inherited, self._chores = self._chores, set()
        self._reset()

    def _run(self) -> None:
        while not self._stopping:
            try:
                self._round()
            except MemoryError:
                continue
            except Exception:  # without this thread, nothing more would be released
                traceback.print_exc()
                time.sleep(1)

    def _round(self) -> None:
        time.sleep(_POLL_SECONDS)
        # A launch is watched before it wakes a grower. So either its wake is counted here and it is
        # among the chores below, or its wake comes later and outlasts this rest.
        wakes = [(arena.grower, arena.grower.wakes()) for arena in arenas()]
        self.collect()
        self._awake = False
        if not self._chores:
            for grower, count in wakes:
                grower.rest(count)
            self._calls.get()
        self._awake = True


janitor = Janitor()
atexit.register(janitor.stop)
os.register_at_fork(after_in_child=janitor._after_fork)
