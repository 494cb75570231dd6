// CUDA's language, for tests whose answers hold on a GPU and on the CPU alike.
#include <cuda_fp16.h>

__device__ unsigned rank_in_block() {
    return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
}

__global__ void coordinates(int* out) {
    const unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    int* row = out + 6 * (block * blockDim.x * blockDim.y * blockDim.z + rank_in_block());
    row[0] = blockIdx.z, row[1] = blockIdx.y, row[2] = blockIdx.x;
    row[3] = threadIdx.z, row[4] = threadIdx.y, row[5] = threadIdx.x;
}

__global__ void prefix_sums(int* values) {
    extern __shared__ int sums[];
    const unsigned i = threadIdx.x;
    sums[i] = values[blockIdx.x * blockDim.x + i];
    for (unsigned step = 1; step < blockDim.x; step *= 2) {
        __syncthreads();
        const int before = i >= step ? sums[i - step] : 0;
        __syncthreads();
        sums[i] += before;
    }
    values[blockIdx.x * blockDim.x + i] = sums[i];
}

__global__ void reverse_survivors(int* out, unsigned survivors) {
    __shared__ alignas(16) int first[128], second[128];
    if (threadIdx.x >= survivors) return;
    first[threadIdx.x] = threadIdx.x;
    second[threadIdx.x] = 1000;
    __syncthreads();
    out[threadIdx.x] = first[survivors - 1 - threadIdx.x] + second[0];
}

__global__ void block_votes(const int* votes, int* out) {
    const int vote = votes[threadIdx.x];
    int* row = out + 3 * threadIdx.x;
    row[0] = __syncthreads_count(vote);
    row[1] = __syncthreads_and(vote) != 0;
    row[2] = __syncthreads_or(vote) != 0;
}

__global__ void shuffles(const double* in, double* out, int operand, int width) {
    const double value = in[threadIdx.x];
    double* row = out + 4 * threadIdx.x;
    row[0] = __shfl_sync(~0u, value, operand, width);
    row[1] = __shfl_up_sync(~0u, value, operand, width);
    row[2] = __shfl_down_sync(~0u, value, operand, width);
    row[3] = __shfl_xor_sync(~0u, value, operand, width);
}

// Lanes with equal keys form a group, and each group works under its own mask.
__global__ void groups(const int* keys, const int* values, long long* out) {
    const int value = values[threadIdx.x];
    const unsigned mask = __match_any_sync(~0u, keys[threadIdx.x]);
    long long* row = out + 7 * threadIdx.x;
    int same;
    row[0] = mask;
    row[1] = __ballot_sync(mask, value > 0);
    row[2] = __shfl_sync(mask, value, __ffs(mask) - 1);
    __syncwarp(mask);
    row[3] = __all_sync(mask, value > 0) != 0;
    row[4] = __any_sync(mask, value > 0) != 0;
    row[5] = __match_all_sync(mask, value, &same);
#if __CUDA_ARCH__ >= 800
    row[6] = __reduce_min_sync(mask, value) + __reduce_add_sync(mask, value);
#endif
}

__global__ void active_lanes(unsigned* out) {
    if (threadIdx.x % 3 == 0) {
        out[threadIdx.x] = __activemask();
    } else {
        out[threadIdx.x] = __activemask();
        out[threadIdx.x] &= __ballot_sync(out[threadIdx.x], 1);
    }
}

__global__ void atomics(const int* in, int* ints, unsigned* wraps, double* total) {
    const int value = in[blockIdx.x * blockDim.x + threadIdx.x];
    atomicAdd(ints + 0, value);
    atomicSub(ints + 1, value);
    atomicMin(ints + 2, value);
    atomicMax(ints + 3, value);
    atomicOr(ints + 4, value & 0xff0);
    atomicXor(ints + 5, value);
    for (int seen = 0, old; (old = atomicCAS(ints + 6, seen, seen + 2)) != seen;) seen = old;
    atomicInc(wraps + 0, 99);
    atomicDec(wraps + 1, 99);
    atomicAdd(total, value * 0.5);
}

__device__ int read_turn(int* turn, int way) {
    switch (way) {
        case 0: return atomicAdd(turn, 0);
        case 1: return atomicSub(turn, 0);
        case 2: return atomicOr(turn, 0);
        case 3: return atomicXor(turn, 0);
        case 4: return atomicAnd(turn, -1);
        case 5: return atomicMax(turn, 0);
        case 6: return atomicMin(turn, 99);
        case 7: return atomicCAS(turn, 99, 0);
        default: return __ldcv(turn);
    }
}

// Each warp's first lane waits for the next warp's, so the last has to run first.
__global__ void relay(int* turn, int* order, int way) {
    if (threadIdx.x % 32) return;
    const int place = (blockDim.x - 1 - threadIdx.x) / 32;
    while (read_turn(turn, way) != place) {
    }
    order[place] = threadIdx.x;
    __threadfence();
    atomicExch(turn, place + 1);
}

__global__ void bit_tricks(unsigned a, unsigned b, long long* out) {
    const long long results[] = {
        __popc(a),
        __clz(a),
        __ffs(a),
        __brev(a),
        __umulhi(a, b),
        __mulhi(a, b),
        __umul24(a, b),
        __mul24(a, b),
        __funnelshift_l(a, b, b),
        __funnelshift_r(a, b, b),
        __usad(a, b, 0),
        __byte_perm(a, b, 0x7140),
        min(int(a), b),
        max(int(a), int(b)),
    };
    for (int i = 0; i < 14; ++i) out[i] = results[i];
}

__global__ void special_functions(const double* in, double* out) {
    const double x = in[threadIdx.x];
    double* row = out + 8 * threadIdx.x;
    row[0] = rsqrt(x), row[1] = sinpi(7 * x), row[2] = cospi(7 * x), row[3] = erfinv(2 * x - 1);
    row[4] = normcdf(x), row[5] = normcdfinv(x), row[6] = rcbrt(x), row[7] = norm3d(x, 1, 2);
}

__global__ void conversions(const float* in, int* whole, unsigned short* halves, float* back) {
    const float x = in[threadIdx.x];
    int* row = whole + 4 * threadIdx.x;
    row[0] = __float2int_rn(x), row[1] = __float2int_rz(x);
    row[2] = __float2int_ru(x), row[3] = __float2int_rd(x);
    halves[threadIdx.x] = __half_as_ushort(__float2half(x));
    back[threadIdx.x] = __half2float(__float2half(x));
}

__global__ void convert_nan(float x, double y, unsigned long long* out) {
    out[0] = unsigned(__float2int_rn(x)), out[1] = __float2uint_rz(x);
    out[2] = unsigned(__double2int_ru(y)), out[3] = __double2uint_rd(y);
    out[4] = __float2ll_rd(x), out[5] = __float2ull_ru(x);
    out[6] = __double2ll_rz(y), out[7] = __double2ull_rn(y);
}

template <class T>
__device__ int shape_of() {
    return sizeof(T) * 100 + alignof(T);
}

__global__ void vector_types(int* out) {
    const float4 v = make_float4(1, 2, 3, 4);
    const int results[] = {shape_of<char3>(),  shape_of<uchar4>(),  shape_of<short2>(),
                           shape_of<float2>(), shape_of<float3>(),  shape_of<int4>(),
                           shape_of<dim3>(),   shape_of<double2>(), int(v.x + v.w)};
    for (int i = 0; i < 9; ++i) out[i] = results[i];
}

__global__ void greet(int number) { printf("%s %d %.1f\n", "hello", number, 0.5f); }

// Written for warps that move in step, as before __syncwarp.
__device__ void fold(volatile int* s, int t) {
    for (int half = 32; half; half /= 2) s[t] += s[t + half];
}

__global__ void in_step(int* values) {
    __shared__ int sums[64];
    __shared__ volatile int scan[64];
    const int t = threadIdx.x;
    sums[t] = values[t];
    scan[t] = values[t];
    __syncthreads();
    if (t < 32) fold(sums, t);
    for (int d = 1; d < 32; d *= 2) {
        if (t % 32 >= d) scan[t] = scan[t - d] + scan[t];
    }
    values[t] = t ? scan[t] : sums[0];
}

__global__ void poll_volatile(int* out) {
    __shared__ volatile int ready;
    if (threadIdx.x == 0) ready = 0;
    __syncthreads();
    if (threadIdx.x == 0) {
        while (!ready) {}
        while (*(volatile int*)out == 0) {}
        out[1] = ready + *(volatile int*)out;
    }
    if (threadIdx.x == 32) ready = 5;
    if (threadIdx.x == 64) {
        for (int i = 0; i < 3; ++i) __nanosleep(100);
        atomicExch(out, 2);
    }
}
