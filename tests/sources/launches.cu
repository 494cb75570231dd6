// Kernels for each kind of parameter. `Trace`, `Point` and `Colour` are generated.
#include <cuda_fp16.h>

__global__ void scalars(double* out, bool a, signed char b, unsigned short c, int d, size_t e,
                        float f, double g, __half h, Colour colour) {
    const double all[] = {double(a), double(b), double(c),       double(d),          double(e),
                          f,         g,         __half2float(h), double(int(colour))};
    for (int i = 0; i < 9; ++i) out[i] = all[i];
}

__global__ void nothing() {}

__global__ void shape(unsigned* out) {
    extern __shared__ unsigned scratch[];
    if (threadIdx.x + threadIdx.y + threadIdx.z + blockIdx.x + blockIdx.y + blockIdx.z) return;
    const unsigned all[] = {gridDim.x, gridDim.y, gridDim.z, blockDim.x, blockDim.y, blockDim.z};
    for (int i = 0; i < 6; ++i) out[i] = all[i];
}

__global__ void use_shared(int* out, int words) {
    extern __shared__ unsigned scratch[];
    scratch[words - 1] = 42;
    *out = scratch[words - 1];
}

__global__ void __launch_bounds__(64) count_threads(unsigned* count, unsigned n) {
    if (blockIdx.x * blockDim.x + threadIdx.x < n) atomicAdd(count, 1u);
}

__global__ void add(float* values, int n, float amount) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) values[i] += amount;
}

__global__ void grow(cunest::vector<float>& values, int n) {
    for (int i = 0; i < n; ++i) values.push_back(0);
}

__global__ void grow_first(Trace* traces, int n) {
    for (int i = 0; i < n; ++i) traces->samples.push_back(0);
}

__global__ void set_id(Trace& trace, int id) { trace.id = id; }
__global__ void make_trace(Trace*& head) { head = new Trace(); }
__global__ void is_null(const void* p, bool* out) { *out = p == nullptr; }
__global__ void last_z(const float3* points, int n, float* out) { *out = points[n - 1].z; }
__global__ void second_letter(const char* text, int* out) { *out = text[1]; }
__global__ void second_byte(const unsigned char* data, int* out) { *out = data[1]; }
__global__ void by_value(Trace trace) {}

__global__ void weigh(cunest::span<const float, 2> grid, float* out) {
    for (size_t i = 0; i < grid.shape(0); ++i)
        for (size_t j = 0; j < grid.shape(1); ++j) *out += grid(i, j) * (10 * i + j);
}

struct Job {
    Point origin;
    Trace* trace;
    const float* values;
    int n;
    cunest::span<float> out;
};

__global__ void work(Job job) {
    for (int i = 0; i < job.n; ++i) job.out[i] = job.values[i] + job.origin.y;
    if (job.trace) job.trace->id = -1;
}

struct Jobs {
    Job two[2];
};

__global__ void work_on_two(Jobs jobs) {}

__global__ void allocate(void* first, void* second, int bytes) {
    *static_cast<volatile char*>(malloc(bytes)) = 1;
}
