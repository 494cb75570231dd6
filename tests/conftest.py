import gc

import pytest
from hypothesis import HealthCheck, settings

import cunest as cn
from cunest.heap.arena import arenas
from cunest.heap.format import SLAB_BYTES
from cunest.nests.storage import storages

settings.register_profile(
    "cunest",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("cunest")


@pytest.fixture(autouse=True)
def nothing_leaks():
    """Each test leaves memory as it found it, but for the heaps of modules that outlive it."""
    before = set(storages())

    def left_open():
        cn.synchronize()
        return [s for s in storages() if s not in before and s.bytes_in_use() and not s.rootless]

    yield
    if left_open():
        gc.collect()
        assert not left_open(), "the test left a nest open"
    held = sum(arena.pool.held_bytes() for arena in arenas())
    unused_heaps = [s for s in storages() if not s.closed and not s.bytes_in_use()]
    assert held == cn.memory_in_use() + len(unused_heaps) * SLAB_BYTES
