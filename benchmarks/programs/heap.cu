// The workloads of heap.py, by its method, in a program that does not mention cunest.
#include "../kernels/heap.cu"
#include "timing.cuh"

constexpr unsigned kThreads = (1 << 20) / kScale, kBlock = 256;

__global__ void spin(long long cycles) {
    for (long long start = clock64(); clock64() - start < cycles;) {
    }
}

template <class Queue>
double kernel_microseconds(Queue queue) {
    cudaEvent_t before, after;
    cudaEventCreate(&before), cudaEventCreate(&after);
    spin<<<1, 1>>>(3'000'000);  // the device is kept busy until everything is queued
    cudaEventRecord(before);
    queue();
    cudaEventRecord(after);
    cudaEventSynchronize(after);
    float elapsed;
    cudaEventElapsedTime(&elapsed, before, after);
    cudaEventDestroy(before), cudaEventDestroy(after);
    return elapsed * 1e3;
}

Address *blocks, *faults;

void require_no_faults() {
    Address wrong = 1;
    cudaMemcpy(&wrong, faults, sizeof wrong, cudaMemcpyDeviceToHost);
    require(!wrong, "blocks were null or overwritten");
}

double allocate_verified(unsigned threads, unsigned size) {
    const double time =
        kernel_microseconds([&] { allocate_all<<<threads / kBlock, kBlock>>>(blocks, size); });
    stamp_all<<<threads / kBlock, kBlock>>>(blocks, size);
    verify_all<<<threads / kBlock, kBlock>>>(blocks, faults, size);
    free_all<<<threads / kBlock, kBlock>>>(blocks);
    require_no_faults();
    return time;
}

int main() {
    cudaMalloc(&blocks, 5 * kThreads * sizeof(Address));
    cudaMalloc(&faults, sizeof(Address));
    cudaMemset(faults, 0, sizeof(Address));
    const double growing = allocate_verified(5 * kThreads, 4096);

    std::printf("%-22s", "C++ host");
    for (unsigned size : {16, 64, 256, 4096, 0}) {
        allocate_verified(kThreads, size);
        const auto both = [&] {
            const double allocating = kernel_microseconds(
                [&] { allocate_all<<<kThreads / kBlock, kBlock>>>(blocks, size); });
            return allocating +
                   kernel_microseconds([&] { free_all<<<kThreads / kBlock, kBlock>>>(blocks); });
        };
        std::printf("%13.0f", warm_median(both, 11));
        allocate_verified(kThreads, size);
    }
    const auto churning = [] {
        return kernel_microseconds([] { churn<<<kThreads / 4 / kBlock, kBlock>>>(); });
    };
    std::printf("%13.0f\n", warm_median(churning, 11));
    verify_churn<<<kThreads / 4 / kBlock, kBlock>>>(faults);
    require_no_faults();
    std::printf("one launch grows the heap to %g GiB in %.0f ms\n", 20.0 / kScale, growing / 1e3);
}
