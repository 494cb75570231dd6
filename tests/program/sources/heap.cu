// The heap of a program that does not mention cunest.
#include <sys/resource.h>

#include <chrono>
#include <thread>
#include <vector>

#include "cases.hpp"

// In nests.cu.
void free_in_another_file(void** blocks, int count);
unsigned long long live_heap_blocks();

namespace {

__global__ void allocate(void** blocks, size_t bytes) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    blocks[i] = i % 2 ? malloc(bytes) : new char[bytes];
    if (blocks[i]) *static_cast<unsigned*>(blocks[i]) = i;
}

__global__ void try_malloc(void** block, size_t bytes) { *block = malloc(bytes); }
__global__ void release(void* block) { free(block); }

__global__ void other_calls(int* results) {
    int* zeros = static_cast<int*>(calloc(4, sizeof(int)));
    zeros[0] = 7;
    zeros = static_cast<int*>(realloc(zeros, 100000));
    results[0] = zeros[0] + zeros[3];
    free(zeros);
    float* p;
    results[1] = cudaMalloc(&p, 20 << 20) == cudaSuccess && cudaFree(p) == cudaSuccess;
}

struct Blocks {
    explicit Blocks(int count) : count(count) { cudaMalloc(&table, count * sizeof(void*)); }
    ~Blocks() { cudaFree(table); }

    std::vector<void*> read() const {
        std::vector<void*> found(count);
        CHECK(!cudaMemcpy(found.data(), table, count * sizeof(void*), cudaMemcpyDeviceToHost));
        return found;
    }

    void check_stamps() const {
        const std::vector<void*> found = read();
        for (int i = 0; i < count; i += 1 + count / 50) {
            unsigned stamp = ~0u;
            CHECK(!cudaMemcpy(&stamp, found[i], sizeof stamp, cudaMemcpyDeviceToHost));
            CHECK(stamp == unsigned(i));
        }
    }

    const int count;
    void** table;
};

// 64 MiB, which is eight times CUDA's own heap.
void grow(unsigned shared = 0, cudaStream_t stream = nullptr) {
    const Blocks blocks(4096);
    allocate<<<16, 256, shared, stream>>>(blocks.table, 16384);
    CHECK(cudaStreamSynchronize(stream) == cudaSuccess);
    blocks.check_stamps();
    free_in_another_file(blocks.table, blocks.count);
}

long sleeps() {
    rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_nvcsw;
}

}  // namespace

CASE(all_files_share_a_heap_that_grows) {
    for (unsigned shared : {0, 1, 129, 40000}) grow(shared);
    CHECK(live_heap_blocks() == 0);
}

CASE(every_call_that_allocates_uses_the_heap) {
    int *results, found[2];
    cudaMalloc(&results, sizeof found);
    other_calls<<<1, 1>>>(results);
    CHECK(!cudaMemcpy(found, results, sizeof found, cudaMemcpyDeviceToHost));
    CHECK(found[0] == 7 && found[1] == 1 && live_heap_blocks() == 0);
    cudaFree(results);
}

CASE(the_host_writes_and_frees_a_kernels_block) {
    const Blocks blocks(2);
    allocate<<<1, 2>>>(blocks.table, 100000);
    const std::vector<void*> found = blocks.read();
    std::vector<char> sent(100000, 5), back(100000);
    CHECK(!cudaMemcpy(found[0], sent.data(), sent.size(), cudaMemcpyHostToDevice));
    CHECK(!cudaMemcpy(found[1], found[0], sent.size(), cudaMemcpyDeviceToDevice));
    CHECK(!cudaMemset(found[1], 6, 10));
    CHECK(!cudaMemcpy(back.data(), found[1], sent.size(), cudaMemcpyDefault));
    CHECK(back[9] == 6 && back[10] == 5 && back.back() == 5 && live_heap_blocks() == 2);
    CHECK(!cudaFree(found[0]) && !cudaFreeAsync(found[1], nullptr) && live_heap_blocks() == 0);
}

// says: double-free: cudaFree was given
// says: invalid-free: cudaFree was given
CASE(a_bad_cudafree_is_refused_and_harms_nothing) {
    const Blocks blocks(2);
    allocate<<<1, 2>>>(blocks.table, 64);
    const std::vector<void*> found = blocks.read();
    CHECK(!cudaFree(found[0]));
    CHECK(cudaFree(found[0]) == cudaErrorInvalidValue);
    CHECK(cudaFree(static_cast<char*>(found[1]) + 16) == cudaErrorInvalidValue);
    CHECK(cudaGetLastError() == cudaErrorInvalidValue && live_heap_blocks() == 1);
}

// says: double-free: thread (0, 0, 0) of block (0, 0, 0) freed
CASE(a_kernels_double_free_is_named) {
    const Blocks blocks(1);
    try_malloc<<<1, 1>>>(blocks.table, 64);
    void* block = blocks.read()[0];
    release<<<1, 1>>>(block);
    release<<<1, 1>>>(block);
    CHECK(cudaDeviceSynchronize() != cudaSuccess);
}

// says: which is not from cunest's heap, and was left alone
CASE(a_block_from_elsewhere_is_left_alone) {
    const Blocks blocks(1);
    release<<<1, 1>>>(blocks.table);
    CHECK(cudaDeviceSynchronize() == cudaSuccess);
    grow();
}

// says: a kernel could not allocate 200,000,000,000 bytes
CASE(a_failed_malloc_gives_null_and_one_line) {
    const Blocks blocks(1);
    for (int i = 0; i < 3; ++i) {
        try_malloc<<<1, 1>>>(blocks.table, 200'000'000'000);
        CHECK(blocks.read()[0] == nullptr);
    }
    grow();
}

CASE(the_heap_limit_is_accepted_and_ignored) {
    grow();
    size_t limit = 0;
    CHECK(!cudaDeviceSetLimit(cudaLimitMallocHeapSize, 1 << 20));
    CHECK(!cudaDeviceGetLimit(&limit, cudaLimitMallocHeapSize) && limit == 1 << 20);
    grow();
}

CASE(a_reset_starts_a_new_heap) {
    for (int round = 0; round < 2; ++round) {
        void** table;
        cudaMalloc(&table, 256 * sizeof(void*));
        allocate<<<1, 256>>>(table, 1 << 20);
        CHECK(live_heap_blocks() == 256);
        CHECK(cudaDeviceReset() == cudaSuccess && cudaSetDevice(0) == cudaSuccess);
    }
    grow();
}

CASE(host_threads_launch_at_once) {
    std::vector<std::thread> threads;
    for (int i = 0; i < 8; ++i) {
        threads.emplace_back([] {
            cudaStream_t stream;
            CHECK(!cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
            grow(0, stream);
            cudaStreamDestroy(stream);
        });
    }
    for (std::thread& thread : threads) thread.join();
    CHECK(live_heap_blocks() == 0);
}

// prints: grown at exit
CASE(a_static_destructor_can_grow_the_heap) {
    static struct Late {
        Late() { cudaFree(nullptr); }
        ~Late() { grow(), std::puts("grown at exit"); }
    } late;
    const Blocks first_use(1);
}

// It counts the times that a thread went to sleep, which a busy machine does not raise.
CASE(an_idle_program_hardly_wakes) {
    grow();
    std::this_thread::sleep_for(std::chrono::milliseconds(300));
    const long before = sleeps();
    const auto start = std::chrono::steady_clock::now();
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    const auto waited = std::chrono::steady_clock::now() - start;
    CHECK(sleeps() - before < 10 + waited / std::chrono::milliseconds(4));
}

#ifndef CUNEST_CPU
CASE(on_a_gpu_a_graph_grows_the_heap) {
    const Blocks blocks(4096);
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    CHECK(!cudaStreamCreate(&stream) &&
          !cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    allocate<<<16, 256, 0, stream>>>(blocks.table, 16384);
    CHECK(!cudaStreamEndCapture(stream, &graph) && !cudaGraphInstantiate(&executable, graph));
    for (int i = 0; i < 3; ++i) CHECK(!cudaGraphLaunch(executable, stream));
    blocks.check_stamps();
    CHECK(live_heap_blocks() == 3 * 4096);
}
#endif
