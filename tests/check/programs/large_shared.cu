// A launch asks for more shared memory than a kernel gets without opting in.
// prints: end 9
#include <cstdio>

extern __shared__ int buffer[];

__global__ void use(int count, int value) {
    buffer[count - 1] = value;
    printf("end %d\n", buffer[count - 1]);
}

int main() {
    int count = 16384, value = 9;
#ifndef FAULT
    cudaFuncSetAttribute(use, cudaFuncAttributeMaxDynamicSharedMemorySize, count * 4);
#endif
    void* args[] = {&count, &value};
    cudaLaunchKernel((void*)use, 1, 1, args, count * 4, 0);  // fault: bad-launch
    cudaDeviceSynchronize();
}
