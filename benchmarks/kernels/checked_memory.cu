// The memory that `cunest check` takes, for benchmarks/check.py.
//
// Arguments: how many allocations, and the floats in each. Prints by how many bytes the peak of RAM
// has grown once they are uploaded, once a kernel has written them and once two threads have read
// each float, and then the sum of what was read.
#include <cstdio>
#include <vector>

__global__ void fill(float** allocations, int floats) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    allocations[i / floats][i % floats] = 1;
}

__global__ void read_all(float** allocations, int floats, int total, unsigned* sum) {
    const int i = (blockIdx.x * blockDim.x + threadIdx.x) % total;
    atomicAdd(sum, unsigned(allocations[i / floats][i % floats]));
}

// Not ru_maxrss, which starts from the peak of the parent.
long peak_bytes() {
    cudaDeviceSynchronize();
    long kib = 0;
    char line[256];
    FILE* status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status)) sscanf(line, "VmHWM: %ld", &kib);
    fclose(status);
    return kib * 1024;
}

int main(int, char** argv) {
    const int count = atoi(argv[1]), floats = atoi(argv[2]), total = count * floats;
    const std::vector<float> zeros(floats);
    std::vector<float*> allocations(count);
    float** table;
    unsigned *sum, result;
    cudaMalloc(&table, count * sizeof(float*));
    cudaMemset(table, 0, count * sizeof(float*));
    cudaMalloc(&sum, sizeof result);
    cudaMemset(sum, 0, sizeof result);

    const long at_start = peak_bytes();
    for (float*& allocation : allocations) {
        cudaMalloc(&allocation, floats * sizeof(float));
        cudaMemcpy(allocation, zeros.data(), floats * sizeof(float), cudaMemcpyHostToDevice);
    }
    cudaMemcpy(table, allocations.data(), count * sizeof(float*), cudaMemcpyHostToDevice);
    printf("%ld ", peak_bytes() - at_start);
    fill<<<total / 256, 256>>>(table, floats);
    printf("%ld ", peak_bytes() - at_start);
    read_all<<<2 * total / 256, 256>>>(table, floats, total, sum);
    cudaMemcpy(&result, sum, sizeof result, cudaMemcpyDeviceToHost);
    printf("%ld %u\n", peak_bytes() - at_start, result);

    for (float* allocation : allocations) cudaFree(allocation);
    cudaFree(table);
    cudaFree(sum);
}
