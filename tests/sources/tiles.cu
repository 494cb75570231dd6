#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>

namespace cg = cooperative_groups;

__global__ void tiles(const int* in, int* out) {
    __shared__ cg::block_tile_memory<256> scratch;
    const auto tile = cg::tiled_partition<128>(cg::this_thread_block(scratch));
    const int t = threadIdx.x;
    out[t] = cg::reduce(tile, in[t], cg::plus<int>());
    out[256 + t] = tile.shfl(in[t], 70);
    out[512 + t] = tile.any(t == 200);
}

__global__ void short_tile(int* out) {
    const auto tile = cg::tiled_partition<32>(cg::this_thread_block());
    out[threadIdx.x] = cg::reduce(tile, int(threadIdx.x), cg::plus<int>());
}
