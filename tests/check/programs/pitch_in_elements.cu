// A kernel takes a pitch for a number of elements.
// prints: corner 24
#include <cstdio>

__global__ void twice(float* image, size_t pitch) {
#ifdef FAULT
    float* row = image + blockIdx.x * pitch;
#else
    float* row = (float*)((char*)image + blockIdx.x * pitch);
#endif
    row[threadIdx.x] *= 2;  // fault: out-of-bounds
}

int main() {
    float pixels[3][4] = {{1, 2, 3, 4}, {5, 6, 7, 8}, {9, 10, 11, 12}};
    const size_t width = sizeof pixels[0];
    float* image;
    size_t pitch;
    cudaMallocPitch(&image, &pitch, width, 3);
    cudaMemset2D(image, pitch, 0, width, 3);
    cudaMemcpy2D(image, pitch, pixels, width, width, 3, cudaMemcpyHostToDevice);
    twice<<<3, 4>>>(image, pitch);
    cudaMemcpy2D(pixels, width, image, pitch, width, 3, cudaMemcpyDeviceToHost);
    printf("corner %g\n", pixels[2][3]);
    cudaFree(image);
}
