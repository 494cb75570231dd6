// A raw pointer into a Thrust vector outlives a resize.
// prints: sum 140 largest 49 odd 4 scan 140 first 50
#include <thrust/count.h>
#include <thrust/device_vector.h>
#include <thrust/host_vector.h>
#include <thrust/reduce.h>
#include <thrust/scan.h>
#include <thrust/sequence.h>
#include <thrust/sort.h>
#include <thrust/transform.h>

#include <cstdio>

struct Square {
    __host__ __device__ int operator()(int x) const { return x * x; }
};
struct Odd {
    __host__ __device__ bool operator()(int x) const { return x % 2; }
};

__global__ void bump(int* v) {
    v[threadIdx.x] += 1;  // fault: use-after-free
}

int main() {
    thrust::device_vector<int> v(8), sums(8);
    thrust::sequence(v.begin(), v.end());
    thrust::transform(v.begin(), v.end(), v.begin(), Square());
    thrust::sort(v.begin(), v.end(), thrust::greater<int>());
    thrust::inclusive_scan(v.begin(), v.end(), sums.begin());
    printf("sum %d largest %d", thrust::reduce(v.begin(), v.end()), int(v[0]));
    printf(" odd %d scan %d", int(thrust::count_if(v.begin(), v.end(), Odd())), int(sums.back()));
    int* raw = thrust::raw_pointer_cast(v.data());
    v.resize(1000);
#ifndef FAULT
    raw = thrust::raw_pointer_cast(v.data());
#endif
    bump<<<1, 8>>>(raw);
    thrust::host_vector<int> host = v;
    printf(" first %d\n", host[0]);
}
