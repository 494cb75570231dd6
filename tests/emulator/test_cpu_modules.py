"""How the emulator loads a compiled module."""

import pytest
from support import needs_cpu

import cunest as cn

pytestmark = needs_cpu

COUNTERS = """
__device__ int total;
__global__ void count(int* out) { *out = ++total; }
extern "C" __global__ void plain2c(int* out) { *out = 20; }
namespace outer2 { extern "C" __global__ void nested3(int* out) { *out = 30; } }
static __global__ void private_one(int* out) { *out = 40; }
"""


def result_of(kernel):
    with cn.zeros(cn.i32) as out:
        kernel[1, 1](out)
        return out.to_host()


def test_kernels_are_found_with_any_linkage():
    kernels = cn.Module(COUNTERS).kernels
    assert [result_of(kernels[name]) for name in ("plain2c", "nested3", "private_one")] == [
        20,
        30,
        40,
    ]


@pytest.mark.parametrize("checked", [False, True])
def test_two_loads_have_their_own_variables_and_leave_no_file(checked, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    first, second = (cn.Module(COUNTERS, checked=checked).kernels for _ in range(2))
    assert [result_of(kernels.count) for kernels in (first, first, second)] == [1, 2, 1]
    assert list(tmp_path.glob("*.so")) == []
