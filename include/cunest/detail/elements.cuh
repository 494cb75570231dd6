// How the containers make, move, check and destroy their elements. An element may be a C array,
// which is what a Python tuple becomes.
#pragma once

// NVRTC has std::initializer_list built in.
#ifndef __CUDACC_RTC__
#include <initializer_list>
#endif

#include "../heap/format.hpp"

namespace cunest {

using size_t = decltype(sizeof 0);

namespace detail {

// NVRTC has no <new>, and a second plain placement form would clash with it where there is one.
struct Place {
    void* address;
};

}  // namespace detail

// std::move, for sources without <utility>. It takes `T&`, so an unqualified call that finds both
// is not ambiguous.
template <class T>
__host__ __device__ constexpr T&& move(T& value) {
    return static_cast<T&&>(value);
}

}  // namespace cunest

__host__ __device__ inline void* operator new(cunest::size_t, cunest::detail::Place place) {
    return place.address;
}
__host__ __device__ inline void operator delete(void*, cunest::detail::Place) {}

namespace cunest::detail {

// Containers hold global memory only. Told so, the compiler gives them the loads of a raw pointer
// parameter in place of generic ones.
template <class T>
__device__ inline T* in_global_memory(T* pointer) {
#if defined(__CUDA_ARCH__) && !defined(CUNEST_CPU)
    // The empty asm hides the type. CUDA up to 13.0 crashes on this if a T starts with a byte.
    const void* untyped = pointer;
    asm("" : "+l"(untyped));
    __builtin_assume(__isGlobal(untyped));
    return static_cast<T*>(const_cast<void*>(untyped));
#else
    return pointer;
#endif
}

// For `__isGlobal` and `__isLocal`. The mask hides the type, as above, but vanishes for a local
// variable, whose alignment is known.
__device__ inline const void* untyped_address(const void* at) {
    return reinterpret_cast<const void*>(u64(at) & -4ull);
}

// Null for a local variable, which is in no nest. The compiler folds the test, so the variable's
// address does not escape and it can live in registers.
__device__ inline const void* unless_local(const void* where) {
#if defined(__CUDA_ARCH__) && !defined(CUNEST_CPU)
    if (!__isGlobal(untyped_address(where))) return nullptr;
#endif
    return where;
}

// For calls to slow paths. A direct call adds the callee's registers to those of the kernel, which
// halves the threads that run at once. A callee that the compiler cannot see saves those it uses.
// Each kernel gets a copy of every function that is called this way, so none is a template.
template <class Function>
__device__ Function* opaque(Function* function) {
#if defined(__CUDA_ARCH__) && !defined(CUNEST_CPU)
    asm volatile("" : "+l"(function));
#endif
    return function;
}

// Always false. The assembler lets lanes that wait in the heap be left behind, and they catch up
// only where those ahead yield. It puts a yield in any loop that has a relaxed load, even one that
// is never reached, so this belongs on a path of the caller's own that is hardly ever taken.
// Without it a loop around push_back runs three lanes at a time. test_machine_code.py guards it.
#ifdef CUNEST_CPU
inline bool let_lanes_rejoin() { return false; }
#else
static __device__ u32 always_zero;
__device__ inline bool let_lanes_rejoin() { return heap::load(&always_zero) != 0; }
#endif

// One copy of the heap's code serves all element types, which keeps builds short.
__device__ __attribute__((noinline)) inline void* allocate_block(heap::Nest* nest, u64 bytes,
                                                                 u64 align) {
    return heap::allocate_compactly(nest, bytes, align);
}

__device__ __attribute__((noinline)) inline void release_block(void* block) {
    heap::release(block);
}

__device__ inline void require_index(u64 index, u64 size) {
    if (index >= size) heap::fault(heap::kOutOfBounds, index, size);
}

__device__ inline void check_index([[maybe_unused]] u64 index, [[maybe_unused]] u64 size) {
#ifdef CUNEST_CHECKED
    require_index(index, size);
#endif
}

// More than any heap holds. Products stop here, so that an absurd count fails to allocate where it
// would otherwise wrap to a small block.
constexpr u64 kTooMany = 1ull << 60;

__device__ inline u64 capped_product(u64 a, u64 b) {
    return __umul64hi(a, b) != 0 || a * b > kTooMany ? kTooMany : a * b;
}

// True if memory of nest `from` may not be handed to a container at `where`. A container outside
// every nest, such as a local variable, may hold the memory of any.
__device__ inline bool crosses_nests(const void* where, const heap::Nest* from) {
    const heap::Nest* to = heap::nest_of(unless_local(where));
    return to != nullptr && to != from;
}

// The base of the containers that copy with `assign`.
struct Assignable {};

// A container may overload this, since a new one can be no part of what is copied.
template <class T>
__device__ bool copy_into_new(T& empty, const T& from) {
    return empty.assign(from);
}

// cunest derives this from a `FieldList` for each generated struct that holds containers. Such a
// struct has no copy constructor, and giving it one would stop it from being an aggregate.
template <class T>
struct Fields {
    static constexpr bool kListed = false;
};

// Each `place` below is raw memory.
template <class T>
struct Element {
    __device__ static void make(T* place) { ::new (Place{place}) T(); }

    __device__ static void move(T* place, T& from) {
        ::new (Place{place}) T(static_cast<T&&>(from));
    }

    // False if a container could not be copied whole. `place` holds an object even then.
    __device__ static bool copy(T* place, const T& from) {
        if constexpr (__is_base_of(Assignable, T)) {
            return copy_into_new(*::new (Place{place}) T(), from);
        } else if constexpr (Fields<T>::kListed) {
            return Fields<T>::copy(place, from);
        } else {
            static_assert(__is_constructible(T, const T&),
                          "this struct cannot be copied: define it with types=, or give it a copy "
                          "constructor that calls cunest::clone on its containers");
            if constexpr (__is_constructible(T, const T&)) ::new (Place{place}) T(from);
            return true;
        }
    }

    __device__ static void destroy(T* item) { item->~T(); }
};

template <class T, size_t kLength>
struct Element<T[kLength]> {
    __device__ static void make(T (*place)[kLength]) {
        for (T& part : *place) Element<T>::make(&part);
    }

    __device__ static void move(T (*place)[kLength], T (&from)[kLength]) {
        for (size_t i = 0; i < kLength; ++i) Element<T>::move(*place + i, from[i]);
    }

    __device__ static bool copy(T (*place)[kLength], const T (&from)[kLength]) {
        bool whole = true;
        for (size_t i = 0; i < kLength; ++i) whole &= Element<T>::copy(*place + i, from[i]);
        return whole;
    }

    __device__ static void destroy(T (*item)[kLength]) {
        for (T& part : *item) Element<T>::destroy(&part);
    }
};

template <auto... kMembers>
struct FieldList {
    static constexpr bool kListed = true;

    template <class T>
    __device__ static bool copy(T* place, const T& from) {
        bool whole = true;
        ((whole &= copy_field(&(place->*kMembers), from.*kMembers)), ...);
        return whole;
    }

    template <class Field>
    __device__ static bool copy_field(Field* place, const Field& from) {
        return Element<Field>::copy(place, from);
    }
};

// Whether a T may own a container of T, as a tree's node does. What is copied may then be part of
// the target, or the target part of it, so the copy must be finished before the target changes.
template <class T, bool = __is_base_of(Assignable, T)>
struct MayNest {
    static constexpr bool kValue = !__has_trivial_destructor(T);
};
template <class T>
struct MayNest<T, true> : MayNest<typename T::value_type> {};
template <class T, size_t kLength>
struct MayNest<T[kLength], false> : MayNest<T> {};

template <class T>
__device__ inline void destroy_range(T* first, T* last) {
    if constexpr (!__has_trivial_destructor(T)) {
        for (; first != last; ++first) Element<T>::destroy(first);
    }
}

// A bytewise move within one nest: `from` is raw memory afterwards.
template <class T>
__device__ inline void relocate(T* place, T* from) {
    struct alignas(T) Bytes {
        unsigned char bytes[sizeof(T)];
    };
    *reinterpret_cast<Bytes*>(place) = *reinterpret_cast<Bytes*>(from);
}

// Keeps a value while its container grows, since the original may be one of the elements.
template <class T>
struct Staged {
    union {
        T value;
    };
    bool whole = true;

    __device__ explicit Staged(const T& from) { whole = Element<T>::copy(&value, from); }
    __device__ explicit Staged(T&& from) { Element<T>::move(&value, from); }
    __device__ ~Staged() { Element<T>::destroy(&value); }
};

// T(args...) where there is such a constructor, else T{args...}, which fills a plain struct.
template <class T, class... Args>
__host__ __device__ auto build(int, Args&&... args) -> decltype(T(static_cast<Args&&>(args)...)) {
    return T(static_cast<Args&&>(args)...);
}

template <class T, class... Args>
__host__ __device__ T build(long, Args&&... args) {
    return T{static_cast<Args&&>(args)...};
}

}  // namespace cunest::detail

namespace cunest {

// A copy that shares no container with `value`. Pointers are copied, and their targets are not.
// A container in it that finds no memory is left empty.
template <class T>
__device__ T clone(const T& value) {
    detail::Staged<T> staged(value);
    return cunest::move(staged.value);
}

}  // namespace cunest
