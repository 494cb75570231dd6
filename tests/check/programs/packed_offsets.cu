// Doubles are placed straight after an odd number of bytes.
// prints: stored 2.5
#include <cstdio>

__global__ void store(char* buffer, int header) {
    double* values = reinterpret_cast<double*>(buffer + header);
    values[0] = 2.5;  // fault: misaligned
    printf("stored %g\n", values[0]);
}

int main() {
    char* buffer;
    cudaMalloc(&buffer, 64);
#ifdef FAULT
    store<<<1, 1>>>(buffer, 5);
#else
    store<<<1, 1>>>(buffer, 8);
#endif
    cudaDeviceSynchronize();
    cudaFree(buffer);
}
