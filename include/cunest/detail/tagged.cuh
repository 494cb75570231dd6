// The storage of `optional` and `variant`: a union, and then one byte that numbers its live member.
//
// It is trivially copyable if its members are, and then the host may use it too. Otherwise it moves
// like a container, and its bytes outside the live member are zero.
#pragma once

#ifdef CUNEST_PROGRAM
#include <stdio.h>
#include <stdlib.h>
#endif

#include "elements.cuh"

// Ahead of a function that calls the user's. In a program's host code those are host functions,
// and nvcc would warn of each although no kernel calls it.
#if defined(CUNEST_PROGRAM) && defined(__NVCC__) && !defined(CUNEST_CPU)
#define CUNEST_CALLS_EITHER_SIDE _Pragma("nv_exec_check_disable")
#else
#define CUNEST_CALLS_EITHER_SIDE
#endif

namespace cunest {

// The member that stands for Python's None.
struct monostate {
    __host__ __device__ constexpr bool operator==(monostate) const { return true; }
    __host__ __device__ constexpr bool operator!=(monostate) const { return false; }
};

// `x = cunest::nullopt` empties an optional, or a variant that has a `monostate`.
enum nullopt_t { nullopt };

}  // namespace cunest

namespace cunest::detail {

template <class A, class B>
constexpr bool kSame = false;
template <class A>
constexpr bool kSame<A, A> = true;

template <class T>
struct Unqualified {
    using Is = T;
};
template <class T>
struct Unqualified<T&> : Unqualified<T> {};
template <class T>
struct Unqualified<const T> : Unqualified<T> {};
template <class T, size_t kLength>
struct Unqualified<const T[kLength]> : Unqualified<T[kLength]> {};
template <class T>
using Plain = typename Unqualified<T>::Is;

template <bool kCondition>
struct Only {};
template <>
struct Only<true> {
    using If = int;
};

template <class T>
__host__ __device__ T&& any();

// Whether a U becomes a T with no cast and no narrowing.
template <class T, class U, class = void>
constexpr bool kBecomes = false;
template <class T, class U>
constexpr bool kBecomes<T, U, decltype(any<void (&)(T)>()(any<U>()), void(T{any<U>()}))> = true;

template <size_t kIndex, class First, class... Rest>
struct Nth : Nth<kIndex - 1, Rest...> {};
template <class First, class... Rest>
struct Nth<0, First, Rest...> {
    using Is = First;
};

// The index of the first that is true, or else their count.
template <bool... kFlags>
constexpr u32 kFirst = 0;
template <bool... kRest>
constexpr u32 kFirst<false, kRest...> = 1 + kFirst<kRest...>;

#ifdef CUNEST_PROGRAM
[[noreturn]] inline void fail_on_host(heap::FaultKind kind, u64 a, u64 b) {
    if (kind == heap::kWrongMember) {
        fprintf(stderr,
                "cunest: the host asked for member %llu of a variant that holds member %llu; use "
                "get_if\n",
                a, b);
    } else if (kind == heap::kBadTag) {
        fprintf(stderr,
                "cunest: the host found the tag %llu in a variant of %llu members; it was "
                "overwritten, or never constructed\n",
                a, b);
    } else {
        fprintf(stderr,
                "cunest: the host used the value of an empty optional or variant; test it first\n");
    }
    abort();
}
#endif

// In a program on the CPU, one copy of each function serves the host and the kernels.
[[noreturn]] __host__ __device__ inline void fail_anywhere([[maybe_unused]] heap::FaultKind kind,
                                                           [[maybe_unused]] u64 a,
                                                           [[maybe_unused]] u64 b) {
#if defined(CUNEST_PROGRAM) && defined(CUNEST_CPU)
    if (!cunest_check_on_device()) fail_on_host(kind, a, b);
#endif
#if defined(__CUDA_ARCH__) || defined(CUNEST_CPU)
    heap::fault(kind, a, b);
#elif defined(CUNEST_PROGRAM)
    fail_on_host(kind, a, b);
#else
    __builtin_trap();
#endif
}

// It makes a C array a value that can be returned and moved.
template <class T>
struct Slot {
    T value;
};

template <class Void, class T, class... Args>
constexpr bool kHasConstructor = false;
template <class T, class... Args>
constexpr bool kHasConstructor<decltype(void(T(any<Args>()...))), T, Args...> = true;

template <class T>
struct Making {
    CUNEST_CALLS_EITHER_SIDE
    template <class... Args>
    __host__ __device__ static Slot<T> of(Args&&... args) {
        if constexpr (kHasConstructor<void, T, Args...>) {
            return {T(static_cast<Args&&>(args)...)};
        } else {
            return {T{static_cast<Args&&>(args)...}};
        }
    }
    __host__ __device__ static Slot<T> of(T& from) { return of(static_cast<const T&>(from)); }
    __host__ __device__ static Slot<T> of(const T& from) {
        if constexpr (__is_constructible(T, const T&)) {
            return {from};
        } else {
            return {cunest::clone(from)};
        }
    }
};

template <class T, size_t kLength>
struct Making<T[kLength]> {
    using Array = T[kLength];

    CUNEST_CALLS_EITHER_SIDE
    template <class... Args>
    __host__ __device__ static Slot<Array> of(Args&&... args) {
        if constexpr (sizeof...(Args) == 1 && (kSame<Plain<Args>, Array> && ...)) {
            return copy(args...);
        } else {
            return {{Making<T>::of(static_cast<Args&&>(args)).value...}};
        }
    }

    CUNEST_CALLS_EITHER_SIDE
    __host__ __device__ static Slot<Array> copy(const Array& from) {
        Slot<Array> made{};
        for (size_t i = 0; i < kLength; ++i) {
            *reinterpret_cast<Slot<T>*>(made.value + i) = Making<T>::of(from[i]);
        }
        return made;
    }
};

template <bool kTrivial, class... Ts>
union Members {};

template <class First, class... Rest>
union Members<true, First, Rest...> {
    Slot<First> first;
    Members<true, Rest...> rest;
    __host__ __device__ Members() {}
};

template <class First, class... Rest>
union Members<false, First, Rest...> {
    Slot<First> first;
    Members<false, Rest...> rest;
    __device__ Members() {}
    __device__ ~Members() {}
};

template <u32 kIndex, class Union>
__host__ __device__ auto& slot_at(Union& members) {
    if constexpr (kIndex == 0) {
        return members.first;
    } else {
        return slot_at<kIndex - 1>(members.rest);
    }
}

template <u32 kValue>
struct Index {
    static constexpr u32 value = kValue;
};

// Calls `action` with the `Index` that equals `tag`.
template <u32 kCount, u32 kIndex = 0, class Action>
__host__ __device__ decltype(auto) with_index(u32 tag, Action&& action) {
    if constexpr (kIndex + 1 < kCount) {
        if (tag != kIndex) return with_index<kCount, kIndex + 1>(tag, action);
    } else if (tag != kIndex) {
        fail_anywhere(heap::kBadTag, tag, kCount);
    }
    return action(Index<kIndex>());
}

template <bool kTrivial, class... Ts>
struct Tagged {
    union {
        u8 bytes_[sizeof(Members<true, Ts...>)];
        Members<true, Ts...> members_;
    };
    u8 tag_;

    __host__ __device__ constexpr Tagged() : bytes_{}, tag_(0) {}

    template <u32 kIndex, class T>
    __host__ __device__ T& put(Slot<T>&& made) {
        tag_ = kIndex;
        return (::new (Place{&members_}) Slot<T>(made))->value;
    }
};

template <class... Ts>
struct Tagged<false, Ts...> {
    union {
        u8 bytes_[sizeof(Members<false, Ts...>)];
        Members<false, Ts...> members_;
    };
    u8 tag_;

    __device__ constexpr Tagged() : bytes_{}, tag_(0) {}
    __device__ Tagged(Tagged&& other) noexcept : bytes_{}, tag_(0) { take(other); }
    __device__ ~Tagged() { destroy(); }

    // The old member goes last, since `other` may be part of it.
    __device__ Tagged& operator=(Tagged&& other) noexcept {
        Tagged held(cunest::move(other));
        destroy();
        for (u8& byte : bytes_) byte = 0;
        take(held);
        return *this;
    }

    template <u32 kIndex, class T>
    __device__ T& put(Slot<T>&& made) {
        destroy();
        for (u8& byte : bytes_) byte = 0;
        tag_ = kIndex;
        return (::new (Place{&members_}) Slot<T>(cunest::move(made)))->value;
    }

    // Into raw memory. False if a container could not be copied whole.
    __device__ static bool copy(Tagged* place, const Tagged& from) {
        ::new (Place{place}) Tagged();
        place->tag_ = from.tag_;
        return with_index<sizeof...(Ts)>(from.tag_, [&](auto index) {
            constexpr u32 kIndex = decltype(index)::value;
            using T = typename Nth<kIndex, Ts...>::Is;
            return Element<T>::copy(&slot_at<kIndex>(place->members_).value,
                                    slot_at<kIndex>(from.members_).value);
        });
    }

private:
    __device__ void take(Tagged& other) {
        tag_ = other.tag_;
        with_index<sizeof...(Ts)>(tag_, [&](auto index) {
            constexpr u32 kIndex = decltype(index)::value;
            using T = typename Nth<kIndex, Ts...>::Is;
            ::new (Place{&members_}) Slot<T>(cunest::move(slot_at<kIndex>(other.members_)));
        });
    }

    __device__ void destroy() {
        with_index<sizeof...(Ts)>(tag_, [&](auto index) {
            constexpr u32 kIndex = decltype(index)::value;
            using T = typename Nth<kIndex, Ts...>::Is;
            Element<T>::destroy(&slot_at<kIndex>(members_).value);
        });
    }
};

template <class... Ts>
constexpr bool kAllBytes = (__is_trivially_copyable(Slot<Ts>) && ...);

template <class... Ts>
using TaggedOf = Tagged<kAllBytes<Ts...>, Ts...>;

CUNEST_CALLS_EITHER_SIDE
template <class T>
__host__ __device__ bool equal(const T& a, const T& b) {
    return a == b;
}

template <class T, size_t kLength>
__host__ __device__ bool equal(const T (&a)[kLength], const T (&b)[kLength]) {
    for (size_t i = 0; i < kLength; ++i) {
        if (!detail::equal(a[i], b[i])) return false;
    }
    return true;
}

}  // namespace cunest::detail
