#include <stdio.h>

#include "array.cuh"

__global__ void show(const Array* array) {
    printf("array %d:", arrays_made);
    for (int i = 0; i < array->length; ++i) printf(" %d", value_at(*array, i));
    printf("\n");
}
