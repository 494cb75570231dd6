// Gives the next node of its graph a grid that covers a container, as long as that is now.
#include <cunest/map_layout.hpp>

extern "C" __global__ void size_grid(cudaGraphDeviceNode_t node, const void* container,
                                     unsigned kind, unsigned threads) {
    cudaGraphKernelNodeSetGridDim(node,
                                  dim3(cunest::detail::blocks_to_cover(container, kind, threads)));
}
