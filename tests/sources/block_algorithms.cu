#include <cub/cub.cuh>

constexpr int kItems = 3;

// The maps x -> a * x + b. Their composition does not commute.
struct Line {
    unsigned a, b;
};
struct Then {
    __device__ Line operator()(Line f, Line g) const { return {f.a * g.a, f.b * g.a + g.b}; }
};

struct Running {
    int total;
    __device__ int operator()(int tile) { return (total += tile) - tile; }
};

// 80 threads, so the last warp is short.
__global__ void reduce_and_scan(const int* in, int* sums, int* scans, unsigned* lines) {
    using Reduce = cub::BlockReduce<int, 40, cub::BLOCK_REDUCE_WARP_REDUCTIONS, 2>;
    using Scan = cub::BlockScan<int, 40, cub::BLOCK_SCAN_RAKING, 2>;
    __shared__ union {
        Reduce::TempStorage reduce;
        Scan::TempStorage scan;
    } storage;
    const int t = threadIdx.y * 40 + threadIdx.x;
    int items[kItems], out[kItems], total;
    cub::LoadDirectBlocked(t, in, items);

    const int all = Reduce(storage.reduce).Sum(items);
    __syncthreads();
    const int some = Reduce(storage.reduce).Sum(in[t], 37);
    __syncthreads();
    Scan(storage.scan).InclusiveSum(items, out, total);
    cub::StoreDirectBlocked(t, scans, out);
    if (t == 0) sums[0] = all, sums[1] = some;
    if (t == 79) sums[2] = total;

    Running running{1000};
    for (int tile = 0; tile < kItems; ++tile) {
        __syncthreads();
        Scan(storage.scan).ExclusiveSum(in[tile * 80 + t], scans[240 + tile * 80 + t], running);
    }
    Line line{unsigned(in[t]) | 1, unsigned(t)};
    cub::BlockScan<Line, 40, cub::BLOCK_SCAN_WARP_SCANS, 2>().ExclusiveScan(line, line, Line{1, 5},
                                                                            Then());
    lines[t] = line.b;
}

__global__ void warps(const int* in, int* out) {
    __shared__ cub::WarpReduce<int, 8>::TempStorage eights[8];
    __shared__ cub::WarpReduce<int>::TempStorage whole[2];
    __shared__ cub::WarpScan<int, 16>::TempStorage sixteens[4];
    const int t = threadIdx.x;
    int total;
    out[t] = cub::WarpReduce<int, 8>(eights[t / 8]).Sum(in[t]);
    out[64 + t] = cub::WarpReduce<int>(whole[t / 32]).HeadSegmentedSum(in[t], t % 5 == 0);
    cub::WarpScan<int, 16>(sixteens[t / 16]).ExclusiveSum(in[t], out[128 + t], total);
    out[192 + t] = total;
}

// The first `valid` keys, with the place that each came from.
__global__ void sort(const float* in, float* keys_out, int* places_out, int* low_bits, int valid) {
    using Load = cub::BlockLoad<float, 64, kItems, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
    using Store = cub::BlockStore<float, 64, kItems, cub::BLOCK_STORE_TRANSPOSE>;
    using Sort = cub::BlockRadixSort<float, 64, kItems, int>;
    using Exchange = cub::BlockExchange<int, 64, kItems>;
    __shared__ union {
        Load::TempStorage load;
        Store::TempStorage store;
        Sort::TempStorage sort;
        Exchange::TempStorage exchange;
    } storage;
    float keys[kItems];
    int places[kItems];
    for (int i = 0; i < kItems; ++i) places[i] = threadIdx.x * kItems + i;
    Load(storage.load).Load(in, keys, valid, -INFINITY);
    __syncthreads();
    Sort(storage.sort).SortDescending(keys, places);
    __syncthreads();
    Store(storage.store).Store(keys_out, keys, valid);
    __syncthreads();
    Exchange(storage.exchange).BlockedToStriped(places, places);
    cub::StoreDirectStriped<64>(threadIdx.x, places_out, places, valid);

    for (int i = 0; i < kItems; ++i) places[i] = threadIdx.x * kItems + i;
    cub::BlockRadixSort<int, 64, kItems>().SortBlockedToStriped(places, 1, 4);
    cub::StoreDirectStriped<64>(threadIdx.x, low_bits, places);
}

struct Less {
    __device__ bool operator()(int a, int b) const { return a < b; }
};

__global__ void merge_sort(int* data, int valid) {
    using Sort = cub::BlockMergeSort<int, 64, kItems>;
    __shared__ Sort::TempStorage storage;
    int keys[kItems];
    cub::LoadDirectBlocked(threadIdx.x, data, keys);
    Sort(storage).Sort(keys, Less(), valid, INT_MAX);
    cub::StoreDirectBlocked(threadIdx.x, data, keys, valid);
}
