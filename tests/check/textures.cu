// Prints what textures give, for test_check_textures.py.
#include <cstdio>

template <class Fetch>
__global__ void each(float* out, Fetch fetch) {
    out[threadIdx.x] = fetch(int(threadIdx.x));
}

template <class Fetch>
void print(const char* name, int count, Fetch fetch) {
    float* out;
    cudaMallocManaged(&out, count * sizeof(float));
    each<<<1, count>>>(out, fetch);
    cudaDeviceSynchronize();
    printf("%s:", name);
    for (int i = 0; i < count; ++i) printf(" %.9g", out[i]);
    printf("\n");
    cudaFree(out);
}

cudaTextureObject_t make(cudaResourceDesc resource, cudaTextureDesc sampling = {}) {
    cudaTextureObject_t texture = 0;
    cudaCreateTextureObject(&texture, &resource, &sampling, nullptr);
    return texture;
}

cudaResourceDesc array_of(float* values, cudaExtent extent, unsigned flags = 0) {
    cudaResourceDesc resource = {cudaResourceTypeArray};
    const cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
    cudaMalloc3DArray(&resource.res.array.array, &format, extent, flags);
    cudaMemcpy3DParms copy = {};
    copy.extent = {extent.width, max(extent.height, 1ul), max(extent.depth, 1ul)};
    copy.srcPtr = make_cudaPitchedPtr(values, extent.width * 4, extent.width, copy.extent.height);
    copy.dstArray = resource.res.array.array;
    copy.kind = cudaMemcpyHostToDevice;
    cudaMemcpy3D(&copy);
    return resource;
}

void arrays(int axes) {
    float values[64];
    for (int i = 0; i < 64; ++i) values[i] = i * i % 23;
    const cudaResourceDesc resource = array_of(values, {8, axes > 1 ? 4u : 0, axes > 2 ? 2u : 0});
    for (int setting = 0; setting < 8; ++setting) {
        const auto mode = cudaTextureAddressMode(setting / 2);
        cudaTextureDesc sampling = {{mode, mode, mode}, cudaTextureFilterMode(setting % 2)};
        sampling.normalizedCoords = 1;
        const cudaTextureObject_t t = make(resource, sampling);
        char name[32];
        sprintf(name, "array %d %d %d", axes, setting / 2, setting % 2);
        print(name, 64, [=] __device__(int i) {
            const float x = (i * 5 % 97 - 32) / 32.0f, y = (i * 7 % 97 - 32) / 32.0f;
            if (axes < 3) return axes == 1 ? tex1D<float>(t, x) : tex2D<float>(t, x, y);
            return tex3D<float>(t, x, y, (i * 11 % 97 - 32) / 32.0f);
        });
        cudaDestroyTextureObject(t);
    }
    cudaFreeArray(resource.res.array.array);
}

void layers_and_weights() {
    float values[] = {0, 1, 3, 4};
    const cudaResourceDesc resource = array_of(values, {2, 0, 2}, cudaArrayLayered);
    const cudaTextureObject_t t = make(resource, {{}, cudaFilterModeLinear});
    print("layers", 3, [=] __device__(int i) { return tex1DLayered<float>(t, 1.5f, i); });
    print("weight", 1, [=] __device__(int) { return tex1DLayered<float>(t, 0.8f, 0); });
    cudaFreeArray(resource.res.array.array);
}

void plain_memory() {
    char* memory;
    cudaMalloc(&memory, 1024);
    cudaResourceDesc linear = {cudaResourceTypeLinear}, pitched = {cudaResourceTypePitch2D};

    const short pairs[] = {-3, 4, 5, -6};
    cudaMemcpy(memory, pairs, sizeof(pairs), cudaMemcpyHostToDevice);
    linear.res.linear = {memory, cudaCreateChannelDesc<short2>(), sizeof(pairs)};
    cudaTextureObject_t t = make(linear);
    print("fetched", 6, [=] __device__(int i) {
        const short2 pair = tex1Dfetch<short2>(t, (i + 1) / 2 - 1);
        return i % 2 ? pair.x : pair.y;
    });

    const char4 bytes = {-128, -127, 64, 127};
    cudaMemcpy(memory, &bytes, 4, cudaMemcpyHostToDevice);
    linear.res.linear = {memory, cudaCreateChannelDesc<char4>(), 4};
    t = make(linear, {{}, cudaFilterModePoint, cudaReadModeNormalizedFloat});
    print("normalized", 4, [=] __device__(int i) {
        const float4 v = tex1Dfetch<float4>(t, 0);
        return i < 2 ? (i ? v.y : v.x) : (i == 2 ? v.z : v.w);
    });

    const int rows[] = {10, 11, 12, 20, 21, 22};
    cudaMemcpy2D(memory, 512, rows, 12, 12, 2, cudaMemcpyHostToDevice);
    pitched.res.pitch2D = {memory, cudaCreateChannelDesc<int>(), 3, 2, 512};
    t = make(pitched);
    print("pitched", 4, [=] __device__(int i) { return tex2D<int>(t, i % 2 * 4 - 1, i / 2 * 2); });

    make(pitched, {{}, cudaFilterModeLinear});
    printf("refused: %d", cudaGetLastError());
    make(pitched, {{}, cudaFilterModePoint, cudaReadModeNormalizedFloat});
    printf(" %d", cudaGetLastError());
    pitched.res.pitch2D.desc = cudaCreateChannelDesc<float3>();
    make(pitched);
    printf(" %d\n", cudaGetLastError());
    cudaFree(memory);
}

int main() {
    for (int axes = 1; axes <= 3; ++axes) arrays(axes);
    layers_and_weights();
    plain_memory();
}
