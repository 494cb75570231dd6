// A volume is downloaded with the two ends of the copy swapped.
// prints: voxel 7
#include <cstdio>
#include <utility>

int main() {
    unsigned char voxels[2][3][4] = {};
    const cudaExtent extent = make_cudaExtent(4, 3, 2);
    cudaPitchedPtr volume;
    cudaMalloc3D(&volume, extent);
    cudaMemset3D(volume, 7, extent);
    cudaMemcpy3DParms how = {0};
    how.srcPtr = volume;
    how.dstPtr = make_cudaPitchedPtr(voxels, 4, 4, 3);
    how.extent = extent;
    how.kind = cudaMemcpyDeviceToHost;
#ifdef FAULT
    std::swap(how.srcPtr, how.dstPtr);
#endif
    cudaMemcpy3D(&how);  // fault: bad-copy
    printf("voxel %d\n", voxels[1][2][3]);
    cudaFree(volume.ptr);
}
