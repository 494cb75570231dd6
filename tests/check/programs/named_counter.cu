// Threads add to a __device__ variable by its name. Other things have that name too.
// prints: 256 7
// says: the device variable 'total'
#include <cstdio>

struct Tally {
    int total;
};

__device__ int total = 0;
__device__ Tally other;

__device__ int twice(int total) { return total + total; }

__device__ int seven() {
    constexpr int total = 3;
    return int(sizeof(char[(total)])) + twice(2);
}

__global__ void count() {
#ifdef FAULT
    total += 1;  // fault: race
#else
    atomicAdd(&total, 1);
#endif
    if (blockIdx.x + threadIdx.x == 0) other.total = seven();
}

int main() {
    int sum;
    Tally tally;
    count<<<4, 64>>>();
    cudaMemcpyFromSymbol(&sum, total, sizeof sum);
    cudaMemcpyFromSymbol(&tally, other, sizeof tally);
    printf("%d %d\n", sum, tally.total);
}
