#pragma once

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <vector>

#ifdef CUNEST_CPU
constexpr unsigned kScale = 16;  // the CPU gets smaller work
#else
constexpr unsigned kScale = 1;
#endif

inline void require(bool holds, const char* what) {
    if (holds && cudaDeviceSynchronize() == cudaSuccess) return;
    std::fprintf(stderr, "wrong: %s (%s)\n", what, cudaGetErrorString(cudaGetLastError()));
    std::exit(1);
}

// By the wall clock, until the device is idle.
template <class Work>
double milliseconds(Work work) {
    const auto start = std::chrono::steady_clock::now();
    work();
    cudaDeviceSynchronize();
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
        .count();
}

inline double median(std::vector<double> times) {
    std::sort(times.begin(), times.end());
    return times[(times.size() - 1) / 2];
}

template <class Measure>
double warm_median(Measure measure, int repeats = 5) {
    measure();
    std::vector<double> times;
    for (int i = 0; i < repeats; ++i) times.push_back(measure());
    return median(times);
}
