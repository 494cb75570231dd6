// The same mistake in managed memory, where the object is never copied.
// prints: legs 4
// needs: managed memory
#include <cstdio>
#include <new>

struct Animal {
    __host__ __device__ virtual int legs() const { return 2; }
};
struct Dog : Animal {
    __host__ __device__ int legs() const override { return 4; }
};

__managed__ int legs;

__global__ void build(void* place) { new (place) Dog; }

__global__ void count(Animal* animal) {
    legs = animal->legs();  // fault: device-deref
}

int main() {
    void* place;
    cudaMallocManaged(&place, sizeof(Dog));
#ifdef FAULT
    new (place) Dog;
#else
    build<<<1, 1>>>(place);
#endif
    count<<<1, 1>>>(static_cast<Animal*>(place));
    cudaDeviceSynchronize();
    printf("legs %d\n", legs);
    cudaFree(place);
}
