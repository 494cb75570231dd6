// Moves the items of lists.py between a nest and plain bytes, outside the timing.
using Byte = unsigned char;

__device__ size_t thread() { return size_t(blockIdx.x) * blockDim.x + threadIdx.x; }

__global__ void load(World& world, const Byte* rows) {
    if (thread() < world.items.size()) world.items[thread()] = ((const Item*)rows)[thread()];
}

__global__ void bear(World& world, const Byte* rows, size_t count) {
    if (thread() < count) world.born.push(((const Item*)rows)[thread()]);
}

// The list's items, then the bag's.
__global__ void store(const World& world, Byte* rows) {
    const size_t i = thread(), listed = world.items.size();
    if (i >= listed + world.born.size()) return;
    ((Item*)rows)[i] = i < listed ? world.items[i] : world.born[i - listed];
}
