// A buffer that grows forgets its old block. Global objects free theirs after main.
// prints: capacity 64
// says: 24 bytes in 2 blocks
#include <cstdio>
#include <initializer_list>

struct Buffer {
    char* data = nullptr;
    size_t capacity = 0;

    void reserve(size_t bytes) {
#ifndef FAULT
        cudaFree(data);
#endif
        cudaMalloc(&data, capacity = bytes);  // fault: leak
    }
    ~Buffer() { cudaFree(data); }
} buffer;

int main() {
    for (size_t bytes : {8, 16, 64}) buffer.reserve(bytes);
    printf("capacity %zu\n", buffer.capacity);
}
