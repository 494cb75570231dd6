// Truth, equality and order.
#pragma once

#include "values.cuh"

namespace cunest::python {

template <class T>
__device__ bool truth(const T& value) {
    constexpr Kind kKind = kKindOf<T>;
    if constexpr (kKind == kUnion) {
        return with_member(value, [](auto& inner) { return truth(inner); });
    } else if constexpr (kKind == kPointer) {
        return value != nullptr && truth(*value);
    } else if constexpr (kKind == kText || kKind == kList || kKind == kDict) {
        return !value.empty();
    } else if constexpr (kKind == kNumber) {
        return value != 0;
    } else {
        return kKind != kNone;
    }
}

// Two values are kUnordered if one holds a NaN, or if they differ and have no order.
enum Order { kLess = -1, kEqual, kGreater, kUnordered };

template <class A, class B>
__device__ Order compare(const A& a, const B& b);

template <class A, class B>
__device__ Order compare_numbers(A a, B b) {
    if constexpr (kIsFloat<A> || kIsFloat<B>) {
        const double x = double(a), y = double(b);
        if (x != y) return x < y ? kLess : x > y ? kGreater : kUnordered;
        // An int may have been rounded.
        if constexpr (kSame<A, Int>) return y < 0x1p63 ? compare_numbers(a, Int(y)) : kLess;
        if constexpr (kSame<B, Int>) return x < 0x1p63 ? compare_numbers(Int(x), b) : kGreater;
        return kEqual;
    } else {
        // The sign, as one more bit.
        const bool x = A(-1) < A(0) && Int(a) < 0, y = B(-1) < B(0) && Int(b) < 0;
        if (x != y) return x ? kLess : kGreater;
        return u64(a) < u64(b) ? kLess : u64(a) > u64(b) ? kGreater : kEqual;
    }
}

template <class Dict, class Key>
PY_CALL_IF_LONG auto* find(const Dict& entries, const Key& key);

template <class A, class B>
PY_CALL bool is_subset(const A& a, const B& b) {
    if constexpr (!kSame<PartOf<A>, Unknown>) {
        for (auto& entry : a) {
            if constexpr (kCountOf<A> == 1) {
                if (find(b, value_at(entry)) == nullptr) return false;
            } else {
                const auto* value = find(b, value_at(entry.key));
                if (value == nullptr || compare(value_at(entry.value), *value) != kEqual)
                    return false;
            }
        }
    }
    return true;
}

template <class A, class B>
__device__ Order compare(const A& a, const B& b) {
    constexpr Kind kA = kKindOf<A>, kB = kKindOf<B>;
    Order order = kEqual;
    if constexpr (kA == kUnion) {
        return with_member(a, [&](auto& inner) { return compare(inner, b); });
    } else if constexpr (kB == kUnion) {
        return with_member(b, [&](auto& inner) { return compare(a, inner); });
    } else if constexpr (kA == kPointer) {
        if constexpr (kSame<A, B>) {
            if (a == b) return kEqual;
        }
        return a != nullptr ? compare(*a, b) : is_none(b) ? kEqual : kUnordered;
    } else if constexpr (kB == kPointer) {
        return b != nullptr ? compare(a, *b) : is_none(a) ? kEqual : kUnordered;
    } else if constexpr (kA != kB) {
        return kUnordered;
    } else if constexpr (kA == kNumber) {
        return compare_numbers(a, b);
    } else if constexpr (kA == kText) {
        return compare_numbers(string_view(a).compare(b), 0);
    } else if constexpr (kA == kList) {
        for (size_t i = 0; order == kEqual && i < a.size() && i < b.size(); ++i) {
            order = compare(value_at(a[i]), value_at(b[i]));
        }
        return order != kEqual ? order : compare_numbers(a.size(), b.size());
    } else if constexpr (kA == kTuple) {
        each_index<(kCountOf<A> < kCountOf<B> ? kCountOf<A> : kCountOf<B>)>([&](auto index) {
            constexpr u32 kIndex = decltype(index)::value;
            return (order = compare(item<kIndex>(a), item<kIndex>(b))) == kEqual;
        });
        return order != kEqual ? order : compare_numbers(kCountOf<A>, kCountOf<B>);
    } else if constexpr (kA == kDict) {
        if constexpr (kCountOf<A> != kCountOf<B>) {
            return kUnordered;
        } else {
            order = compare_numbers(a.size(), b.size());
            return (order == kGreater ? is_subset(b, a) : is_subset(a, b)) ? order : kUnordered;
        }
    } else if constexpr (kA == kNone || kSame<A, Unknown>) {
        return kEqual;
    } else if constexpr (!kSame<A, B>) {
        return kUnordered;
    } else if constexpr (Class<A>::kListed) {
        if (Class<A>::kByIdentity) return &a == &b ? kEqual : kUnordered;
        Class<A>::pairs(a, b, [&](auto& x, auto& y) { return (order = compare(x, y)) == kEqual; });
        return order;
    } else if constexpr (__is_enum(A)) {
        return compare_numbers(Int(a), Int(b));
    } else {
        return a == b ? kEqual : kUnordered;
    }
}

template <class A, class B>
__device__ bool equal(const A& a, const B& b) {
    if constexpr (kKindOf<A> == kText && kKindOf<B> == kText) {
        return string_view(a) == string_view(b);
    } else {
        return compare(a, b) == kEqual;
    }
}

template <class A, class B>
__device__ bool less(const A& a, const B& b) {
    return compare(a, b) == kLess;
}

template <class A, class B>
__device__ bool at_most(const A& a, const B& b) {
    return compare(a, b) <= kEqual;
}

}  // namespace cunest::python
