// The workloads of benchmarks/check.py. With -DPROGRAM, also a program that times them.

__global__ void saxpy(const float* x, float* y, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = 2 * x[i] + 1;
}

__global__ void matmul(const float* x, float* y, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x, row = i / n, column = i % n;
    float sum = 0;
    for (int k = 0; k < n; ++k) sum += x[row * n + k] * x[k * n + column];
    y[i] = sum;
}

__global__ void reduction(const float* x, float* y, int) {
    __shared__ float partial[256];
    partial[threadIdx.x] = x[blockIdx.x * 256 + threadIdx.x];
    for (unsigned step = 128; step; step /= 2) {
        __syncthreads();
        if (threadIdx.x < step) partial[threadIdx.x] += partial[threadIdx.x + step];
    }
    if (threadIdx.x == 0) y[blockIdx.x] = partial[0];
}

struct Link {
    float value;
    Link* next;
};

__global__ void lists(const float* x, float* y, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    Link* head = nullptr;
    for (int k = 0; k < n; ++k) head = new Link{x[i] + k, head};
    float sum = 0;
    while (Link* link = head) {
        sum += link->value;
        head = link->next;
        delete link;
    }
    y[i] = sum;
}

#ifdef PROGRAM
#include <chrono>
#include <cstdio>
#include <vector>

// Arguments: for each kernel, its threads and its `n`. Prints the best seconds and the sum of `y`.
int main(int, char** argv) {
    for (auto kernel : {saxpy, matmul, reduction, lists}) {
        const int threads = atoi(*++argv), n = atoi(*++argv);
        std::vector<float> host(threads);
        for (int i = 0; i < threads; ++i) host[i] = i % 7;
        float *x, *y;
        cudaMalloc(&x, threads * 4);
        cudaMalloc(&y, threads * 4);
        cudaMemcpy(x, host.data(), threads * 4, cudaMemcpyHostToDevice);
        cudaMemset(y, 0, threads * 4);
        double best = 1e9, sum = 0;
        for (int round = 0; round < 5; ++round) {
            const auto start = std::chrono::steady_clock::now();
            kernel<<<threads / 256, 256>>>(x, y, n);
            const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
            best = fmin(best, took.count());
        }
        cudaMemcpy(host.data(), y, threads * 4, cudaMemcpyDeviceToHost);
        for (float value : host) sum += value;
        printf("%g %.0f\n", best, sum);
        cudaFree(x);
        cudaFree(y);
    }
}
#endif
