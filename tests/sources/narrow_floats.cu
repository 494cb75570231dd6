#include <cuda_bf16.h>
#include <cuda_fp16.h>

// Rounds to nearest, toward zero, up and down. Each result goes back to float, which holds it.
__global__ void round_all(const float* in, float* halves, float* bfloats, int n) {
    for (int i = threadIdx.x; i < n; i += blockDim.x) {
        const float x = in[i];
        const __half h[] = {__float2half_rn(x), __float2half_rz(x), __float2half_ru(x),
                            __float2half_rd(x)};
        const __nv_bfloat16 b[] = {__float2bfloat16_rn(x), __float2bfloat16_rz(x),
                                   __float2bfloat16_ru(x), __float2bfloat16_rd(x)};
        for (int k = 0; k < 4; ++k) {
            halves[k * n + i] = __half2float(h[k]);
            bfloats[k * n + i] = __bfloat162float(b[k]);
        }
    }
}

__global__ void pairs(const __half* a_, const __half* b_, __half* out_, int n) {
    __half2* out = reinterpret_cast<__half2*>(out_);
    for (int i = threadIdx.x; i < n; i += blockDim.x) {
        const half2 a = reinterpret_cast<const half2*>(a_)[i];
        const half2 b = __ldg(reinterpret_cast<const half2*>(b_) + i);
        const half2 results[] = {a + b,         __hsub2(a, b), __hmul2(a, b), __hfma2(a, b, a),
                                 __hmax2(a, b), __hlt2(a, b),  __hgeu2(a, b), __lowhigh2highlow(a)};
        for (int k = 0; k < 8; ++k) out[k * n + i] = results[k];
    }
}

__global__ void totals(float* out) {
    __shared__ __nv_bfloat162 total;
    if (threadIdx.x == 0) total = __float2bfloat162_rn(0);
    __syncthreads();
    const __nv_bfloat162 own = __floats2bfloat162_rn(1, threadIdx.x % 4);
    atomicAdd(&total, __shfl_xor_sync(~0u, own, 1));
    __syncthreads();
    if (threadIdx.x) return;
    out[0] = __low2float(total), out[1] = __high2float(total);
    // Through double, this would round twice and give 2 ** 60.
    out[2] = __bfloat162float(__ll2bfloat16_rn((1ll << 60) + (1ll << 52) + 1));
    out[3] = __half2int_rd(__float2half(-2.5f));
}
