#pragma once

struct Array {
    int* values;
    int length;
};

extern __device__ int arrays_made;
__device__ int value_at(const Array& array, int i);
