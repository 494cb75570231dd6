// Structs whose arrays a kernel allocates, each as long as it turns out to need.
//
//     nvcc $(cunest config --cflags) inner_arrays.cu $(cunest config --libs)
#include <cstdio>
#include <cunest/host.cuh>

struct Orbit {
    int steps;
    long* values;
};

template <class Visit>
void cunest_fields(Orbit& orbit, Visit& visit) {
    visit(orbit.values, orbit.steps);
}

__device__ long next(long n) { return n % 2 ? 3 * n + 1 : n / 2; }

__global__ void trace(Orbit* orbits, int count) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= count) return;
    Orbit& orbit = orbits[i];
    for (long n = i + 1; n != 1; n = next(n)) ++orbit.steps;
    orbit.values = new long[orbit.steps];
    long n = i + 1;
    for (int step = 0; step < orbit.steps; ++step) orbit.values[step] = n = next(n);
}

int main() {
    const int count = 100000;  // 86 MB of arrays, where CUDA's own heap has 8 MiB
    auto nest = cunest::zeros<Orbit>(count);
    nest.launch(trace, (count + 255) / 256, 256, nest, count);  // the arrays belong to the nest

    const auto orbits = nest.to_host();
    const Orbit& orbit = orbits[26];
    long peak = 0;
    for (int step = 0; step < orbit.steps; ++step) {
        if (orbit.values[step] > peak) peak = orbit.values[step];
    }
    std::printf("27 takes %d steps, and peaks at %ld\n", orbit.steps, peak);
}
