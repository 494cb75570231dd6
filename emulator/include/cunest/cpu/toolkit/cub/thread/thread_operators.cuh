// CUB's functors. CUDA 13 removed most of them, and older programs use them.
#pragma once

#include <type_traits>

namespace cub {

#define CUNEST_CUB_OPERATOR(Name, Result, value)                   \
    struct Name {                                                  \
        template <class First, class Second>                       \
        Result operator()(const First& a, const Second& b) const { \
            return value;                                          \
        }                                                          \
    };
#define CUNEST_CUB_COMMON std::common_type_t<First, Second>
CUNEST_CUB_OPERATOR(Sum, auto, a + b)
CUNEST_CUB_OPERATOR(Difference, auto, a - b)
CUNEST_CUB_OPERATOR(Min, CUNEST_CUB_COMMON, b < a ? b : a)
CUNEST_CUB_OPERATOR(Max, CUNEST_CUB_COMMON, a < b ? b : a)
CUNEST_CUB_OPERATOR(Equality, bool, a == b)
CUNEST_CUB_OPERATOR(Inequality, bool, a != b)
CUNEST_CUB_OPERATOR(ArgMin, First,
                    b.value < a.value || (b.value == a.value && b.key < a.key) ? b : a)
CUNEST_CUB_OPERATOR(ArgMax, First,
                    b.value > a.value || (b.value == a.value && b.key < a.key) ? b : a)
#undef CUNEST_CUB_COMMON
#undef CUNEST_CUB_OPERATOR

template <class KeyType, class ValueType>
struct KeyValuePair {
    using Key = KeyType;
    using Value = ValueType;

    Key key;
    Value value;

    KeyValuePair() = default;
    KeyValuePair(const Key& key, const Value& value) : key(key), value(value) {}
    bool operator!=(const KeyValuePair& b) const { return key != b.key || value != b.value; }
};

}  // namespace cub
