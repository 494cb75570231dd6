// Follows muon_pairs.cu: count, prefix sum and fill, on flat columns.

struct Columns {
    const int* starts;
    const float *pt, *eta, *phi, *mass;
    const int* charge;
    int events;

    __device__ Muon operator[](int i) const { return {pt[i], eta[i], phi[i], mass[i], charge[i]}; }

    template <class Visit>
    __device__ void for_each_pair(int e, Visit visit) const {
        for (int a = starts[e], end = starts[e + 1]; a < end; ++a) {
            for (int b = a + 1; b < end; ++b) {
                if (charge[a] != charge[b]) visit(a, b);
            }
        }
    }
};

__global__ void count(long long* offsets, Columns muons) {
    const int e = blockIdx.x * blockDim.x + threadIdx.x;
    if (e >= muons.events) return;
    int pairs = 0;
    muons.for_each_pair(e, [&](int, int) { ++pairs; });
    offsets[e + 1] = pairs;
}

__global__ void fill(float* __restrict__ masses, const long long* offsets, Columns muons,
                     const Calibration& calibration) {
    const int e = blockIdx.x * blockDim.x + threadIdx.x;
    if (e >= muons.events) return;
    masses += offsets[e];
    muons.for_each_pair(e, [&](int a, int b) {
        *masses++ =
            mass_of_pair(momentum_of(muons[a], calibration), momentum_of(muons[b], calibration));
    });
}
