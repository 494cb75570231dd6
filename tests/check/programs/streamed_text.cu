// The host prints a string that is in device memory.
// prints: ok
#include <iostream>

__device__ char letter(int i) { return "ok"[i]; }
__device__ char (*spell)(int) = letter;

__global__ void write(char* text, char (*function)(int)) {
    text[threadIdx.x] = function(threadIdx.x);
}

int main() {
    char *text, copy[3], (*function)(int);
    cudaMalloc(&text, 3);
    cudaMemcpyFromSymbol(&function, spell, sizeof function);
    write<<<1, 3>>>(text, function);
    cudaMemcpy(copy, text, 3, cudaMemcpyDeviceToHost);
#ifdef FAULT
    std::cout << text << "\n";  // fault: host-deref
#else
    std::cout << copy << "\n";
#endif
    cudaFree(text);
}
