// A program with host code, as it would be given to nvcc.
#include <cstdio>
#include <iostream>
#include <vector>

__device__ int launches;

template <class T>
__global__ void scale(T* values, T by) {
    values[threadIdx.x] *= by;
    if (threadIdx.x == 0) ++launches;
}

struct Greeter {
    Greeter() { std::puts("host code ran"); }
    ~Greeter() { std::puts("host code ran"); }
} greeter;

std::vector<float> host_values(4, 1.0f);

int main() {
    float* values;
    const size_t bytes = host_values.size() * sizeof(float);
    if (cudaMalloc(&values, bytes) != cudaSuccess) return 1;
    cudaMemcpy(values, host_values.data(), bytes, cudaMemcpyHostToDevice);
    scale<<<1, 4>>>(values, 2.0f);
    cudaDeviceSynchronize();
    std::cout << "host code ran: " << cudaGetErrorString(cudaGetLastError()) << std::endl;
    cudaFree(values);
}
