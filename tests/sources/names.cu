// Kernels and variables that are looked up by name.

namespace outer::inner {
__global__ void alone() {}
}  // namespace outer::inner

namespace left {
__global__ void same(int* out) { *out = 1; }
}  // namespace left
namespace right {
__global__ void same(int* out) { *out = -1; }
}  // namespace right

__global__ void overloaded(int* out) { *out = 1; }
__global__ void overloaded(float* out) { *out = 2; }

namespace ns {

__constant__ const int limit = 9;

template <class T>
__global__ void scale(T* values, T by) {
    values[threadIdx.x] *= by;
}

__global__ void read_limit(const int** out) { *out = &limit; }

}  // namespace ns

struct Settings {
    float gain;
    int* table;
};

struct History {
    cunest::vector<int> calls;
};

__constant__ float weights[3];
static __device__ Settings settings;
__device__ int ticks;
__device__ int* counter = &ticks;
__device__ History* history;

__global__ void tick() {
    static int calls;
    ++*counter;
    history->calls.push_back(++calls);
}

template <int I>
__global__ void add_weight() {
    ticks += weights[I];
}

__global__ void read_settings(float* out) { *out = settings.gain * settings.table[2] + weights[1]; }
