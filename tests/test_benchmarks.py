"""The baselines still compile. Nothing here is timed."""

import pytest
from support import ROOT

import cunest as cn

BENCHMARKS = ROOT / "benchmarks"
HEAP_WORKLOADS = (BENCHMARKS / "kernels" / "heap.cu").read_text()


def test_the_neighbours_by_hand_compile_beside_the_plain_forms():
    parts = "neighbours.cu", "neighbours_by_hand.cu", "rows.cu"
    module = cn.Module("".join((BENCHMARKS / "kernels" / part).read_text() for part in parts))
    assert {*module.kernels} == {"find_neighbours", "write_neighbours", "count", "fill"}


@pytest.mark.parametrize(
    ("source", "kernel"),
    [
        (HEAP_WORKLOADS, "churn"),
        ('#include "bump.cuh"\n' + HEAP_WORKLOADS, "churn"),
        ('#include "cuda_heap_containers.cuh"', "load_rows"),
        (
            '#define ROWS cunest::rows<int>\n#include "cuda_heap_containers.cuh"\n'
            "__global__ void write(Rows& out) { out.writer(0).push_back(1); }",
            "write",
        ),
    ],
    ids=["CUDA's heap", "bump pointer", "containers on CUDA's heap", "rows on CUDA's heap"],
)
def test_a_baseline_compiles_with_nvrtc(source, kernel, monkeypatch):
    pytest.importorskip("cuda.bindings.nvrtc")
    monkeypatch.syspath_prepend(BENCHMARKS)
    from plain_cuda import compile_cubin

    cubin, symbols = compile_cubin(source, [kernel], "sm_90")
    assert symbols[kernel] in cubin
