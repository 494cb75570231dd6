/* The CUDA runtime's types and constants, with NVIDIA's values. C files include this too. */
#pragma once

#include <limits.h>
#include <stddef.h>

#define __DRIVER_TYPES_H__
#define CUDART_VERSION 13000
#define CUDARTAPI
#define CUDART_CB

#define CUNEST_CUDA_ERRORS(X)                                                                     \
    X(cudaSuccess, 0, "no error")                                                                 \
    X(cudaErrorInvalidValue, 1, "invalid argument")                                               \
    X(cudaErrorMemoryAllocation, 2, "out of memory")                                              \
    X(cudaErrorInitializationError, 3, "initialization error")                                    \
    X(cudaErrorCudartUnloading, 4, "driver shutting down")                                        \
    X(cudaErrorInvalidConfiguration, 9, "invalid configuration argument")                         \
    X(cudaErrorInvalidPitchValue, 12, "invalid pitch argument")                                   \
    X(cudaErrorInvalidSymbol, 13, "invalid device symbol")                                        \
    X(cudaErrorInvalidHostPointer, 16, "invalid host pointer")                                    \
    X(cudaErrorInvalidDevicePointer, 17, "invalid device pointer")                                \
    X(cudaErrorInvalidChannelDescriptor, 20, "invalid channel descriptor")                        \
    X(cudaErrorInvalidMemcpyDirection, 21, "invalid copy direction for memcpy")                   \
    X(cudaErrorInvalidFilterSetting, 26, "linear filtering not supported for non-float type")     \
    X(cudaErrorInvalidNormSetting, 27, "read as normalized float not supported for data type")    \
    X(cudaErrorInsufficientDriver, 35,                                                            \
      "CUDA driver version is insufficient for CUDA runtime version")                             \
    X(cudaErrorInvalidDeviceFunction, 98, "invalid device function")                              \
    X(cudaErrorNoDevice, 100, "no CUDA-capable device is detected")                               \
    X(cudaErrorInvalidDevice, 101, "invalid device ordinal")                                      \
    X(cudaErrorUnsupportedLimit, 215, "limit is not supported on this architecture")              \
    X(cudaErrorInvalidResourceHandle, 400, "invalid resource handle")                             \
    X(cudaErrorIllegalState, 401, "the operation cannot be performed in the present state")       \
    X(cudaErrorNotReady, 600, "device not ready")                                                 \
    X(cudaErrorIllegalAddress, 700, "an illegal memory access was encountered")                   \
    X(cudaErrorLaunchOutOfResources, 701, "too many resources requested for launch")              \
    X(cudaErrorLaunchTimeout, 702, "the launch timed out and was terminated")                     \
    X(cudaErrorPeerAccessAlreadyEnabled, 704, "peer access is already enabled")                   \
    X(cudaErrorAssert, 710, "device-side assert triggered")                                       \
    X(cudaErrorHostMemoryAlreadyRegistered, 712,                                                  \
      "part or all of the requested memory range is already mapped")                              \
    X(cudaErrorHostMemoryNotRegistered, 713,                                                      \
      "pointer does not correspond to a registered memory region")                                \
    X(cudaErrorMisalignedAddress, 716, "misaligned address")                                      \
    X(cudaErrorLaunchFailure, 719, "unspecified launch failure")                                  \
    X(cudaErrorCooperativeLaunchTooLarge, 720, "too many blocks in cooperative launch")           \
    X(cudaErrorNotPermitted, 800, "operation not permitted")                                      \
    X(cudaErrorNotSupported, 801, "operation not supported")                                      \
    X(cudaErrorStreamCaptureUnsupported, 900, "operation not permitted when stream is capturing") \
    X(cudaErrorStreamCaptureInvalidated, 901,                                                     \
      "operation failed due to a previous error during capture")                                  \
    X(cudaErrorStreamCaptureUnmatched, 903,                                                       \
      "capture was not ended in the same stream as it began")                                     \
    X(cudaErrorStreamCaptureUnjoined, 904, "capturing stream has unjoined work")                  \
    X(cudaErrorGraphExecUpdateFailure, 910, "the graph update was not performed")                 \
    X(cudaErrorUnknown, 999, "unknown error")

#define CUNEST_CUDA_ENUMERATOR(name, value, text) name = value,
typedef enum cudaError { CUNEST_CUDA_ERRORS(CUNEST_CUDA_ENUMERATOR) } cudaError_t;
#undef CUNEST_CUDA_ENUMERATOR

typedef enum cudaMemcpyKind {
    cudaMemcpyHostToHost,
    cudaMemcpyHostToDevice,
    cudaMemcpyDeviceToHost,
    cudaMemcpyDeviceToDevice,
    cudaMemcpyDefault
} cudaMemcpyKind;

typedef enum cudaLimit {
    cudaLimitStackSize,
    cudaLimitPrintfFifoSize,
    cudaLimitMallocHeapSize,
    cudaLimitDevRuntimeSyncDepth,
    cudaLimitDevRuntimePendingLaunchCount,
    cudaLimitMaxL2FetchGranularity,
    cudaLimitPersistingL2CacheSize
} cudaLimit;

typedef enum cudaMemoryType {
    cudaMemoryTypeUnregistered,
    cudaMemoryTypeHost,
    cudaMemoryTypeDevice,
    cudaMemoryTypeManaged
} cudaMemoryType;

typedef enum cudaMemoryAdvise {
    cudaMemAdviseSetReadMostly = 1,
    cudaMemAdviseUnsetReadMostly,
    cudaMemAdviseSetPreferredLocation,
    cudaMemAdviseUnsetPreferredLocation,
    cudaMemAdviseSetAccessedBy,
    cudaMemAdviseUnsetAccessedBy
} cudaMemoryAdvise;

typedef enum cudaMemLocationType {
    cudaMemLocationTypeInvalid,
    cudaMemLocationTypeDevice,
    cudaMemLocationTypeHost
} cudaMemLocationType;

typedef enum cudaFuncCache {
    cudaFuncCachePreferNone,
    cudaFuncCachePreferShared,
    cudaFuncCachePreferL1,
    cudaFuncCachePreferEqual
} cudaFuncCache;

typedef enum cudaSharedMemConfig {
    cudaSharedMemBankSizeDefault,
    cudaSharedMemBankSizeFourByte,
    cudaSharedMemBankSizeEightByte
} cudaSharedMemConfig;

typedef enum cudaFuncAttribute {
    cudaFuncAttributeMaxDynamicSharedMemorySize = 8,
    cudaFuncAttributePreferredSharedMemoryCarveout = 9
} cudaFuncAttribute;

typedef enum cudaComputeMode {
    cudaComputeModeDefault,
    cudaComputeModeExclusive,
    cudaComputeModeProhibited,
    cudaComputeModeExclusiveProcess
} cudaComputeMode;

/* The last column is the answer of the device that `cunest check` presents. */
#define CUNEST_CUDA_ATTRIBUTES(X)                     \
    X(MaxThreadsPerBlock, 1, 1024)                    \
    X(MaxBlockDimX, 2, 1024)                          \
    X(MaxBlockDimY, 3, 1024)                          \
    X(MaxBlockDimZ, 4, 64)                            \
    X(MaxGridDimX, 5, 2147483647)                     \
    X(MaxGridDimY, 6, 65535)                          \
    X(MaxGridDimZ, 7, 65535)                          \
    X(MaxSharedMemoryPerBlock, 8, 49152)              \
    X(TotalConstantMemory, 9, 65536)                  \
    X(WarpSize, 10, 32)                               \
    X(MaxPitch, 11, 2147483647)                       \
    X(MaxRegistersPerBlock, 12, 65536)                \
    X(ClockRate, 13, 1000000)                         \
    X(TextureAlignment, 14, 512)                      \
    X(GpuOverlap, 15, 1)                              \
    X(MultiProcessorCount, 16, 4)                     \
    X(KernelExecTimeout, 17, 0)                       \
    X(Integrated, 18, 0)                              \
    X(CanMapHostMemory, 19, 1)                        \
    X(ComputeMode, 20, 0)                             \
    X(MaxTexture1DWidth, 21, 131072)                  \
    X(MaxTexture2DWidth, 22, 131072)                  \
    X(MaxTexture2DHeight, 23, 65536)                  \
    X(MaxTexture3DWidth, 24, 16384)                   \
    X(MaxTexture3DHeight, 25, 16384)                  \
    X(MaxTexture3DDepth, 26, 16384)                   \
    X(MaxTexture2DLayeredWidth, 27, 32768)            \
    X(MaxTexture2DLayeredHeight, 28, 32768)           \
    X(MaxTexture2DLayeredLayers, 29, 2048)            \
    X(SurfaceAlignment, 30, 512)                      \
    X(ConcurrentKernels, 31, 1)                       \
    X(EccEnabled, 32, 0)                              \
    X(PciBusId, 33, 0)                                \
    X(PciDeviceId, 34, 0)                             \
    X(TccDriver, 35, 0)                               \
    X(MemoryClockRate, 36, 1000000)                   \
    X(GlobalMemoryBusWidth, 37, 64)                   \
    X(L2CacheSize, 38, 4194304)                       \
    X(MaxThreadsPerMultiProcessor, 39, 2048)          \
    X(AsyncEngineCount, 40, 2)                        \
    X(UnifiedAddressing, 41, 1)                       \
    X(MaxTexture1DLayeredWidth, 42, 32768)            \
    X(MaxTexture1DLayeredLayers, 43, 2048)            \
    X(MaxTexture2DGatherWidth, 45, 32768)             \
    X(MaxTexture2DGatherHeight, 46, 32768)            \
    X(MaxTexture3DWidthAlt, 47, 8192)                 \
    X(MaxTexture3DHeightAlt, 48, 8192)                \
    X(MaxTexture3DDepthAlt, 49, 32768)                \
    X(PciDomainId, 50, 0)                             \
    X(TexturePitchAlignment, 51, 32)                  \
    X(MaxTextureCubemapWidth, 52, 32768)              \
    X(MaxTextureCubemapLayeredWidth, 53, 32768)       \
    X(MaxTextureCubemapLayeredLayers, 54, 2046)       \
    X(MaxSurface1DWidth, 55, 32768)                   \
    X(MaxSurface2DWidth, 56, 131072)                  \
    X(MaxSurface2DHeight, 57, 65536)                  \
    X(MaxSurface3DWidth, 58, 16384)                   \
    X(MaxSurface3DHeight, 59, 16384)                  \
    X(MaxSurface3DDepth, 60, 16384)                   \
    X(MaxSurface1DLayeredWidth, 61, 32768)            \
    X(MaxSurface1DLayeredLayers, 62, 2048)            \
    X(MaxSurface2DLayeredWidth, 63, 32768)            \
    X(MaxSurface2DLayeredHeight, 64, 32768)           \
    X(MaxSurface2DLayeredLayers, 65, 2048)            \
    X(MaxSurfaceCubemapWidth, 66, 32768)              \
    X(MaxSurfaceCubemapLayeredWidth, 67, 32768)       \
    X(MaxSurfaceCubemapLayeredLayers, 68, 2046)       \
    X(MaxTexture1DLinearWidth, 69, 268435456)         \
    X(MaxTexture2DLinearWidth, 70, 131072)            \
    X(MaxTexture2DLinearHeight, 71, 65000)            \
    X(MaxTexture2DLinearPitch, 72, 2097120)           \
    X(MaxTexture2DMipmappedWidth, 73, 32768)          \
    X(MaxTexture2DMipmappedHeight, 74, 32768)         \
    X(ComputeCapabilityMajor, 75, 9)                  \
    X(ComputeCapabilityMinor, 76, 0)                  \
    X(MaxTexture1DMipmappedWidth, 77, 32768)          \
    X(StreamPrioritiesSupported, 78, 1)               \
    X(GlobalL1CacheSupported, 79, 1)                  \
    X(LocalL1CacheSupported, 80, 1)                   \
    X(MaxSharedMemoryPerMultiprocessor, 81, 233472)   \
    X(MaxRegistersPerMultiprocessor, 82, 65536)       \
    X(ManagedMemory, 83, 1)                           \
    X(IsMultiGpuBoard, 84, 0)                         \
    X(MultiGpuBoardGroupID, 85, 0)                    \
    X(HostNativeAtomicSupported, 86, 0)               \
    X(SingleToDoublePrecisionPerfRatio, 87, 2)        \
    X(PageableMemoryAccess, 88, 0)                    \
    X(ConcurrentManagedAccess, 89, 1)                 \
    X(ComputePreemptionSupported, 90, 1)              \
    X(CanUseHostPointerForRegisteredMem, 91, 1)       \
    X(CooperativeLaunch, 95, 1)                       \
    X(CooperativeMultiDeviceLaunch, 96, 0)            \
    X(MaxSharedMemoryPerBlockOptin, 97, 232448)       \
    X(CanFlushRemoteWrites, 98, 0)                    \
    X(HostRegisterSupported, 99, 1)                   \
    X(PageableMemoryAccessUsesHostPageTables, 100, 0) \
    X(DirectManagedMemAccessFromHost, 101, 0)         \
    X(MaxBlocksPerMultiprocessor, 106, 32)            \
    X(MaxPersistingL2CacheSize, 108, 0)               \
    X(MaxAccessPolicyWindowSize, 109, 0)              \
    X(ReservedSharedMemoryPerBlock, 111, 1024)        \
    X(SparseCudaArraySupported, 112, 0)               \
    X(HostRegisterReadOnlySupported, 113, 0)          \
    X(TimelineSemaphoreInteropSupported, 114, 0)      \
    X(MemoryPoolsSupported, 115, 1)                   \
    X(GPUDirectRDMASupported, 116, 0)                 \
    X(GPUDirectRDMAFlushWritesOptions, 117, 0)        \
    X(GPUDirectRDMAWritesOrdering, 118, 0)            \
    X(MemoryPoolSupportedHandleTypes, 119, 0)         \
    X(ClusterLaunch, 120, 0)                          \
    X(DeferredMappingCudaArraySupported, 121, 0)      \
    X(IpcEventSupport, 125, 0)                        \
    X(MemSyncDomainCount, 126, 1)                     \
    X(NumaConfig, 130, 0)                             \
    X(NumaId, 131, 0)                                 \
    X(MpsEnabled, 133, 0)                             \
    X(HostNumaId, 134, 0)                             \
    X(GpuPciDeviceId, 139, 0)                         \
    X(GpuPciSubsystemId, 140, 0)                      \
    X(HostNumaMemoryPoolsSupported, 142, 0)           \
    X(HostNumaMultinodeIpcSupported, 143, 0)

#define CUNEST_CUDA_ENUMERATOR(name, value, answer) cudaDevAttr##name = value,
typedef enum cudaDeviceAttr { CUNEST_CUDA_ATTRIBUTES(CUNEST_CUDA_ENUMERATOR) } cudaDeviceAttr;
#undef CUNEST_CUDA_ENUMERATOR

typedef struct CUstream_st* cudaStream_t;
typedef struct CUevent_st* cudaEvent_t;
typedef void (*cudaHostFn_t)(void* data);
typedef void (*cudaStreamCallback_t)(cudaStream_t stream, cudaError_t status, void* data);

typedef struct CUuuid_st {
    char bytes[16];
} cudaUUID_t;

/* It keeps the fields that CUDA 13 removed, for older programs. */
typedef struct cudaDeviceProp {
    char name[256];
    size_t totalGlobalMem, sharedMemPerBlock, memPitch, totalConstMem, textureAlignment;
    size_t sharedMemPerMultiprocessor, sharedMemPerBlockOptin;
    int regsPerBlock, regsPerMultiprocessor, warpSize, maxThreadsPerBlock;
    int maxThreadsDim[3], maxGridSize[3];
    int major, minor, multiProcessorCount, maxThreadsPerMultiProcessor, maxBlocksPerMultiProcessor;
    int clockRate, memoryClockRate, memoryBusWidth, l2CacheSize;
    int deviceOverlap, asyncEngineCount, concurrentKernels, kernelExecTimeoutEnabled, computeMode;
    int integrated, canMapHostMemory, unifiedAddressing, ECCEnabled, tccDriver, isMultiGpuBoard;
    int pciBusID, pciDeviceID, pciDomainID;
    int managedMemory, concurrentManagedAccess, pageableMemoryAccess;
    int cooperativeLaunch, streamPrioritiesSupported, memoryPoolsSupported;
    cudaUUID_t uuid;
    char luid[8];
    unsigned luidDeviceNodeMask, gpuPciDeviceID, gpuPciSubsystemID;
    size_t texturePitchAlignment, surfaceAlignment, reservedSharedMemPerBlock;
    int maxTexture1D, maxTexture1DMipmap, maxTexture1DLinear, maxTexture1DLayered[2];
    int maxTexture2D[2], maxTexture2DMipmap[2], maxTexture2DLinear[3], maxTexture2DGather[2];
    int maxTexture2DLayered[3], maxTexture3D[3], maxTexture3DAlt[3];
    int maxTextureCubemap, maxTextureCubemapLayered[2];
    int maxSurface1D, maxSurface1DLayered[2], maxSurface2D[2], maxSurface2DLayered[3];
    int maxSurface3D[3], maxSurfaceCubemap, maxSurfaceCubemapLayered[2];
    int globalL1CacheSupported, localL1CacheSupported;
    int persistingL2CacheMaxSize, accessPolicyMaxWindowSize;
    int multiGpuBoardGroupID, hostNativeAtomicSupported, singleToDoublePrecisionPerfRatio;
    int computePreemptionSupported, cooperativeMultiDeviceLaunch, clusterLaunch, mpsEnabled;
    int hostRegisterSupported, hostRegisterReadOnlySupported, canUseHostPointerForRegisteredMem;
    int pageableMemoryAccessUsesHostPageTables, directManagedMemAccessFromHost;
    int sparseCudaArraySupported, deferredMappingCudaArraySupported;
    int timelineSemaphoreInteropSupported, ipcEventSupported, unifiedFunctionPointers;
    int gpuDirectRDMASupported, gpuDirectRDMAWritesOrdering;
    unsigned gpuDirectRDMAFlushWritesOptions, memoryPoolSupportedHandleTypes;
    int deviceNumaConfig, deviceNumaId, hostNumaId, hostNumaMultinodeIpcSupported;
} cudaDeviceProp;

typedef struct cudaFuncAttributes {
    size_t sharedSizeBytes, constSizeBytes, localSizeBytes;
    int maxThreadsPerBlock, numRegs, ptxVersion, binaryVersion, cacheModeCA;
    int maxDynamicSharedSizeBytes, preferredShmemCarveout;
} cudaFuncAttributes;

typedef struct cudaPointerAttributes {
    cudaMemoryType type;
    int device;
    void* devicePointer;
    void* hostPointer;
} cudaPointerAttributes;

typedef struct cudaMemLocation {
    cudaMemLocationType type;
    int id;
} cudaMemLocation;

typedef struct cudaExtent {
    size_t width, height, depth;
} cudaExtent;

typedef struct cudaPos {
    size_t x, y, z;
} cudaPos;

typedef struct cudaPitchedPtr {
    void* ptr;
    size_t pitch, xsize, ysize;
} cudaPitchedPtr;

typedef struct cudaMemcpy3DParms {
    struct cudaArray* srcArray;
    cudaPos srcPos;
    cudaPitchedPtr srcPtr;
    struct cudaArray* dstArray;
    cudaPos dstPos;
    cudaPitchedPtr dstPtr;
    cudaExtent extent;
    cudaMemcpyKind kind;
} cudaMemcpy3DParms;

#define cudaStreamDefault 0
#define cudaStreamNonBlocking 1
#define cudaStreamLegacy ((cudaStream_t)1)
#define cudaStreamPerThread ((cudaStream_t)2)
#define cudaStreamTailLaunch ((cudaStream_t)3)
#define cudaStreamFireAndForget ((cudaStream_t)4)
#define cudaEventDefault 0
#define cudaEventBlockingSync 1
#define cudaEventDisableTiming 2
#define cudaHostAllocDefault 0
#define cudaHostAllocPortable 1
#define cudaHostAllocMapped 2
#define cudaHostAllocWriteCombined 4
#define cudaHostRegisterDefault 0
#define cudaHostRegisterPortable 1
#define cudaHostRegisterMapped 2
#define cudaMemAttachGlobal 1
#define cudaMemAttachHost 2
#define cudaMemAttachSingle 4
#define cudaDeviceScheduleAuto 0
#define cudaDeviceScheduleSpin 1
#define cudaDeviceScheduleYield 2
#define cudaDeviceScheduleBlockingSync 4
#define cudaDeviceBlockingSync 4
#define cudaDeviceMapHost 8
#define cudaDeviceLmemResizeToMax 16
#define cudaCpuDeviceId (-1)
