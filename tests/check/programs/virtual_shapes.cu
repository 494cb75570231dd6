// A kernel makes a virtual call on an object that the host built.
// prints: area 12
// says: an object that the host built
#include <cstdio>
#include <new>

struct Shape {
    __host__ __device__ virtual int area() const = 0;
};

struct Box : Shape {
    int w, h;
    __host__ __device__ Box(int w, int h) : w(w), h(h) {}
    __host__ __device__ int area() const override { return w * h; }
};

__global__ void build(Box* place) { new (place) Box(3, 1); }

__global__ void measure(const Shape* shape) {
    printf("area %d\n", shape->area());  // fault: device-deref
}

int main() {
    Box box(3, 4), *onDevice;
    cudaMalloc(&onDevice, sizeof box);
#ifndef FAULT
    // Its data may make a round trip, as long as the device built it.
    build<<<1, 1>>>(onDevice);
    cudaMemcpy((void*)&box, onDevice, sizeof box, cudaMemcpyDeviceToHost);
    box.h = 4;
#endif
    cudaMemcpy((void*)onDevice, &box, sizeof box, cudaMemcpyHostToDevice);
    measure<<<1, 1>>>(onDevice);
    cudaDeviceSynchronize();
    cudaFree(onDevice);
}
