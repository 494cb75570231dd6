// The heap's service kernels as a module, for a host that has a compiler at hand.
#define CUNEST_SERVICE extern "C" __global__
#include <cunest/heap/service.cuh>
