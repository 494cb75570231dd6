"""What a Python kernel calls to learn its place and to work with other threads.

These definitions serve `kernel.python`. On a device, translate/builtins.py stands in for them.
"""

from __future__ import annotations

import math
import operator
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from cunest.compile.recipe import Dim3
from cunest.errors import ArgumentError
from cunest.schema.annotations import type_of
from cunest.schema.model import Scalar

N = TypeVar("N", int, float)

_current = threading.local()


class Block:
    """Its threads run one at a time, each until it ends or waits at a barrier."""

    def __init__(
        self, run: Callable[[], object], grid: Dim3, size: Dim3, number: int, count: int
    ) -> None:
        self.grid, self.size, self.number = grid, size, number
        self.arrays: list[NDArray[Any]] = []
        self._run, self._count, self._started = run, count, 0
        self._waiting: list[threading.Semaphore] = []
        self._error: BaseException | None = None
        self._ended = threading.Semaphore(0)

    def run(self) -> None:
        self._work()
        self._ended.acquire()
        if self._error:
            raise self._error

    def _work(self) -> None:
        while self._started < self._count and not self._error:
            _current.block, _current.rank, _current.arrays = self, self._started, 0
            self._started += 1
            try:
                self._run()
            except BaseException as error:
                self._error = self._error or error
            finally:
                _current.block = None
        (self._waiting.pop(0) if self._waiting else self._ended).release()

    def wait(self) -> None:
        """A barrier. A new host thread starts the rest, and then those that wait resume in turn."""
        self._waiting.append(turn := threading.Semaphore(0))
        if self._started < self._count and not self._error:
            threading.Thread(target=self._work, daemon=True).start()
        else:
            self._waiting.pop(0).release()
        turn.acquire()


def _block() -> Block:
    block: Block | None = getattr(_current, "block", None)
    if block is None:
        raise ArgumentError("only a kernel has threads; run it as kernel.python(n)(...)")
    return block


def _split(number: int, size: Dim3) -> Dim3:
    return number % size[0], number // size[0] % size[1], number // (size[0] * size[1])


class Coordinates:
    """`x`, `y` and `z`, as in CUDA's variable `builtin`."""

    def __init__(self, builtin: str, name: str, read: Callable[[Block], Dim3]) -> None:
        self.builtin, self._name, self._read = builtin, name, read

    @property
    def x(self) -> int:
        return self._read(_block())[0]

    @property
    def y(self) -> int:
        return self._read(_block())[1]

    @property
    def z(self) -> int:
        return self._read(_block())[2]

    def __reduce__(self) -> str:
        return self._name


thread_idx = Coordinates("threadIdx", "thread_idx", lambda block: _split(_current.rank, block.size))
block_idx = Coordinates("blockIdx", "block_idx", lambda block: _split(block.number, block.grid))
block_dim = Coordinates("blockDim", "block_dim", operator.attrgetter("size"))
grid_dim = Coordinates("gridDim", "grid_dim", operator.attrgetter("grid"))


def index() -> int:
    """The thread's number in its launch, from 0."""
    block = _block()
    return block.number * math.prod(block.size) + int(_current.rank)


def sync_threads() -> None:
    """Wait for the other threads of the block that have not ended."""
    _block().wait()


def shared(type: object, n: int) -> NDArray[Any]:
    """An array of `n` zeros, which the threads of a block share."""
    arrays, item = _block().arrays, type_of(type)
    if not isinstance(item, Scalar):
        raise ArgumentError("cn.shared takes a type of number, such as cn.f32")
    if _current.arrays == len(arrays):
        arrays.append(np.zeros(n, item.dtype))
    _current.arrays += 1
    return arrays[int(_current.arrays) - 1]


def _update(container: Any, key: Any, zero: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(key, str) and not isinstance(container, Mapping):
        setattr(container, key, change(old := getattr(container, key)))
    else:
        old = container.get(key, type(zero)()) if isinstance(container, Mapping) else container[key]
        container[key] = change(old)
    return old


def atomic_add(container: object, key: object, x: N) -> N:
    """Add to an item, a dict's value or a field, and give what it was. A new key starts at zero."""
    return _update(container, key, x, lambda old: old + x)  # type: ignore[no-any-return]


def atomic_min(container: object, key: object, x: N) -> N:
    return _update(container, key, x, lambda old: min(old, x))  # type: ignore[no-any-return]


def atomic_max(container: object, key: object, x: N) -> N:
    return _update(container, key, x, lambda old: max(old, x))  # type: ignore[no-any-return]


def atomic_exchange(container: object, key: object, x: N) -> N:
    return _update(container, key, x, lambda old: x)  # type: ignore[no-any-return]


def atomic_cas(container: object, key: object, expected: N, x: N) -> N:
    """Store `x` if the value is `expected`, and give what it was."""
    return _update(container, key, x, lambda old: x if old == expected else old)  # type: ignore[no-any-return]


_WORD = 0xFFFFFFFF


@dataclass
class Random:
    """Random numbers that are the same on every device: Philox 4x32-10, keyed by `seed`.

    Each `stream`, such as `cn.index()`, is a sequence of its own. A kernel translates these methods
    as it does the user's, so they keep to the low 64 bits of each product.
    """

    seed: int
    stream: int = 0
    drawn: int = field(default=0, repr=False)

    def random(self) -> float:
        """From 0 up to 1."""
        high, low = self._words()
        return ((high >> 5 << 26) + (low >> 6)) / 9007199254740992

    def randrange(self, start: int, stop: int | None = None) -> int:
        """From 0 up to `start`, or from `start` up to `stop`."""
        first = 0 if stop is None else int(start)
        count = int(start) if stop is None else int(stop) - first
        if count <= 0:
            raise ValueError("empty range for randrange()")
        most = 0x7FFFFFFFFFFFFFFF - (0x7FFFFFFFFFFFFFFF % count + 1) % count
        while True:
            high, low = self._words()
            bits = (high >> 1 << 32) + low
            if bits <= most:
                return first + bits % count

    def gauss(self, mu: float = 0.0, sigma: float = 1.0) -> float:
        radius = math.sqrt(-2 * math.log(1 - self.random()))
        return mu + sigma * radius * math.cos(math.tau * self.random())

    def _words(self) -> tuple[int, int]:
        a, b = self.drawn & _WORD, self.drawn >> 32 & _WORD
        c, d = self.stream & _WORD, self.stream >> 32 & _WORD
        low_key, high_key = self.seed & _WORD, self.seed >> 32 & _WORD
        self.drawn += 1
        for _ in range(10):
            first, second = a * 0xD2511F53, c * 0xCD9E8D57
            a, b = (second >> 32 & _WORD) ^ b ^ low_key, second & _WORD
            c, d = (first >> 32 & _WORD) ^ d ^ high_key, first & _WORD
            low_key, high_key = low_key + 0x9E3779B9 & _WORD, high_key + 0xBB67AE85 & _WORD
        return a, b
