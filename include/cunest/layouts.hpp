// How the containers lie in memory. Kernels and the host's pack and unpack loops share this file.
// In each layout, zero bytes are an empty container.
#pragma once

#if defined(__CUDACC__) && !defined(CUNEST_CPU)
#define CUNEST_SHARED __host__ __device__ inline
#else
#define CUNEST_SHARED inline
#endif

namespace cunest::detail {

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i64 = long long;

// `data` is null, or the start of a block of at least `capacity` elements. A non-null `data` with a
// capacity of 0 is borrowed: it is never freed and its size is fixed.
//
// A string has this layout too. Its block has at least `capacity + 1` bytes, and data[size] is NUL.
template <class T>
struct VectorLayout {
    T* data;
    u64 size;
    u64 capacity;
};

// C-contiguous. `capacity` means what it does in a vector.
template <class T, int kAxes>
struct NdArrayLayout {
    T* data;
    u64 shape[kAxes];
    u64 capacity;
};

// Strides count bytes.
template <class T, int kAxes>
struct SpanLayout {
    T* data;
    u64 shape[kAxes];
    i64 strides[kAxes];
};

// A bag is one pointer to its newest segment. A segment is a block that starts with this header;
// its elements start at the next multiple of their alignment. Every older segment is full.
//
// `rows` is a vector of such pointers, one for each row.
struct BagSegment {
    BagSegment* older;
    u64 before;    // elements in all older segments
    u64 capacity;  // elements that fit in this one
    u64 count;     // places handed out; it may pass `capacity`, which then is the true number
};

}  // namespace cunest::detail
