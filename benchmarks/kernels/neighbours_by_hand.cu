// Follows neighbours.cu: count, prefix sum, fill.

__global__ void count(long long* offsets, Grid grid) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= grid.size) return;
    int found = 0;
    grid.for_each_neighbour(i, [&](int) { ++found; });
    offsets[grid.ids[i] + 1] = found;
}

__global__ void fill(int* __restrict__ ids, const long long* offsets, Grid grid) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= grid.size) return;
    ids += offsets[grid.ids[i]];
    grid.for_each_neighbour(i, [&](int id) { *ids++ = id; });
}
