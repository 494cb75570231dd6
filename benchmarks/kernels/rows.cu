// Follows neighbours.cu: the same kernel, writing into rows.
__global__ void write_neighbours(cunest::rows<int>& out, Grid grid) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= grid.size) return;
    auto row = out.writer(grid.ids[i]);
    grid.for_each_neighbour(i, [&](int id) { row.push_back(id); });
}
