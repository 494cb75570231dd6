"""A class with a pointer member, filled after it is on the device and reached through a by-value
argument.

Assigning to a view's pointer copies the data up and stores its device address. In a by-value
struct, a pointer field holds a nest, a view or a device array.
"""

import numpy as np

import cunest as cn

SOURCE = """
class Signal {
    float* samples_;
    int count_;

public:
    __device__ int count() const { return count_; }
    __device__ float& operator[](int i) { return samples_[i]; }
};

struct Gain { Signal* signal; float factor; };

__global__ void amplify(Gain gain) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < gain.signal->count()) (*gain.signal)[i] *= gain.factor;
}"""

module = cn.Module(SOURCE, counts={"Signal.samples_": "count_"})
samples = np.arange(6, dtype=np.float32)

with cn.zeros(module.structs.Signal) as signal:
    signal.root.count_ = len(samples)
    signal.root.samples_ = samples
    module.kernels.amplify.forall(len(samples))(module.structs.Gain(signal=signal, factor=2.5))
    result = signal.to_host().samples_

assert np.array_equal(result, samples * 2.5)
print(f"amplified: {result}")
