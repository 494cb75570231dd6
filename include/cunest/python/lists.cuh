// Lists, tuples and arrays.
#pragma once

#include "numbers.cuh"

namespace cunest::python {

template <class List>
__device__ Int length(const List& items) {
    return Int(items.size());
}
template <class T, size_t kLength>
__device__ Int length(const Array<T, kLength>&) {
    return kLength;
}
template <class T, int kAxes>
__device__ Int length(const span<T, kAxes>& array) {
    return Int(array.shape(0));
}

// Every array of several dimensions is indexed as a span.
template <class T, int kAxes>
__device__ span<T, kAxes> array_of(const ndarray<T, kAxes>& array) {
    detail::SpanLayout<T, kAxes> at{writable(array).data()};
    Int stride = sizeof(T);
    for (int k = kAxes - 1; k >= 0; --k)
        at.strides[k] = stride, stride *= at.shape[k] = array.shape(k);
    return reinterpret_cast<span<T, kAxes>&>(at);
}

// For an index that is known to be in range.
template <class List>
__device__ auto& nth(const List& items, Int i) {
    return value_at(writable(items)[i]);
}
template <class T, size_t kLength>
__device__ auto& nth(const Array<T, kLength>& items, Int i) {
    return value_at(writable(items).items[i]);
}
template <class T, int kAxes>
__device__ decltype(auto) nth(const span<T, kAxes>& array, Int i) {
    return array[i];
}

__device__ inline Int position(Int i, Int count, Here here,
                               const char* text = "index out of range") {
    if (i < 0) i += count;
    if (u64(i) >= u64(count)) raise(here, "IndexError", text);
    return i;
}

// For an index that is not negative.
template <class List>
__device__ decltype(auto) at_unsigned(const List& items, Int i, Here here) {
    if (PY_CHECKS_BOUNDS && u64(i) >= u64(length(items)))
        raise(here, "IndexError", "index out of range");
    return nth(items, i);
}

template <class List>
__device__ decltype(auto) at(const List& items, Int i, Here here) {
    return at_unsigned(items, i < 0 ? i + length(items) : i, here);
}

template <class List>
__device__ void need_length(const List& items, Int count, bool or_more, Here here) {
    if (length(items) < count) raise(here, "ValueError", "not enough values to unpack");
    if (length(items) > count && !or_more) raise(here, "ValueError", "too many values to unpack");
}

// An end is an integer or None.
struct Slice {
    Int first, step, count;

    template <class Start, class Stop>
    __device__ Slice(Int size, Start start, Stop stop, Int step, Here here) : step(step) {
        if (step == 0) raise(here, "ValueError", "slice step cannot be zero");
        const Int low = step < 0 ? -1 : 0, high = low + size;
        const auto end = [&](auto given, Int otherwise) {
            if (is_none(given)) return otherwise;
            const Int i = to<Int>(given), from_start = i < 0 ? i + size : i;
            return from_start < low ? low : from_start > high ? high : from_start;
        };
        first = end(start, step < 0 ? high : low);
        count = range_length(first, end(stop, step < 0 ? low : high), step, here);
    }
};

template <class Result, class List, class Start, class Stop>
PY_CALL Result slice(const List& items, Start start, Stop stop, Int step, Here here) {
    const Slice part(length(items), start, stop, step, here);
    Result made;
    need_memory(made.reserve(part.count));
    for (Int i = 0; i < part.count; ++i) append(made, nth(items, part.first + i * step));
    return made;
}

// The items of another library's array stay where they are.
template <class T>
__device__ void need_own_memory(const vector<T>& items, Here here) {
    const auto& at = reinterpret_cast<const detail::VectorLayout<T>&>(items);
    if (at.capacity == 0 && at.data != nullptr)
        raise(here, "ValueError", "a borrowed array has a fixed size");
}

template <class T, class List>
PY_CALL void extend(vector<T>& items, List&& more) {
    for (Int i = 0, count = length(more); i < count; ++i)
        append(items, part_of<List>(nth(more, i)));
}

template <class Result, class A, class B>
__device__ Result joined(A&& a, B&& b) {
    Result made = to<Result>(static_cast<A&&>(a));
    extend(made, static_cast<B&&>(b));
    return made;
}

template <class Result, class List>
PY_CALL Result repeated(const List& items, Int count) {
    Result made;
    if (count <= 0 || length(items) == 0) return made;
    need_memory(made.reserve(detail::capped_product(length(items), count)));
    for (Int i = 0; i < count; ++i) extend(made, items);
    return made;
}

template <class T>
__device__ vector<T> zeros(Int count, Here here) {
    if (count < 0) raise(here, "ValueError", "negative dimensions are not allowed");
    vector<T> made;
    need_memory(made.resize(count));
    return made;
}

template <class T, class Source>
PY_CALL_IF_LONG void insert(vector<T>& items, Int i, Source&& source, Here here) {
    Value<T> value = to<T>(static_cast<Source&&>(source));
    need_own_memory(items, here);
    const Int before = Slice(length(items), i, None(), 1, here).first;
    need_memory(items.insert(items.begin() + before, cunest::move(stored(value))) != nullptr);
}

template <class T>
__device__ Value<T> pop(vector<T>& items, Int i, Here here) {
    i = position(i, length(items), here, "pop from an empty list, or index out of range");
    need_own_memory(items, here);
    Value<T> value = cunest::move(nth(items, i));
    items.erase(items.begin() + i);
    return value;
}

template <class List>
__device__ void reverse(List& items, Int first = 0) {
    for (Int last = length(items) - 1; first < last; ++first, --last)
        exchange(nth(items, first), nth(items, last));
}

template <class T, class Start, class Stop>
PY_CALL void delete_slice(vector<T>& items, Start start, Stop stop, Int step, Here here) {
    const Slice part(length(items), start, stop, step, here);
    if (part.count == 0) return;
    need_own_memory(items, here);
    const Int first = step > 0 ? part.first : part.first + (part.count - 1) * step,
              gap = absolute(step);
    Int kept = first;
    for (Int i = first; i < length(items); ++i) {
        if ((i - first) % gap != 0 || (i - first) / gap >= part.count)
            exchange(nth(items, kept++), nth(items, i));
    }
    items.resize(kept);
}

template <class T, class Start, class Stop, class List>
PY_CALL void set_slice(vector<T>& items, Start start, Stop stop, Int step, List&& source,
                       Here here) {
    vector<T> given = to<vector<T>>(static_cast<List&&>(source));
    const Slice part(length(items), start, stop, step, here);
    if (part.count == length(given)) {
        for (Int i = 0; i < part.count; ++i)
            nth(items, part.first + i * step) = cunest::move(nth(given, i));
        return;
    }
    if (step != 1) raise(here, "ValueError", "an extended slice needs as many items as it has");
    need_own_memory(items, here);
    for (Int i = part.first + part.count; i < length(items); ++i)
        append(given, cunest::move(nth(items, i)));
    items.resize(part.first);
    extend(items, cunest::move(given));
}

// -1 if it is not there.
template <class List, class Wanted>
__device__ Int search(const List& items, const Wanted& wanted) {
    for (Int i = 0; i < length(items); ++i) {
        if (python::equal(nth(items, i), wanted)) return i;
    }
    return -1;
}

template <class List, class Wanted>
__device__ Int index_of(const List& items, const Wanted& wanted, Here here) {
    const Int i = search(items, wanted);
    if (i < 0) raise(here, "ValueError", "the value is not in the list");
    return i;
}

template <class List, class Wanted>
__device__ Int count_of(const List& items, const Wanted& wanted) {
    Int count = 0;
    for (Int i = 0; i < length(items); ++i) count += python::equal(nth(items, i), wanted);
    return count;
}

// Stable, also in `reversed` order. Positions are sorted, and then each item moves once.
template <class List, class Keys>
PY_CALL void sort(List& items, const Keys& keys, bool reversed) {
    constexpr Int kRun = 16;
    const Int count = length(items);
    Int few[kRun];
    vector<Int> many;
    if (count > kRun) need_memory(many.resize(2 * count));
    Int *order = count > kRun ? many.data() : few, *merged = order + count;
    const auto before = [&](Int a, Int b) {
        return less(nth(keys, reversed ? b : a), nth(keys, reversed ? a : b));
    };
    for (Int i = 0; i < count; ++i) {
        Int at = i;
        for (; at % kRun != 0 && before(i, order[at - 1]); --at) order[at] = order[at - 1];
        order[at] = i;
    }
    for (Int run = kRun; run < count; run *= 2, exchange(order, merged)) {
        for (Int start = 0, to = 0; start < count; start += 2 * run) {
            const Int middle = start + run < count ? start + run : count;
            const Int end = middle + run < count ? middle + run : count;
            for (Int a = start, b = middle; to < end; ++to) {
                merged[to] =
                    order[a == middle || (b < end && before(order[b], order[a])) ? b++ : a++];
            }
        }
    }
    for (Int i = 0; i < count; ++i) {
        Int at = i;
        for (Int from; (from = order[at]) != i; order[at] = at, at = from)
            exchange(nth(items, at), nth(items, from));
        order[at] = at;
    }
}

// These make the comparisons that `heapq` makes, so ties end in the same order.
template <class T>
__device__ void sift_to_root(vector<T>& heap, Int top, Int at) {
    for (; at > top && less(nth(heap, at), nth(heap, (at - 1) / 2)); at = (at - 1) / 2) {
        exchange(nth(heap, at), nth(heap, (at - 1) / 2));
    }
}

template <class T>
__device__ void sift_to_leaf(vector<T>& heap, Int top) {
    Int at = top;
    for (Int child; (child = 2 * at + 1) < length(heap); at = child) {
        child += child + 1 < length(heap) && !less(nth(heap, child), nth(heap, child + 1));
        exchange(nth(heap, at), nth(heap, child));
    }
    sift_to_root(heap, top, at);
}

template <class T, class Source>
__device__ void heap_push(vector<T>& heap, Source&& source) {
    append(heap, static_cast<Source&&>(source));
    sift_to_root(heap, 0, length(heap) - 1);
}

template <class T>
__device__ Value<T> heap_pop(vector<T>& heap, Here here) {
    Value<T> value = pop(heap, -1, here);
    if (!heap.empty()) exchange(value, nth(heap, 0)), sift_to_leaf(heap, 0);
    return value;
}

template <class T>
__device__ void heapify(vector<T>& heap) {
    for (Int at = length(heap) / 2; at-- > 0;) sift_to_leaf(heap, at);
}

}  // namespace cunest::python
