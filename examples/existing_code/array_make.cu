#include <stdlib.h>
#include <string.h>

#include "array.cuh"

__device__ int arrays_made;

__device__ int value_at(const Array& array, int i) { return array.values[i]; }

__global__ void make(Array* array, int length) {
    array->values = (int*)malloc(length * sizeof(int));
    memset(array->values, 0, length * sizeof(int));
    array->length = length;
    ++arrays_made;
}
