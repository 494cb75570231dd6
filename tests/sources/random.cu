#include <curand_kernel.h>

__global__ void philox(unsigned* out) {
    curandStatePhilox4_32_10_t state;
    curand_init(0, 0, 0, &state);
    for (int i = 0; i < 4; ++i) out[i] = curand(&state);
}

// Gives the state and then the draws, from the start and after skipping `offset` of them.
__global__ void xorwow(unsigned* state_words, unsigned* out, int offset) {
    curandState state;
    curand_init(1234, 3, threadIdx.x * offset, &state);
    for (int i = 0; i < 6 && threadIdx.x == 0; ++i) state_words[i] = i < 5 ? state.v[i] : state.d;
    for (int i = 0; i < 4; ++i) out[threadIdx.x * 4 + i] = curand(&state);
}

// From the seed in L'Ecuyer's paper.
__global__ void mrg(double* out) {
    curandStateMRG32k3a state;
    curand_init(0, 0, 0, &state);
    for (int i = 0; i < 3; ++i) state.s1[i] = state.s2[i] = 12345;
    for (int i = 0; i < 2; ++i) out[i] = curand_uniform_double(&state);
    skipahead_subsequence(1, &state);
}

__global__ void distributions(float* normal, float* poisson, int each) {
    curandState state;
    curand_init(7, threadIdx.x, 0, &state);
    for (int i = threadIdx.x * each; i < (threadIdx.x + 1) * each; ++i) {
        normal[i] = curand_normal(&state);
        poisson[i] = curand_poisson(&state, 100);
    }
}
