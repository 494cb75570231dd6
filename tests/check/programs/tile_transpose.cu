// A tiled transpose whose shared tile is one row short.
// prints: corner 0 1023 next 32
// says: the shared variable 'tile' (1,020 bytes)
#include <cstdio>
#include <numeric>
#include <vector>

constexpr int kSide = 32, kTile = 16;
#ifdef FAULT
constexpr int kRows = kTile - 1;
#else
constexpr int kRows = kTile;
#endif

__global__ void transpose(const int* __restrict__ in, int* __restrict__ out) {
    __shared__ int tile[kRows][kTile + 1];
    int x = blockIdx.x * kTile + threadIdx.x, y = blockIdx.y * kTile + threadIdx.y;
    tile[threadIdx.y][threadIdx.x] = in[y * kSide + x];  // fault: out-of-bounds
    __syncthreads();
    x = blockIdx.y * kTile + threadIdx.x, y = blockIdx.x * kTile + threadIdx.y;
    out[y * kSide + x] = tile[threadIdx.x][threadIdx.y];
}

int main() {
    std::vector<int> grid(kSide * kSide);
    std::iota(grid.begin(), grid.end(), 0);
    const size_t bytes = grid.size() * sizeof(int);
    int *in, *out;
    cudaMalloc(&in, bytes);
    cudaMalloc(&out, bytes);
    cudaMemcpy(in, grid.data(), bytes, cudaMemcpyDefault);
    dim3 blockDim(kTile, kTile), gridDim(kSide / kTile, kSide / kTile);
    transpose<<<gridDim, blockDim>>>(in, out);
    cudaMemcpy(grid.data(), out, bytes, cudaMemcpyDefault);
    printf("corner %d %d next %d\n", grid.front(), grid.back(), grid[1]);
    cudaFree(in);
    cudaFree(out);
}
