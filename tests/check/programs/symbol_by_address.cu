// A copy to a symbol that is given the symbol's address.
// prints: scaled 21
#include <cstdio>

struct Settings {
    char mode;
    double scale;
};
__constant__ Settings settings;

__global__ void show() { printf("scaled %g\n", 7 * settings.scale); }

int main() {
    Settings wanted;
    wanted.mode = 'x';
    wanted.scale = 3;
#ifdef FAULT
    cudaMemcpyToSymbol(&settings, &wanted, sizeof wanted);  // fault: bad-copy
#else
    cudaMemcpyToSymbol(settings, &wanted, sizeof wanted);
#endif
    show<<<1, 1>>>();
    cudaDeviceSynchronize();
}
