// The kernels that turn columns with offsets into rows with pointers, and back.
#include "flatten.cuh"
#include "measure.cuh"
#include "place.cuh"
