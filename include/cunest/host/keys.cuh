// How the key of a host's map or set becomes a device's, and comes back.
//
// A key cannot change once it is in its map, so it comes back whole, where a value is a shell
// first.
#pragma once

#include "standard.cuh"

namespace cunest::program {

template <class K, class = void>
inline constexpr bool kHasLess = false;
template <class K>
inline constexpr bool kHasLess<K, decltype(void(std::declval<K&>() < std::declval<K&>()))> = true;

// For a key that has the same bytes on both sides. The other `KeyForms` have the same members.
template <class K>
struct KeyForms {
    static constexpr bool kIsFloat = std::is_floating_point_v<K>;
    static constexpr bool kPoints = has_pointers<K>() || std::is_same_v<K, std::string_view>;
    static constexpr bool kIsBytes = std::has_unique_object_representations_v<K> &&
                                     !kConverted<K> && !needs_visit<K>() &&
                                     !(std::is_scalar_v<K> && sizeof(K) > 8);
    static_assert(!kIsFloat, "cunest: a float cannot be a key; round it to an integer");
    static_assert(!kPoints,
                  "cunest: a key cannot be a pointer or hold one; use an index, an id or a "
                  "std::string");
    static_assert(kIsBytes || kIsFloat || kPoints,
                  "cunest: a key is an integer of up to 64 bits, an enum, a std::string, a struct "
                  "of integers with no padding, or a std::tuple, pair or array of these");

    using Device = K;
    using Copied = K;
    static constexpr bool kSameBytes = true;
    // Whether the standard `<` and `==` are sure to tell keys apart exactly as a device does.
    static constexpr bool kIsExact = std::is_integral_v<K>;
    static constexpr bool kIsOrdered = kHasLess<const K>;
    static constexpr bool is_valid() {
        static_assert(!std::is_array_v<K>, "cunest: the host's key is no C array; use std::array");
        return kIsBytes && !kPoints && !std::is_array_v<K>;
    }

    static void lower(const K& from, Copied& to, StandIns& stand_ins) {
        SameBytes<K>::lower(from, to, stand_ins);
    }
    static const K& raise(const Copied& from, Copy&) { return from; }

    // Two keys are the same on a device if they append the same bytes.
    static void append(const K& key, std::string& bytes) {
        bytes.append(reinterpret_cast<const char*>(__builtin_addressof(key)), sizeof key);
    }
};

template <>
struct KeyForms<std::string> : Forms<std::string> {
    static constexpr bool kIsExact = true, kIsOrdered = true;

    static Host raise(const Copied& from, Copy& copy) {
        copy.fill(from.data, from.size, type_of<char>());
        return Host(from.data, from.data + from.size);
    }

    static void append(const Host& key, std::string& bytes) {
        KeyForms<size_t>::append(key.size(), bytes);
        bytes += key;
    }
};

template <class Host, class... Ts>
struct TupleKeyForms {
    using Device = tuple<typename KeyForms<Ts>::Device...>;
    using Copied = tuple<typename KeyForms<Ts>::Copied...>;
    using Indices = std::index_sequence_for<Ts...>;
    template <size_t kIndex>
    using Item = KeyForms<typename detail::Nth<kIndex, Ts...>::Is>;
    static constexpr bool kSameBytes = false;
    static constexpr bool kIsExact = (KeyForms<Ts>::kIsExact && ...);
    static constexpr bool kIsOrdered = (KeyForms<Ts>::kIsOrdered && ...);
    static constexpr bool is_valid() { return (KeyForms<Ts>::is_valid() && ...); }

    static void lower(const Host& from, Copied& to, StandIns& stand_ins) {
        for_each_index(Indices(), [&](auto index) {
            constexpr size_t kIndex = decltype(index)::value;
            Item<kIndex>::lower(get<kIndex>(from), get<kIndex>(to), stand_ins);
        });
    }

    static Host raise(const Copied& from, Copy& copy) { return raise(from, copy, Indices()); }

    template <size_t... kIndices>
    static Host raise(const Copied& from, Copy& copy, std::index_sequence<kIndices...>) {
        return Host{Item<kIndices>::raise(get<kIndices>(from), copy)...};
    }

    static void append(const Host& key, std::string& bytes) {
        for_each_index(Indices(), [&](auto index) {
            constexpr size_t kIndex = decltype(index)::value;
            Item<kIndex>::append(get<kIndex>(key), bytes);
        });
    }
};

template <class... Ts>
struct KeyForms<std::tuple<Ts...>> : TupleKeyForms<std::tuple<Ts...>, Ts...> {};
// A kernel cannot call the constructors of std::pair.
template <class First, class Second>
struct KeyForms<std::pair<First, Second>> : TupleKeyForms<std::pair<First, Second>, First, Second> {
};
template <class... Ts>
struct KeyForms<tuple<Ts...>> : TupleKeyForms<tuple<Ts...>, Ts...> {
    static constexpr bool kIsExact = false, kIsOrdered = false;
};

// A device takes a std::array as bytes, and a C array item by item.
template <class T, size_t kLength>
struct KeyForms<std::array<T, kLength>> {
    using Item = KeyForms<T>;
    using Host = std::array<T, kLength>;
    static constexpr bool kSameBytes = Item::kSameBytes;
    using Device = std::conditional_t<kSameBytes, Host, typename Item::Device[kLength]>;
    using Copied = typename Item::Copied[kLength];
    static constexpr bool kIsExact = Item::kIsExact, kIsOrdered = Item::kIsOrdered;
    static constexpr bool is_valid() { return Item::is_valid(); }

    static void lower(const Host& from, Copied& to, StandIns& stand_ins) {
        for (size_t i = 0; i < kLength; ++i) Item::lower(from[i], to[i], stand_ins);
    }

    static Host raise(const Copied& from, Copy& copy) {
        return raise(from, copy, std::make_index_sequence<kLength>());
    }

    template <size_t... kIndices>
    static Host raise(const Copied& from, Copy& copy, std::index_sequence<kIndices...>) {
        return {{Item::raise(from[kIndices], copy)...}};
    }

    static void append(const Host& key, std::string& bytes) {
        for (const T& item : key) Item::append(item, bytes);
    }
};

template <class K>
std::string bytes_of_key(const K& key) {
    std::string bytes;
    KeyForms<K>::append(key, bytes);
    return bytes;
}

// The order of keys that have no `<`.
struct ByBytes {
    template <class K>
    bool operator()(const K& a, const K& b) const {
        return bytes_of_key(a) < bytes_of_key(b);
    }
};

template <class K>
using OrderOf = std::conditional_t<KeyForms<K>::kIsOrdered, std::less<K>, ByBytes>;

template <class K>
struct HostKey {
    using Is = K;
};
template <class K>
using KeyOnHost = typename HostKey<K>::Is;

template <>
struct HostKey<string> : HostForm<string> {};
template <class... Ts>
struct HostKey<tuple<Ts...>> {
    using Is = std::tuple<KeyOnHost<Ts>...>;
};
// No key of the host's becomes a C array of plain items.
template <class T, size_t kLength>
struct HostKey<T[kLength]> {
    using Is = std::conditional_t<std::is_same_v<T, KeyOnHost<T>>, T[kLength],
                                  std::array<KeyOnHost<T>, kLength>>;
};

}  // namespace cunest::program
