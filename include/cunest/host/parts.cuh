// What an optional, a variant or a tuple holds by value, for the host's walks.
#pragma once

#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>

#include "../optional.cuh"
#include "../tuple.cuh"
#include "../variant.cuh"
#include "abi.hpp"

namespace cunest::program {

enum class Holder {
    kNone,
    kUnion,
    kTuple,
    kStandard,  // one of std::, whose layout kernels do not know
};

template <Holder kOf, class Of, class... Ts>
struct Parts {
    static constexpr Holder kHolder = kOf;
    using Whole = Of;
};

// Overloads, so that they also take a `struct Expr : variant<Num*, Add*>`.
template <class T>
Parts<Holder::kUnion, optional<T>, monostate, T> parts_of(optional<T>*);
template <class... Ts>
Parts<Holder::kUnion, variant<Ts...>, Ts...> parts_of(variant<Ts...>*);
template <class... Ts>
Parts<Holder::kTuple, tuple<Ts...>, Ts...> parts_of(tuple<Ts...>*);

template <class T, class = void>
struct PartsOf : Parts<Holder::kNone, T> {};
template <class T>
struct PartsOf<T, decltype(void(program::parts_of(std::declval<T*>())))>
    : decltype(program::parts_of(std::declval<T*>())){};
template <class T>
struct PartsOf<std::optional<T>> : Parts<Holder::kStandard, std::optional<T>, T> {};
template <class... Ts>
struct PartsOf<std::variant<Ts...>> : Parts<Holder::kStandard, std::variant<Ts...>, Ts...> {};
template <class... Ts>
struct PartsOf<std::tuple<Ts...>> : Parts<Holder::kStandard, std::tuple<Ts...>, Ts...> {};

template <class Action, size_t... kIndices>
void for_each_index(std::index_sequence<kIndices...>, Action action) {
    (action(std::integral_constant<size_t, kIndices>()), ...);
}

// The base is private, and only this kind of cast reaches it.
template <class T>
auto& storage_of(const optional<T>& whole) {
    return (detail::TaggedOf<monostate, T>&)whole;
}
template <class... Ts>
auto& storage_of(const variant<Ts...>& whole) {
    return (detail::TaggedOf<Ts...>&)whole;
}

// Calls `action(index, member)`, or throws for a bad tag.
template <bool kTrivial, class... Ts, class Action>
void with_live_member(detail::Tagged<kTrivial, Ts...>& storage, Action action,
                      const char* file = nullptr, int line = 0) {
    const size_t tag = storage.tag_;
    if (tag >= sizeof...(Ts)) refuse_tag({&storage.tag_, file, line}, sizeof...(Ts));
    for_each_index(std::index_sequence_for<Ts...>(), [&](auto index) {
        constexpr size_t kIndex = decltype(index)::value;
        if (tag == kIndex) action(index, detail::slot_at<kIndex>(storage.members_).value);
    });
}

}  // namespace cunest::program
