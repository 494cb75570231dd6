// The number of blocks is rounded down to none.
// prints: launched no error
#include <cstdio>

static __global__ void __launch_bounds__(256) touch(void) {}

int main() {
    const int n = 100, block = 256;
    void (*kernels[])() = {touch};
#ifdef FAULT
    if (n) kernels[0]<<<n / block, block>>>();  // fault: bad-launch
#else
    if (n) (*kernels[0])<<<(n + block - 1) / block, block>>>();
#endif
    printf("launched %s\n", cudaGetErrorString(cudaGetLastError()));
}
