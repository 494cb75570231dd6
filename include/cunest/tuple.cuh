// Items of several types: Python's `tuple[A, B]`.
//
// A tuple is a plain struct with one field for each item, so braces fill it and structured bindings
// take it apart. C++17 cannot expand a pack into fields, so a macro writes one for each length.
#pragma once

#include "detail/tagged.cuh"

namespace cunest {

template <class... Ts>
struct tuple {
    static_assert(sizeof...(Ts) >= 1 && sizeof...(Ts) <= 12, "cunest: a tuple has 1 to 12 items");
};

#define CUNEST_EACH_1(DO) DO##_FIRST
#define CUNEST_EACH_2(DO) CUNEST_EACH_1(DO) DO(1)
#define CUNEST_EACH_3(DO) CUNEST_EACH_2(DO) DO(2)
#define CUNEST_EACH_4(DO) CUNEST_EACH_3(DO) DO(3)
#define CUNEST_EACH_5(DO) CUNEST_EACH_4(DO) DO(4)
#define CUNEST_EACH_6(DO) CUNEST_EACH_5(DO) DO(5)
#define CUNEST_EACH_7(DO) CUNEST_EACH_6(DO) DO(6)
#define CUNEST_EACH_8(DO) CUNEST_EACH_7(DO) DO(7)
#define CUNEST_EACH_9(DO) CUNEST_EACH_8(DO) DO(8)
#define CUNEST_EACH_10(DO) CUNEST_EACH_9(DO) DO(9)
#define CUNEST_EACH_11(DO) CUNEST_EACH_10(DO) DO(10)
#define CUNEST_EACH_12(DO) CUNEST_EACH_11(DO) DO(11)
#define CUNEST_PARAMETER_FIRST class T0
#define CUNEST_PARAMETER(i) , class T##i
#define CUNEST_ARGUMENT_FIRST T0
#define CUNEST_ARGUMENT(i) , T##i
#define CUNEST_FIELD_FIRST T0 item_0;
#define CUNEST_FIELD(i) T##i item_##i;
#define CUNEST_TUPLE(n)                              \
    template <CUNEST_EACH_##n(CUNEST_PARAMETER)>     \
    struct tuple<CUNEST_EACH_##n(CUNEST_ARGUMENT)> { \
        CUNEST_EACH_##n(CUNEST_FIELD)                \
    }

CUNEST_TUPLE(1);
CUNEST_TUPLE(2);
CUNEST_TUPLE(3);
CUNEST_TUPLE(4);
CUNEST_TUPLE(5);
CUNEST_TUPLE(6);
CUNEST_TUPLE(7);
CUNEST_TUPLE(8);
CUNEST_TUPLE(9);
CUNEST_TUPLE(10);
CUNEST_TUPLE(11);
CUNEST_TUPLE(12);

#undef CUNEST_EACH_1
#undef CUNEST_EACH_2
#undef CUNEST_EACH_3
#undef CUNEST_EACH_4
#undef CUNEST_EACH_5
#undef CUNEST_EACH_6
#undef CUNEST_EACH_7
#undef CUNEST_EACH_8
#undef CUNEST_EACH_9
#undef CUNEST_EACH_10
#undef CUNEST_EACH_11
#undef CUNEST_EACH_12
#undef CUNEST_PARAMETER_FIRST
#undef CUNEST_PARAMETER
#undef CUNEST_ARGUMENT_FIRST
#undef CUNEST_ARGUMENT
#undef CUNEST_FIELD_FIRST
#undef CUNEST_FIELD
#undef CUNEST_TUPLE

template <class... Ts>
tuple(Ts...) -> tuple<Ts...>;

namespace detail {

template <size_t kIndex, class Tuple>
__host__ __device__ constexpr auto& item_at(Tuple& items) {
    if constexpr (kIndex == 0) {
        return items.item_0;
    } else if constexpr (kIndex == 1) {
        return items.item_1;
    } else if constexpr (kIndex == 2) {
        return items.item_2;
    } else if constexpr (kIndex == 3) {
        return items.item_3;
    } else if constexpr (kIndex == 4) {
        return items.item_4;
    } else if constexpr (kIndex == 5) {
        return items.item_5;
    } else if constexpr (kIndex == 6) {
        return items.item_6;
    } else if constexpr (kIndex == 7) {
        return items.item_7;
    } else if constexpr (kIndex == 8) {
        return items.item_8;
    } else if constexpr (kIndex == 9) {
        return items.item_9;
    } else if constexpr (kIndex == 10) {
        return items.item_10;
    } else {
        return items.item_11;
    }
}

}  // namespace detail

template <size_t kIndex, class... Ts>
__host__ __device__ constexpr auto& get(tuple<Ts...>& items) {
    static_assert(kIndex < sizeof...(Ts), "cunest: the tuple has no such item");
    return detail::item_at<kIndex>(items);
}

template <size_t kIndex, class... Ts>
__host__ __device__ constexpr const auto& get(const tuple<Ts...>& items) {
    return cunest::get<kIndex>(const_cast<tuple<Ts...>&>(items));
}

template <size_t kFrom = 0, class... Ts>
__host__ __device__ bool operator==(const tuple<Ts...>& a, const tuple<Ts...>& b) {
    if constexpr (kFrom == sizeof...(Ts)) {
        return true;
    } else {
        return detail::equal(cunest::get<kFrom>(a), cunest::get<kFrom>(b)) &&
               cunest::operator== <kFrom + 1>(a, b);
    }
}

template <class... Ts>
__host__ __device__ bool operator!=(const tuple<Ts...>& a, const tuple<Ts...>& b) {
    return !(a == b);
}

template <class... Ts>
struct detail::Fields<tuple<Ts...>> {
    static constexpr bool kListed = !kAllBytes<Ts...>;

    template <size_t kFrom = 0>
    __device__ static bool copy(tuple<Ts...>* place, const tuple<Ts...>& from) {
        using T = typename Nth<kFrom, Ts...>::Is;
        bool whole = Element<T>::copy(&item_at<kFrom>(*place), item_at<kFrom>(from));
        if constexpr (kFrom + 1 < sizeof...(Ts)) whole &= copy<kFrom + 1>(place, from);
        return whole;
    }
};

}  // namespace cunest
