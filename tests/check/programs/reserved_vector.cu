// A download into a vector that has too few elements.
// prints: last 1.5
#include <iostream>
#include <vector>

template <class F, class... Args>
__global__ void apply(F f, Args... args) {
    f(threadIdx.x, args...);
}

struct Fill {
    __device__ void operator()(int i, double* out, double value) const { out[i] = value; }
};

int main() {
    double* device;
    cudaMalloc(&device, 100 * sizeof(double));
    apply<<<1, 100>>>(Fill{}, device, 1.5);
#ifdef FAULT
    std::vector<double> host(10);
#else
    std::vector<double> host(100);
#endif
    cudaMemcpy(host.data(), device, 800, cudaMemcpyDeviceToHost);  // fault: out-of-bounds
    std::cout << "last " << host.back() << std::endl;
    cudaFree(device);
}
