"""NVIDIA's libraries in `cunest check`: what runs, what only builds, and what is named."""

import pytest
from checking import check_text
from compilers import needs_curand

BLAS = """
    #include <cublas_v2.h>
    #include <cudnn.h>
    #include <cufft.h>
    #include <cusolverDn.h>
    #include <nccl.h>
    #include <nvtx3/nvToolsExt.h>
    void cublasCheck(cublasStatus_t status) {
        switch (status) {
            case CUBLAS_STATUS_SUCCESS: return;
            case CUBLAS_STATUS_ALLOC_FAILED: puts(cublasGetStatusString(status));
        }
    }
    void check(cudnnStatus_t status) { if (status != CUDNN_STATUS_SUCCESS) exit(9); }
    void check(ncclResult_t status) { if (status != ncclSuccess) exit(9); }
    void never(cufftComplex* p, cusolverDnHandle_t solver, ncclComm_t ring) {
        cufftHandle plan;
        cufftResult result = cufftPlan1d(&plan, 8, CUFFT_C2C, 1);
        if (solver != nullptr) cusolverDnDestroy(solver);
        ncclAllReduce(p, p, 1, ncclFloat, ncclSum, ring, 0);
    }
    int main(int count, char**) {
        cublasHandle_t cublasHandle = nullptr;
        cublasCheck(cublasCreate(&cublasHandle));
        nvtxRangePush("work");
        float x = cuCabsf(cuCdivf(make_cuComplex(6, 8), make_cuComplex(0, 2)));
        printf("%g\\n", x);
        if (count > 1) cublasCheck(cublasSscal(cublasHandle, 1, &x, &x, 1));
        cublasDestroy(cublasHandle);
    }
"""


def test_only_a_call_that_is_reached_stops_the_run(tmp_path):
    outcome = check_text(tmp_path, BLAS)
    assert (outcome.status, outcome.stdout) == (0, "5\n"), outcome.stderr
    outcome = check_text(tmp_path, BLAS, "--", "scale")
    assert (outcome.status, outcome.stdout) == (2, "5\n")
    assert "main.cu:27: cublasSscal is not supported" in outcome.stderr


@needs_curand
def test_kernels_read_curands_tables_and_its_host_library_is_named(tmp_path):
    text = """
        #include <curand_kernel.h>
        __global__ void draw(curandState* states, curandStateMRG32k3a* other) {
            curand_init(1, 77, 5, other), curand_init(1, 77, 5, states);
            curand_uniform(states), curand_normal(other);
            curand_uniform(states + 1);
        }
        int main() {
            curandState* states;
            curandStateMRG32k3a* other;
            cudaMalloc(&states, 2 * sizeof(*states)), cudaMalloc(&other, sizeof(*other));
            draw<<<1, 1>>>(states, other);
            curandGenerator_t generator;
            curandCreateGenerator(&generator, CURAND_RNG_PSEUDO_DEFAULT);
        }
    """
    outcome = check_text(tmp_path, text)
    assert outcome.faults == [("uninit-read", "main.cu", 5)], outcome.stderr
    assert "main.cu:13: curandCreateGenerator is not supported" in outcome.stderr


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("#include <cub/device/device_scan.cuh>", "cub/device/device_scan.cuh"),
        ("#include <cub/cub.cuh>\nvoid f() { cub::DeviceScan::InclusiveSum(); }", "DeviceScan"),
        ("#include <cub/cub.cuh>\ncub::BlockHistogram<int, 32, 1, 8> h;", "BlockHistogram"),
        ("__global__ void k() { surf2Dwrite(1, 0, 0, 0); }", "surf2Dwrite"),
        ("texture<float, 2> image;", "texture"),
        ("#include <cuda_fp8.h>", "cuda_fp8.h"),
    ],
)
def test_what_is_unsupported_is_named(tmp_path, text, name):
    outcome = check_text(tmp_path, text + "\nint main() {}")
    assert outcome.status == 2
    assert name in outcome.stderr.rpartition("not supported by cunest check: ")[2], outcome.stderr
    assert "not supported by cunest check: " in outcome.stderr


def test_properties_agree_with_attributes(tmp_path):
    text = """
        int main() {
            cudaDeviceProp p;
            int height, alignment;
            cudaGetDeviceProperties(&p, 0);
            cudaDeviceGetAttribute(&height, cudaDeviceAttr(23), 0);
            cudaDeviceGetAttribute(&alignment, cudaDevAttrTexturePitchAlignment, 0);
            printf("%d %d %zu %d", p.maxTexture2D[1], height, p.texturePitchAlignment, alignment);
        }
    """
    assert check_text(tmp_path, text).stdout == "65536 65536 32 32"
