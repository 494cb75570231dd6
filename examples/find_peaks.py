"""Find the peaks of traces of different lengths. The kernel grows each trace's list of peaks."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

import cunest as cn


@dataclass
class Trace:
    id: cn.i32
    samples: NDArray[np.float32]
    peaks: list[cn.i32] = field(default_factory=list)


SOURCE = """
__global__ void find_peaks(cunest::vector<Trace>& traces, float level) {
    size_t i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= traces.size()) return;
    Trace& t = traces[i];
    for (size_t j = 0; j < t.samples.size(); ++j)
        if (t.samples[j] > level) t.peaks.push_back(j);
}"""


def main() -> None:
    rng = np.random.default_rng(0)
    traces = [Trace(i, rng.random(rng.integers(100), np.float32)) for i in range(10_000)]
    module = cn.Module(SOURCE, types=[Trace])

    with cn.to_device(traces) as nest:
        module.kernels.find_peaks.forall(len(traces))(nest, 0.9)
        traces = nest.to_host()

    for trace in traces:
        assert trace.peaks == np.flatnonzero(trace.samples > np.float32(0.9)).tolist()
    peaks = sum(len(trace.peaks) for trace in traces)
    print(f"{peaks:,} peaks in {len(traces):,} traces on {cn.backend()}, as NumPy finds")


if __name__ == "__main__":
    main()
