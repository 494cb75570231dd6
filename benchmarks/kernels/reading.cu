// The same reads through a vector and through a raw pointer.

template <class Values>
__device__ void add_up(const Values& values, size_t count, float* sums) {
    const size_t thread = blockIdx.x * blockDim.x + threadIdx.x, threads = gridDim.x * blockDim.x;
    float sum = 0;
    for (size_t i = thread; i < count; i += threads) sum += values[i];
    sums[thread] = sum;
}

__global__ void through_vector(const cunest::vector<float>& values, float* sums) {
    add_up(values, values.size(), sums);
}

__global__ void through_pointer(const float* values, size_t count, float* sums) {
    add_up(values, count, sums);
}
