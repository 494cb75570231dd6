// A kernel reads a field that no one set. Copying padding and unwritten bytes is no fault.
// prints: mass 6
#include <cstdio>

struct Particle {
    char tag;
    double mass;
    int spare[3];
};

__global__ void make(Particle* p) {
    p[threadIdx.x].tag = 'p';
#ifndef FAULT
    p[threadIdx.x].mass = threadIdx.x;
#endif
}

__global__ void weigh(const Particle* p, Particle* last) {
    double mass = 0;
    for (int i = 0; i < 4; ++i) mass += p[i].mass;  // fault: uninit-read
    *last = p[3];
    printf("mass %g\n", mass);
}

int main() {
    Particle *first, *second, host[4];
    cudaMalloc(&first, sizeof host);
    cudaMalloc(&second, sizeof host);
    cudaMemcpy(host, first, sizeof host, cudaMemcpyDeviceToHost);
    make<<<1, 4>>>(first);
    cudaMemcpy(second, first, sizeof host, cudaMemcpyDeviceToDevice);
    weigh<<<1, 1>>>(second, first);
    cudaDeviceSynchronize();
    cudaFree(first);
    cudaFree(second);
}
