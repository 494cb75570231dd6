// How a host's value becomes a device's, and comes back.
//
// For a copy, a value of the standard library stands as a struct with the device type's layout. So
// the core sees nothing but structs, tags and pointers.
#pragma once

#include <cstring>
#include <memory>
#include <vector>

#include "fields.hpp"

namespace cunest::program {

// The arrays that stand for a host value's converted items while it is copied.
using StandIns = std::vector<std::shared_ptr<void>>;

// For a type that has the same bytes on both sides. The other `Forms` have the same members.
template <class Host, class As = Host>
struct SameBytes {
    using Device = As;
    using Copied = As;
    static constexpr bool kSameBytes = true;
    // Whether it has pointers other than those of its containers.
    static constexpr bool has_plain_pointers() { return has_pointers<Host>(); }
    static constexpr bool is_valid() { return is_copyable<Host>(); }

    // `to` is zero bytes. It refers to the blocks of `from`.
    static void lower(const Host& from, Copied& to, StandIns&) { copy_bytes(from, to); }

    // The value with its containers empty. `raise` completes it, once it is where it will stay.
    static const Copied& shell(const Copied& from) { return from; }

    static void raise(const Copied& from, Host& to, Copy& copy) {
        // Its pointers may lead into containers, and so change in `finish`.
        if constexpr (has_pointers<Host>() && !std::is_empty_v<Host>) {
            copy.move(__builtin_addressof(from), 1, type_of<Copied>(), __builtin_addressof(to));
        }
    }

    // After `copy_to` has written to what `lower` made of `to`.
    static void update(const Copied& from, Host& to) { copy_bytes(from, to); }

private:
    // In a std::tuple, an empty item shares its byte with another.
    template <class From, class To>
    static void copy_bytes(const From& from, To& to) {
        if constexpr (!std::is_empty_v<Host>) {
            std::memcpy((void*)__builtin_addressof(to), __builtin_addressof(from), sizeof to);
        }
    }
};

// A host type's other forms: on the `Device`, and as it is `Copied`.
template <class Host, class = void>
struct Forms : SameBytes<Host> {};

template <class Host>
using OnDevice = typename Forms<Host>::Device;
template <class Host>
using Copied = typename Forms<Host>::Copied;
template <class Host>
inline constexpr bool kConverted = !std::is_same_v<Host, OnDevice<Host>>;

// The host's type for one that only a kernel can hold. Any other is its own.
template <class T, class = void>
struct HostForm {
    using Is = T;
};
template <class T>
using OnHost = typename HostForm<T>::Is;

template <class T>
T* zeroed_items(u64 count, StandIns& stand_ins) {
    struct alignas(T) Bytes {
        unsigned char bytes[sizeof(T)];
    };
    const auto made = std::make_shared<std::vector<Bytes>>(count);
    stand_ins.push_back(made);
    return reinterpret_cast<T*>(made->data());
}

template <class Host>
Copied<Host>* lower_items(const Host* items, u64 count, StandIns& stand_ins) {
    if constexpr (Forms<Host>::kSameBytes) {
        return (Copied<Host>*)items;
    } else {
        static_assert(sizeof(Copied<Host>) == sizeof(OnDevice<Host>) &&
                      alignof(Copied<Host>) == alignof(OnDevice<Host>));
        auto* lowered = zeroed_items<Copied<Host>>(count, stand_ins);
        for (u64 i = 0; i < count; ++i) Forms<Host>::lower(items[i], lowered[i], stand_ins);
        return lowered;
    }
}

template <class Host>
void update_items(const Copied<Host>* lowered, Host* items, u64 count) {
    if constexpr (!Forms<Host>::kSameBytes) {
        for (u64 i = 0; i < count; ++i) Forms<Host>::update(lowered[i], items[i]);
    }
}

}  // namespace cunest::program
