// std::vector and std::string on the host, as cunest::vector and cunest::string on the device.
//
// For a copy, a container stands as a struct with the device container's layout. So the core sees
// nothing but structs and pointers.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "../containers.cuh"
#include "fields.hpp"

namespace cunest::program {

template <class T, bool kText = false>
struct Header : detail::VectorLayout<T> {
    friend void cunest_fields(Header& self, Visitor& visit) {
        const u64 count = self.size + (kText && self.size);
        visit.follow(self.data, i64(count), Link::kStorage, Visitor::Where(nullptr, 0));
    }
};

// The arrays of headers that stand for a host value's inner containers.
using Headers = std::vector<std::shared_ptr<void>>;

// A type's three forms, looked up by the device's: on the `Host`, and as it is `Copied`.
template <class T>
struct Forms {
    using Host = T;
    using Copied = T;
    static constexpr bool kContainer = false;
    static constexpr bool has_plain_pointers() { return has_pointers<T>(); }
    static constexpr bool is_valid() { return is_copyable<T>(); }
};

template <>
struct Forms<string> {
    using Host = std::string;
    using Copied = Header<char, true>;
    static constexpr bool kContainer = true;
    static constexpr bool has_plain_pointers() { return false; }
    static constexpr bool is_valid() { return true; }

    static Copied lower(const Host& text, Headers&) {
        return {{const_cast<char*>(text.c_str()), text.size(), text.size()}};
    }

    static void raise(const Copied& from, Host& to, Copy& copy) {
        to.resize(from.size);
        copy.move(from.data, from.size, type_of<char>(), to.data());
    }
};

template <class T>
struct Forms<vector<T>> {
    using Item = Forms<T>;
    using Host = std::vector<typename Item::Host>;
    using Copied = Header<typename Item::Copied>;
    static constexpr bool kContainer = true;
    static constexpr bool has_plain_pointers() { return Item::has_plain_pointers(); }
    static constexpr bool is_valid() {
        constexpr bool bits = std::is_same_v<T, bool>;
        static_assert(!bits, "cunest: std::vector<bool> holds bits; use a vector of char");
        return !bits && Item::is_valid();
    }

    static typename Item::Copied* lower_items(const typename Item::Host* items, u64 count,
                                              Headers& headers) {
        if constexpr (Item::kContainer) {
            const auto made = std::make_shared<std::vector<typename Item::Copied>>(count);
            headers.push_back(made);
            for (u64 i = 0; i < count; ++i) (*made)[i] = Item::lower(items[i], headers);
            return made->data();
        } else {
            return const_cast<T*>(items);
        }
    }

    static Copied lower(const Host& items, Headers& headers) {
        return {{lower_items(items.data(), items.size(), headers), items.size(), items.size()}};
    }

    static void raise(const Copied& from, Host& to, Copy& copy) {
        if constexpr (Item::kContainer) {
            to.resize(from.size);
            for (u64 i = 0; i < from.size; ++i) Item::raise(from.data[i], to[i], copy);
        } else {
            if constexpr (std::is_default_constructible_v<T>) {
                to.resize(from.size);
            } else {
                to = Host(from.data, from.data + from.size);
            }
            copy.move(from.data, from.size, type_of<T>(), to.data());
        }
    }
};

template <class T>
struct DeviceForm {
    using Is = T;
};
template <class T>
using OnDevice = typename DeviceForm<T>::Is;

template <>
struct DeviceForm<std::string> {
    using Is = string;
};
template <class T>
struct DeviceForm<std::vector<T>> {
    using Is = vector<OnDevice<T>>;
};

}  // namespace cunest::program
