"""`LaunchConfig::interrupted` stops any kernel. The tests drive the emulator from C++."""

import subprocess
from pathlib import Path

import pytest
from support import ROOT, needs_cpu

from cunest.compile.cpu import tools
from cunest.compile.cpu.compiler import CpuCompiler
from cunest.compile.recipe import INCLUDE_DIR, LIBRARY_DIR, Recipe, Unit

pytestmark = needs_cpu

SOURCE = """
#define KERNEL(name) extern "C" __global__ void name(int* words)
KERNEL(bare) { for (;;) asm volatile(""); }
KERNEL(polling) { while (!atomicAdd(words, 0)) {} }
KERNEL(barriers) { for (;;) __syncthreads(); }
KERNEL(shuffles) { for (;;) __shfl_xor_sync(~0u, 1, 1); }
KERNEL(library) { for (double x = 1; x != 7; x = sin(x) + 2) printf("%.0s", ""); }
KERNEL(nothing) {}
__device__ char big[1 << 25], other[1 << 25];
KERNEL(filling) { for (;;) { memset(big, 1, sizeof big); memcpy(other, big, sizeof big); __threadfence(); } }
// The launching thread takes the first block, and has ended long before the others.
KERNEL(only_helpers) {
    if (blockIdx.x) atomicExch(words, 1);
    while (!atomicAdd(words, 0)) {}
    while (blockIdx.x) asm volatile("");
}
KERNEL(trap_beside_loop) { if (blockIdx.x == 1) __trap(); for (;;) asm volatile(""); }
// Counts the threads that find their registers, indexes and shared memory as they left them.
KERNEL(keep_state) {
    __shared__ int sizes[64];
    const unsigned thread = threadIdx.x;
    sizes[thread] = blockDim.x;
    __syncthreads();
    double x = thread;
    while (!__atomic_load_n(words, __ATOMIC_ACQUIRE)) x = -x;
    atomicAdd(words + 1, sizes[threadIdx.x] == blockDim.x && fabs(x) == threadIdx.x);
}
// Stands in for the heap's functions: the result is 0 unless the thread was stopped inside one.
KERNEL(in_heap) {
    for (;;) {
        {
            const cunest::cpu::Unchecked inside;
            atomicAdd(words + 1, 1);
            for (int i = 0; i < 2000; ++i) asm volatile("");
            atomicSub(words + 1, 1);
        }
        for (int i = 0; i < 100; ++i) asm volatile("");
    }
}
"""  # noqa: E501


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("interrupt") / "interrupt"
    command = [tools.compiler(), "-std=c++17", Path(__file__).with_name("interrupt.cpp")]
    command += [f"-I{ROOT}", f"-I{INCLUDE_DIR}", f"-L{LIBRARY_DIR}", f"-Wl,-rpath,{LIBRARY_DIR}"]
    tools.run([*command, "-lcunest_cpu", "-Wl,--allow-shlib-undefined", "-pthread", "-o", path])
    return path


@pytest.fixture(scope="module", params=[False, True], ids=["unchecked", "checked"])
def outcomes(request, program):
    """Launches a kernel three times, and gives the kind of each fault and the kernel's result."""
    module = program.with_name(f"{request.param}.so")
    recipe = Recipe((Unit("loops.cu", SOURCE),), checked=request.param)
    module.write_bytes(CpuCompiler().build(recipe).image)

    def launch(name, blocks, threads):
        command = [program, module, name, str(blocks), str(threads)]
        return subprocess.check_output(command, text=True, timeout=60).splitlines()

    return launch


@pytest.mark.parametrize("blocks", [1, 5])
@pytest.mark.parametrize("name", ["bare", "polling", "barriers", "shuffles", "library", "filling"])
def test_an_endless_kernel_stops(outcomes, name, blocks):
    assert outcomes(name, blocks, 64) == ["interrupted 0"] * 3


def test_a_huge_grid_stops(outcomes):
    assert outcomes("nothing", 2**31 - 1, 1024) == ["interrupted 0"] * 3


def test_workers_stop_after_the_launching_thread_has_finished(outcomes):
    assert outcomes("only_helpers", 3, 1) == ["interrupted 0"] * 3


def test_no_thread_stops_inside_the_heap(outcomes):
    assert outcomes("in_heap", 3, 1) == ["interrupted 0"] * 3


def test_a_fault_stops_endless_loops_in_other_blocks(outcomes):
    assert outcomes("trap_beside_loop", 3, 1) == ["trap 0"] * 3


def test_polls_and_their_own_launches_do_not_disturb_a_kernel(outcomes):
    assert outcomes("keep_state", 4, 64) == ["ended 256"] * 3
