// A class with a std::vector on the host and a pointer on the device.
//
//     nvcc $(cunest config --cflags) class_member.cu $(cunest config --libs)
#include <cstdio>
#include <cunest/host.cuh>
#include <vector>

class Signal {
public:
    // What kernels see. It owns nothing, so its bytes can be copied.
    struct View {
        float gain;
        float* samples;
        size_t length;

        template <class Visit>
        friend void cunest_fields(View& view, Visit& visit) {
            visit(view.samples, view.length);
        }
    };

    Signal(std::vector<float> samples, float gain) : samples_(std::move(samples)), gain_(gain) {}

    View view() { return {gain_, samples_.data(), samples_.size()}; }
    const std::vector<float>& samples() const { return samples_; }

private:
    std::vector<float> samples_;
    float gain_;
};

__global__ void amplify(Signal::View* signals) {
    Signal::View& signal = signals[blockIdx.x];
    for (size_t i = threadIdx.x; i < signal.length; i += blockDim.x)
        signal.samples[i] *= signal.gain;
}

int main() {
    std::vector<Signal> signals = {{{1, 2, 3}, 10}, {{4, 5}, 0.5f}};
    std::vector<Signal::View> views;
    for (Signal& signal : signals) views.push_back(signal.view());

    auto nest = cunest::to_device(views.data(), views.size());
    amplify<<<views.size(), 32>>>(nest.get());
    nest.copy_to(views.data());  // into each signal's own vector

    for (const Signal& signal : signals) {
        for (float sample : signal.samples()) std::printf("%g ", sample);
    }
    std::printf("\n");
}
