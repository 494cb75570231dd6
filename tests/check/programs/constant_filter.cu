// A filter that reads one tap past its constant table.
// prints: response 15
// says: 'taps' (20 bytes)
#include <cstdio>

__constant__ float taps[5];
__constant__ int length = 5;

__global__ void respond(float* out) {
    float sum = 0;
#ifdef FAULT
    for (int k = 0; k <= length; ++k)
#else
    for (int k = 0; k < length; ++k)
#endif
        sum += taps[k];  // fault: out-of-bounds
    *out = sum;
}

int main() {
    const float weights[] = {1, 2, 3, 4, 5};
    cudaMemcpyToSymbol(taps, weights, 2 * sizeof(float));
    cudaMemcpyToSymbol(taps, weights + 2, 3 * sizeof(float), 2 * sizeof(float));
    float* out;
    cudaMallocHost(&out, sizeof(float));
    respond<<<1, 1>>>(out);
    cudaDeviceSynchronize();
    printf("response %g\n", *out);
    cudaFreeHost(out);
}
