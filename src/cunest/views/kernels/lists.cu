// The kernels that change a list's length, for the one layout of elements that list_code.py
// defines.
#include "absorb.cuh"
#include "remove_if.cuh"
