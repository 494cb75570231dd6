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


@cn.kernel
def find_peaks(traces: list[Trace], level: float) -> None:
    trace = traces[cn.index()]
    for j, sample in enumerate(trace.samples):
        if sample > level:
            trace.peaks.append(j)


def main() -> None:
    rng = np.random.default_rng(0)
    traces = [Trace(i, rng.random(rng.integers(100), np.float32)) for i in range(10_000)]

    with cn.to_device(traces) as nest:
        find_peaks.forall(len(traces))(nest, 0.9)
        traces = nest.to_host()

    for trace in traces:
        assert trace.peaks == np.flatnonzero(trace.samples > np.float32(0.9)).tolist()
    peaks = sum(len(trace.peaks) for trace in traces)
    print(f"{peaks:,} peaks in {len(traces):,} traces on {cn.backend()}, as NumPy finds")


if __name__ == "__main__":
    main()
