// The standard library's types on the host, as cunest's of the same names on the device.
#pragma once

#include <string>

#include "../containers.cuh"
#include "forms.cuh"

// <complex> brings in the streams, which would add half a second to each file's build.
#ifdef __GLIBCXX__
namespace std {
_GLIBCXX_BEGIN_NAMESPACE_VERSION
template <class>
class complex;
_GLIBCXX_END_NAMESPACE_VERSION
}  // namespace std
#else
#include <complex>
#endif

namespace cunest::program {

template <class T, bool kText = false>
struct Header : detail::VectorLayout<T> {
    friend void cunest_fields(Header& self, Visitor& visit) {
        visit.follow_storage(self.data, self.size + (kText && self.size));
    }
};

template <>
struct Forms<std::string> {
    using Host = std::string;
    using Device = string;
    using Copied = Header<char, true>;
    static constexpr bool kSameBytes = false;
    static constexpr bool has_plain_pointers() { return false; }
    static constexpr bool is_valid() { return true; }

    static void lower(const Host& from, Copied& to, StandIns&) {
        to = {{const_cast<char*>(from.c_str()), from.size(), from.size()}};
    }

    static Host shell(const Copied&) { return {}; }

    static void raise(const Copied& from, Host& to, Copy& copy) {
        to.resize(from.size);
        copy.move(from.data, from.size, type_of<char>(), to.data());
    }

    static void update(const Copied&, Host&) {}
};

template <class T>
struct Forms<std::vector<T>> {
    using Item = Forms<T>;
    using Host = std::vector<T>;
    using Device = vector<typename Item::Device>;
    using Copied = Header<typename Item::Copied>;
    static constexpr bool kSameBytes = false;
    static constexpr bool has_plain_pointers() { return Item::has_plain_pointers(); }
    static constexpr bool is_valid() {
        constexpr bool bits = std::is_same_v<T, bool>;
        static_assert(!bits, "cunest: std::vector<bool> holds bits; use a vector of char");
        return !bits && Item::is_valid();
    }

    static void lower(const Host& from, Copied& to, StandIns& stand_ins) {
        to = {{lower_items(from.data(), from.size(), stand_ins), from.size(), from.size()}};
    }

    static Host shell(const Copied&) { return {}; }

    static void raise(const Copied& from, Host& to, Copy& copy) {
        const Type& type = type_of<typename Item::Copied>();
        if constexpr (Item::kSameBytes) {
            if constexpr (std::is_default_constructible_v<T>) {
                to.resize(from.size);
            } else {
                to = Host(from.data, from.data + from.size);
            }
            copy.move(from.data, from.size, type, to.data());
        } else {
            if (!type.fields) copy.fill(from.data, from.size, type);
            to.reserve(from.size);
            for (u64 i = 0; i < from.size; ++i) {
                to.push_back(Item::shell(from.data[i]));
                Item::raise(from.data[i], to.back(), copy);
            }
        }
    }

    static void update(const Copied& from, Host& to) {
        update_items(from.data, to.data(), to.size());
    }
};

// Only the alignment differs, and the core reads such items as bytes.
template <class T>
struct Forms<std::complex<T>> : SameBytes<std::complex<T>, complex<T>> {
    static constexpr bool is_valid() {
        constexpr bool wide = std::is_same_v<T, long double>;
        static_assert(!wide, "cunest: a GPU has no long double; use std::complex<double>");
        return !wide;
    }

    static std::complex<T> shell(const complex<T>& from) { return {from.real(), from.imag()}; }
};

template <>
struct Forms<std::monostate> : SameBytes<std::monostate, monostate> {
    static std::monostate shell(monostate) { return {}; }
};

// What std::optional, std::variant and std::tuple share.
template <class... Ts>
struct HolderForms {
    static constexpr bool kSameBytes = false;
    static constexpr bool has_plain_pointers() { return (Forms<Ts>::has_plain_pointers() || ...); }
    static constexpr bool is_valid() {
        constexpr bool values = (std::is_same_v<Ts, std::decay_t<Ts>> && ...);
        static_assert(values,
                      "cunest: a member of a std::optional, variant or tuple cannot be const, a "
                      "reference or a C array; use a plain value, a pointer or a std::array");
        if constexpr (values) {
            return (Forms<Ts>::is_valid() && ...);
        } else {
            return false;
        }
    }
};

// A program's own `cunest_fields` for one of these describes the type as it is, so it stays.
template <class Host>
using IfUndescribed = std::enable_if_t<fields_of<Host>() == Fields::kNone>;

template <class T>
struct Forms<std::optional<T>, IfUndescribed<std::optional<T>>> : HolderForms<T> {
    using Host = std::optional<T>;
    using Device = optional<OnDevice<T>>;
    using Copied = optional<program::Copied<T>>;

    static void lower(const Host& from, Copied& to, StandIns& stand_ins) {
        if (!from) return;
        storage_of(to).tag_ = 1;
        Forms<T>::lower(*from, *to, stand_ins);
    }

    static Host shell(const Copied& from) {
        return from ? Host(std::in_place, Forms<T>::shell(*from)) : Host();
    }

    static void raise(const Copied& from, Host& to, Copy& copy) {
        if (from) Forms<T>::raise(*from, *to, copy);
    }

    // A member that has come or gone has no containers, or `copy_to` would have thrown.
    static void update(const Copied& from, Host& to) {
        if (!from) {
            to.reset();
        } else if (to) {
            Forms<T>::update(*from, *to);
        } else {
            to.emplace(Forms<T>::shell(*from));
        }
    }
};

template <class... Ts>
struct Forms<std::variant<Ts...>, IfUndescribed<std::variant<Ts...>>> : HolderForms<Ts...> {
    using Host = std::variant<Ts...>;
    using Device = variant<OnDevice<Ts>...>;
    using Copied = variant<program::Copied<Ts>...>;
    template <size_t kIndex>
    using Member = Forms<std::variant_alternative_t<kIndex, Host>>;

    static void lower(const Host& from, Copied& to, StandIns& stand_ins) {
        if (from.valueless_by_exception()) {
            throw argument_error("a std::variant has no value, since an assignment to it threw");
        }
        storage_of(to).tag_ = detail::u8(from.index());
        with_live_member(storage_of(to), [&](auto index, auto& member) {
            constexpr size_t kIndex = decltype(index)::value;
            Member<kIndex>::lower(std::get<kIndex>(from), member, stand_ins);
        });
    }

    template <size_t kIndex = 0>
    static Host shell(const Copied& from) {
        if (const auto* member = from.template get_if<kIndex>()) {
            return Host(std::in_place_index<kIndex>, Member<kIndex>::shell(*member));
        }
        if constexpr (kIndex + 1 < sizeof...(Ts)) {
            return shell<kIndex + 1>(from);
        } else {
            refuse_tag({&storage_of(from).tag_, nullptr, 0}, sizeof...(Ts));
        }
    }

    static void raise(const Copied& from, Host& to, Copy& copy) {
        with_live_member(storage_of(from), [&](auto index, const auto& member) {
            constexpr size_t kIndex = decltype(index)::value;
            Member<kIndex>::raise(member, std::get<kIndex>(to), copy);
        });
    }

    // A member that has come or gone has no containers, or `copy_to` would have thrown.
    static void update(const Copied& from, Host& to) {
        with_live_member(storage_of(from), [&](auto index, const auto& member) {
            constexpr size_t kIndex = decltype(index)::value;
            if (to.index() == kIndex) {
                Member<kIndex>::update(member, std::get<kIndex>(to));
            } else {
                to.template emplace<kIndex>(Member<kIndex>::shell(member));
            }
        });
    }
};

template <class... Ts>
struct Forms<std::tuple<Ts...>, IfUndescribed<std::tuple<Ts...>>> : HolderForms<Ts...> {
    using Host = std::tuple<Ts...>;
    using Device = tuple<OnDevice<Ts>...>;
    using Copied = tuple<program::Copied<Ts>...>;
    using Indices = std::index_sequence_for<Ts...>;
    template <size_t kIndex>
    using Item = Forms<std::tuple_element_t<kIndex, Host>>;

    static constexpr bool is_valid() {
        constexpr bool fits = sizeof...(Ts) >= 1 && sizeof...(Ts) <= 12;
        static_assert(fits, "cunest: a tuple has 1 to 12 items; use a struct, or nest the tuples");
        return fits && HolderForms<Ts...>::is_valid();
    }

    static void lower(const Host& from, Copied& to, StandIns& stand_ins) {
        for_each_index(Indices(), [&](auto index) {
            constexpr size_t kIndex = decltype(index)::value;
            Item<kIndex>::lower(std::get<kIndex>(from), cunest::get<kIndex>(to), stand_ins);
        });
    }

    static Host shell(const Copied& from) { return shell(from, Indices()); }

    template <size_t... kIndices>
    static Host shell(const Copied& from, std::index_sequence<kIndices...>) {
        return Host(Item<kIndices>::shell(cunest::get<kIndices>(from))...);
    }

    static void raise(const Copied& from, Host& to, Copy& copy) {
        for_each_index(Indices(), [&](auto index) {
            constexpr size_t kIndex = decltype(index)::value;
            Item<kIndex>::raise(cunest::get<kIndex>(from), std::get<kIndex>(to), copy);
        });
    }

    static void update(const Copied& from, Host& to) {
        for_each_index(Indices(), [&](auto index) {
            constexpr size_t kIndex = decltype(index)::value;
            Item<kIndex>::update(cunest::get<kIndex>(from), std::get<kIndex>(to));
        });
    }
};

template <>
struct HostForm<string> {
    using Is = std::string;
};
template <class T>
struct HostForm<vector<T>> {
    using Is = std::vector<OnHost<T>>;
};
template <class T>
struct HostForm<std::vector<T>> : HostForm<vector<T>> {};

// The host can hold cunest's own unless they have containers. Those of std:: take no C arrays.
template <class... Ts>
using IfOnlyStandard = std::enable_if_t<!detail::kAllBytes<Ts...> && !(std::is_array_v<Ts> || ...)>;

template <class T>
using InStandard = std::conditional_t<std::is_same_v<T, monostate>, std::monostate, OnHost<T>>;

template <class T>
struct HostForm<optional<T>, IfOnlyStandard<T>> {
    using Is = std::optional<InStandard<T>>;
};
template <class... Ts>
struct HostForm<variant<Ts...>, IfOnlyStandard<Ts...>> {
    using Is = std::variant<InStandard<Ts>...>;
};
template <class... Ts>
struct HostForm<tuple<Ts...>, IfOnlyStandard<Ts...>> {
    using Is = std::tuple<InStandard<Ts>...>;
};

}  // namespace cunest::program
