"""The storage of `module.heap`, which any kernel of its module may touch.

To order every such launch with it would make them all run one after another. So those that do not
name it are only visitors: the host waits for them, and no other launch does.
"""

from __future__ import annotations

from cunest.backends.protocol import Device, Fence
from cunest.nests.storage import Storage

_FEWEST_TO_PRUNE = 16


class ModuleHeap(Storage):
    def __init__(self, device: Device) -> None:
        super().__init__(device, None)
        self.visitors: set[Fence] = set()
        """The fences of the visitors' owners. They change only under `lock`."""
        self._own_fence = self.fence
        self.fence = _WithVisitors(self.fence, self.visitors)
        self._prune_at = _FEWEST_TO_PRUNE

    def admit(self, owner: Storage) -> None:
        """Get ready for a kernel whose owner is another nest. Hold `lock` until it is queued."""
        self.check_open()
        # Only work of the host's, which finds the heap idle, leaves it unprepared.
        self.region.prepare_now()
        self.may_have_spares = True
        if len(self.visitors) >= self._prune_at:
            self.visitors -= {each for each in self.visitors if each.done()}
            self._prune_at = _FEWEST_TO_PRUNE + 2 * len(self.visitors)
        self.visitors.add(owner._own_fence if isinstance(owner, ModuleHeap) else owner.fence)


class _WithVisitors:
    """A fence that the host passes only after the visitors' too."""

    def __init__(self, own: Fence, visitors: set[Fence]) -> None:
        self._own = own
        self._visitors = visitors

    def record(self, stream: int) -> None:
        self._own.record(stream)

    def record_all(self) -> None:
        self._own.record_all()

    def hold(self, stream: int) -> None:
        self._own.hold(stream)

    def done(self) -> bool:
        return self._own.done() and all(fence.done() for fence in self._visitors.copy())

    def wait(self) -> None:
        for fence in (self._own, *self._visitors.copy()):
            fence.wait()
