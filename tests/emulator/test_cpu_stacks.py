"""A kernel that overflows its stack is told so, wherever the last frame happens to be."""

import os
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import needs_cpu

import cunest as cn

pytestmark = needs_cpu

SOURCE = """
template <class Step> __device__ int descend(int n, Step step) {
    volatile int frame[64]; frame[n & 63] = n; step(); return n ? descend(n - 1, step) + frame[n & 63] : 0; }
__global__ void waiting(int* out, int n) { __syncthreads(); *out = descend(n, [] {}); __syncthreads(); }
__global__ void allocating(int* out, int n) { *out = descend(n, [] { free(malloc(40)); }); }
__global__ void printing(int* out, int n) { *out = descend(n, [] { printf("%s", ""); }); }
__global__ void wide(int* out, int n) { volatile int a[300000]; a[0] = n; __syncthreads(); *out = a[0]; }
__global__ void stray(int* out, int offset) { char local[8]; char* volatile p = local; *out = p[offset]; }
"""  # noqa: E501


@pytest.fixture(scope="module", params=[False, True], ids=["unchecked", "checked"])
def kernels(request):
    return cn.Module(SOURCE, checked=request.param).kernels


def fault_of(launch, number):
    with cn.zeros(cn.i32) as out:
        launch(out, number)
        with pytest.raises(cn.KernelError) as caught:
            out.synchronize()
    return caught.value


@pytest.mark.parametrize("shape", [(1, 1), (1, 2), (1, 64), (4, 64), (1, 256)])
def test_an_overflow_is_named_while_threads_take_turns(kernels, shape):
    error = fault_of(kernels.waiting[shape], 1_000_000)
    assert error.kind == "stack-overflow"
    assert error.line in (2, 3)


@pytest.mark.parametrize("name", ["allocating", "printing"])
def test_an_overflow_leaves_the_heap_and_printf_usable(kernels, name):
    with cn.zeros(cn.i32) as out:
        for _ in range(5):
            kernels[name][2, 2](out, 1_000_000)
            with pytest.raises(cn.KernelError, match="overflowed its stack"):
                out.synchronize()
        kernels[name][2, 2](out, 100)
        assert out.to_host() == sum(range(101))


def test_a_frame_larger_than_the_guard_cannot_step_over_it(kernels):
    assert fault_of(kernels.wide[1, 2], 0).kind == "stack-overflow"


def test_a_stray_pointer_into_the_guard_is_no_overflow(kernels):
    assert fault_of(kernels.stray[1, 1], -660 << 10).kind == "invalid-access"


@pytest.mark.skipif(
    [*map(int, re.findall(r"\d+", os.uname().release)[:2])] < [6, 13],
    reason="older kernels limit the number of guards",
)
def test_every_stack_has_a_guard_however_many_there_are(kernels):
    workers = 18
    all_started = threading.Barrier(workers)

    def overflow(_):
        with cn.zeros(cn.i32) as out:
            kernels.waiting[1, 1024](out, 0)
        all_started.wait(120)
        return fault_of(kernels.waiting[1, 2], 1_000_000).kind

    with ThreadPoolExecutor(workers) as pool:
        assert set(pool.map(overflow, range(workers))) == {"stack-overflow"}
