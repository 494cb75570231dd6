// How the keys of maps are hashed and compared. map_index.hpp says which bytes are hashed.
#pragma once

#include "../map_index.hpp"
#include "../string.cuh"
#include "../tuple.cuh"

namespace cunest::detail {

// cunest derives this from a `KeyList` for each generated struct that is part of a key.
template <class T>
struct KeyFields {
    static constexpr bool kListed = false;
};

template <class T>
struct Key {
    // What a lookup takes.
    using Given = const T&;

    __device__ static void hash(Hasher& hasher, const T& key) {
        if constexpr (KeyFields<T>::kListed) {
            KeyFields<T>::hash(hasher, key);
        } else if constexpr (!__is_class(T) && !__is_union(T)) {
            require_bytes();
            hasher.add(u64(key) & ~0ull >> (64 - 8 * sizeof(T)), sizeof(T));
        } else {
            require_bytes();
            for (u32 i = 0; i < sizeof(T); ++i) hasher.add(bytes_of(key)[i], 1);
        }
    }

    __device__ static bool equal(const T& a, const T& b) {
        if constexpr (KeyFields<T>::kListed) {
            return KeyFields<T>::equal(a, b);
        } else if constexpr (!__is_class(T) && !__is_union(T)) {
            return a == b;
        } else {
            bool same = true;
            for (u32 i = 0; i < sizeof(T); ++i) same &= bytes_of(a)[i] == bytes_of(b)[i];
            return same;
        }
    }

    __device__ static bool make(T* place, const T& key) { return Element<T>::copy(place, key); }

private:
    __device__ static const u8* bytes_of(const T& key) { return reinterpret_cast<const u8*>(&key); }

    __device__ static void require_bytes() {
        static_assert(
            __has_unique_object_representations(T) && sizeof(T) <= (__is_class(T) ? ~0u : 8),
            "cunest: a key is an integer, an enum, a string, or an array, a tuple or a "
            "struct of these. A struct that is not from types= must have only integers "
            "and no padding. Round a float to an integer");
    }
};

// A pointer would hash to something else after a copy to another nest.
template <class T>
struct Key<T*> {
    static_assert(sizeof(T*) == 0, "cunest: a pointer cannot be a key; use an index or an id");
};

template <>
struct Key<string> {
    using Given = string_view;

    __device__ static void hash(Hasher& hasher, string_view key) {
        hasher.add(u32(key.size()), 4);
        for (char c : key) hasher.add(u8(c), 1);
    }

    __device__ static bool equal(string_view a, string_view b) { return a == b; }
    __device__ static bool make(string* place, string_view key) {
        return (::new (Place{place}) string())->assign(key);
    }
};

template <class T, size_t kLength>
struct Key<T[kLength]> {
    using Given = const T (&)[kLength];

    __device__ static void hash(Hasher& hasher, Given key) {
        for (const T& item : key) Key<T>::hash(hasher, item);
    }

    __device__ static bool equal(Given a, Given b) {
        bool same = true;
        for (size_t i = 0; i < kLength; ++i) same &= Key<T>::equal(a[i], b[i]);
        return same;
    }

    __device__ static bool make(T (*place)[kLength], Given key) {
        return Element<T[kLength]>::copy(place, key);
    }
};

template <class... Ts>
struct KeyFields<tuple<Ts...>> {
    static constexpr bool kListed = true;

    template <size_t kFrom = 0>
    __device__ static void hash(Hasher& hasher, const tuple<Ts...>& key) {
        Key<typename Nth<kFrom, Ts...>::Is>::hash(hasher, item_at<kFrom>(key));
        if constexpr (kFrom + 1 < sizeof...(Ts)) hash<kFrom + 1>(hasher, key);
    }

    template <size_t kFrom = 0>
    __device__ static bool equal(const tuple<Ts...>& a, const tuple<Ts...>& b) {
        using Item = Key<typename Nth<kFrom, Ts...>::Is>;
        if (!Item::equal(item_at<kFrom>(a), item_at<kFrom>(b))) return false;
        if constexpr (kFrom + 1 < sizeof...(Ts)) {
            return equal<kFrom + 1>(a, b);
        } else {
            return true;
        }
    }
};

template <auto... kMembers>
struct KeyList {
    static constexpr bool kListed = true;

    template <class T>
    __device__ static void hash([[maybe_unused]] Hasher& hasher, [[maybe_unused]] const T& key) {
        (Key<Plain<decltype(key.*kMembers)>>::hash(hasher, key.*kMembers), ...);
    }

    template <class T>
    __device__ static bool equal([[maybe_unused]] const T& a, [[maybe_unused]] const T& b) {
        return (Key<Plain<decltype(a.*kMembers)>>::equal(a.*kMembers, b.*kMembers) && ...);
    }
};

}  // namespace cunest::detail
