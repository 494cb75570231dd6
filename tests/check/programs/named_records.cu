// Records are uploaded with names that still point to the host's string literals.
// prints: launched, then initials A B
// says: a string literal
#include <cstdio>

struct Record {
    int id;
    const char* name;
};

__global__ void initials(const Record* records) {
    const char first = records[0].name[0];  // fault: device-deref
    printf(" initials %c %c\n", first, records[1].name[0]);
}

int main() {
    Record records[] = {{1, "Ada"}, {2, "Bob"}}, *device;
    cudaMalloc(&device, sizeof records);
    cudaMemcpy(device, records, sizeof records, cudaMemcpyHostToDevice);
    // The host's own pointers are good again once they are back.
    cudaMemcpy(records, device, sizeof records, cudaMemcpyDeviceToHost);
    char* names;
    cudaMalloc(&names, 8);
    for (int i = 0; i < 2; ++i) {
        char* name = names + 4 * i;
        cudaMemcpy(name, records[i].name, 4, cudaMemcpyHostToDevice);
#ifndef FAULT
        cudaMemcpy(&device[i].name, &name, sizeof name, cudaMemcpyHostToDevice);
#endif
    }
    initials<<<1, 1>>>(device);
    printf("launched, then");
    cudaDeviceSynchronize();
    cudaFree(names);
    cudaFree(device);
}
