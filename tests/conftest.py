import gc

import probes
import pytest
from hypothesis import HealthCheck, settings

import cunest as cn
from cunest._native import SLAB_BYTES

pytest.register_assert_rewrite("python_kernels")

settings.register_profile(
    "cunest",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("cunest")


def pytest_collection_modifyitems(items):
    """The longest build starts first, or the other workers would end up waiting for it."""
    items.sort(key=lambda item: item.path.name != "test_cpp_api.py")


@pytest.fixture(autouse=True)
def nothing_leaks():
    """Each test leaves memory as it found it, but for the heaps of modules that outlive it."""
    before = {nest.owner for nest in probes.nests()}

    def left_open():
        cn.synchronize()
        return [
            n for n in probes.nests() if n.owner not in before and n.bytes_in_use and not n.rootless
        ]

    yield
    if left_open():
        gc.collect()
        assert not left_open(), "the test left a nest open"
    unused_heaps = [n for n in probes.nests() if not n.closed and not n.bytes_in_use]
    assert probes.held_bytes() == cn.memory_in_use() + len(unused_heaps) * SLAB_BYTES


@pytest.fixture
def watched(nothing_leaks):
    """The watched device is the current one. On the CPU, it defers its work."""
    probes.watch()
    yield
    probes.wait_for_device()
    probes.watch(False)


@pytest.fixture(params=["own"] if probes.ON_GPU else ["own", "deferring"])
def each_device(request):
    """A test with this runs again, where there is no GPU, on a device that is as late as one."""
    if request.param == "deferring":
        request.getfixturevalue("watched")
