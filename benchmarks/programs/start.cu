// What a program pays before and after its work. It is built with cunest and without.
#include <ctime>
#include <thread>

#include "timing.cuh"

__device__ void* block;
__global__ void first() { block = malloc(64); }

size_t free_bytes() {
    size_t spare, total;
    cudaMemGetInfo(&spare, &total);
    return spare;
}

int main() {
    const size_t before = free_bytes();  // CUDA itself starts here
    const double time = milliseconds([] { first<<<1, 1>>>(); });
    void* found = nullptr;
    cudaMemcpyFromSymbol(&found, block, sizeof found);
    require(found, "the block");
    const double mebibytes = (before - free_bytes()) / 1048576.0;

    std::this_thread::sleep_for(std::chrono::milliseconds(300));
    const std::clock_t start = std::clock();
    std::this_thread::sleep_for(std::chrono::seconds(2));
    const double share = double(std::clock() - start) / CLOCKS_PER_SEC / 2;
    std::printf("the first launch takes %.1f ms and %.0f MiB; idle, %.2f%% of a core\n", time,
                mebibytes, 100 * share);
}
