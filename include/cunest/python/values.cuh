// What kind of Python value each C++ type is, and how one becomes another.
#pragma once

#include "errors.cuh"

namespace cunest::python {

struct None {};
// The item of a container that stays empty.
struct Unknown {};

// A tuple of like items, where a C array could not be passed or assigned.
template <class T, size_t kLength>
struct Array {
    T items[kLength];
};

}  // namespace cunest::python

template <class T, cunest::size_t kLength>
struct cunest::detail::Fields<cunest::python::Array<T, kLength>>
    : FieldList<&python::Array<T, kLength>::items> {};
template <>
struct cunest::detail::KeyFields<cunest::python::Unknown> : KeyList<> {};

namespace cunest::python {

using detail::kSame;
using detail::Plain;

enum Kind { kNumber, kOther, kNone, kText, kList, kTuple, kDict, kUnion, kPointer };

template <class T>
struct About {
    static constexpr Kind kKind = __is_class(T) || __is_enum(T) ? kOther : kNumber;
};

template <Kind kIs, class... Ts>
struct Is {
    static constexpr Kind kKind = kIs;
    static constexpr size_t kCount = sizeof...(Ts);
    template <size_t kIndex>
    using Part = typename detail::Nth<kIndex, Ts..., void>::Is;
};

// clang-format off
template <> struct About<None> : Is<kNone> {};
template <> struct About<monostate> : Is<kNone> {};
template <> struct About<string> : Is<kText> {};
template <> struct About<string_view> : Is<kText> {};
template <class T> struct About<T*> : Is<kPointer, T> {};
template <class T> struct About<vector<T>> : Is<kList, T> {};
template <class T> struct About<bag<T>> : Is<kList, T> {};
template <class T> struct About<rows<T>> : Is<kList, detail::Row<T>> {};
template <class T> struct About<detail::Row<T>> : Is<kList, T> {};
template <class T, int kAxes> struct About<span<T, kAxes>> : Is<kList, T> {};
template <class K, class V> struct About<map<K, V>> : Is<kDict, K, V> {};
template <class K> struct About<set<K>> : Is<kDict, K> {};
template <class T> struct About<optional<T>> : Is<kUnion, monostate, T> {};
template <class... Ts> struct About<variant<Ts...>> : Is<kUnion, Ts...> {};
template <class... Ts> struct About<tuple<Ts...>> : Is<kTuple, Ts...> {};
// clang-format on

template <class T, size_t kLength>
struct About<Array<T, kLength>> {
    static constexpr Kind kKind = kTuple;
    static constexpr size_t kCount = kLength;
    template <size_t>
    using Part = T;
};

template <class T>
struct Valued {
    using Is = T;
};
template <class T, size_t kLength>
struct Valued<T[kLength]> {
    using Is = Array<T, kLength>;
};
template <class T>
using Value = typename Valued<T>::Is;

template <class T>
constexpr Kind kKindOf = About<Value<Plain<T>>>::kKind;
template <class T, size_t kIndex = 0>
using PartOf = typename About<Value<Plain<T>>>::template Part<kIndex>;
template <class T>
constexpr size_t kCountOf = About<Value<Plain<T>>>::kCount;
template <class T>
constexpr bool kIsFloat = kSame<T, float> || kSame<T, double>;

// What lies at a place, as a value.
template <class T>
__device__ T& value_at(T& place) {
    return place;
}
template <class T, size_t kLength>
__device__ Array<T, kLength>& value_at(T (&place)[kLength]) {
    return reinterpret_cast<Array<T, kLength>&>(place);
}
template <class T, size_t kLength>
__device__ Array<T, kLength>& value_at(const T (&place)[kLength]) {
    return value_at(const_cast<T(&)[kLength]>(place));
}

// The reverse, for a container's own calls.
template <class T>
__device__ T& stored(T& value) {
    return value;
}
template <class T, size_t kLength>
__device__ auto& stored(Array<T, kLength>& value) {
    return value.items;
}

// Nothing here is const in Python. A temporary lasts to the end of its statement.
template <class T>
__device__ T& writable(const T& value) {
    return const_cast<T&>(value);
}

// The parts of a temporary are moved, and those of anything else copied.
template <class Whole, class T>
__device__ decltype(auto) part_of(T& part) {
    if constexpr (kSame<Whole, Plain<Whole>>) {
        return cunest::move(part);
    } else {
        return (part);
    }
}

template <size_t kIndex, class T, size_t kLength>
__device__ auto& item(const Array<T, kLength>& items) {
    return value_at(writable(items).items[kIndex]);
}
template <size_t kIndex, class... Ts>
__device__ auto& item(const tuple<Ts...>& items) {
    return value_at(detail::item_at<kIndex>(writable(items)));
}

// Calls `action` with each index below kCount, until it returns false.
template <size_t kCount, size_t kFrom = 0, class Action>
__device__ bool each_index(Action action) {
    if constexpr (kFrom == kCount) {
        return true;
    } else {
        return action(detail::Index<kFrom>()) && each_index<kCount, kFrom + 1>(action);
    }
}

// ---- Unions. A name that refers to an optional list or struct is a pointer to that. -------------

template <class T>
__device__ u32 tag_of(const optional<T>& value) {
    return value.has_value();
}
template <class... Ts>
__device__ u32 tag_of(const variant<Ts...>& value) {
    return u32(value.index());
}
template <class T>
__device__ u32 tag_of(T* value) {
    return value != nullptr;
}

template <u32 kTag, class T>
__device__ auto& held(const optional<T>& value) {
    return value_at(*writable(value));
}
template <u32 kTag, class... Ts>
__device__ auto& held(const variant<Ts...>& value) {
    return value_at(*writable(value).template get_if<kTag>());
}
template <u32 kTag, class T>
__device__ T& held(T* value) {
    return *value;
}

template <u32 kTag, class Union>
__device__ auto& member(const Union& value, Here here, const char* kind, const char* text) {
    if (tag_of(value) != kTag) raise(here, kind, text);
    return held<kTag>(value);
}

template <class T>
__device__ Value<T>* refer(const optional<T>& value) {
    return value.has_value() ? &held<1>(value) : nullptr;
}
template <class T>
__device__ T* refer(T* value) {
    return value;
}

template <class Union, class Action>
__device__ auto with_member(const Union& value, Action action) {
    return detail::with_index<kCountOf<Union>>(tag_of(value), [&](auto index) {
        constexpr u32 kTag = decltype(index)::value;
        if constexpr (kSame<PartOf<Union, kTag>, monostate>) {
            return action(writable(None()));
        } else {
            return action(held<kTag>(value));
        }
    });
}

template <class T>
__device__ bool is_none(const T& value) {
    if constexpr (kKindOf<T> == kUnion) {
        return with_member(value, [](auto& inner) { return is_none(inner); });
    } else if constexpr (kKindOf<T> == kPointer) {
        return value == nullptr;
    } else {
        return kKindOf<T> == kNone;
    }
}

// ---- Conversions. translate/kinds.py has made sure that each has a meaning. ---------------------

template <class T, class Source>
__device__ Value<T> to(Source&& source);

// A value that owns containers takes much more code to move than any other.
template <class T, class Source>
PY_CALL_IF_LONG void put_owner(T& place, Source&& source) {
    value_at(place) = to<T>(static_cast<Source&&>(source));
}

template <class T, class Source>
__device__ void put(T& place, Source&& source) {
    if constexpr (__has_trivial_destructor(T)) {
        value_at(place) = to<T>(static_cast<Source&&>(source));
    } else {
        put_owner(place, static_cast<Source&&>(source));
    }
}

// `push_back` draws a first block inline, in some 500 instructions, and `insert` makes a call.
template <class T>
__device__ void push(vector<T>& items, T& value) {
    if constexpr (PY_IS_LONG) {
        need_memory(items.insert(items.end(), cunest::move(value)) != nullptr);
    } else {
        need_memory(items.push_back(cunest::move(value)));
    }
}

template <class T>
PY_CALL_IF_LONG void push_owner(vector<T>& items, T& value) {
    push(items, value);
}

template <class T, class Source>
__device__ void append(vector<T>& items, Source&& source) {
    Value<T> value = to<T>(static_cast<Source&&>(source));
    __has_trivial_destructor(T) ? push(items, stored(value)) : push_owner(items, stored(value));
}

template <class T, class Source>
__device__ void append(bag<T>& items, Source&& source) {
    Value<T> value = to<T>(static_cast<Source&&>(source));
    need_memory(items.push(cunest::move(stored(value))));
}

// A row's chunks are a bag's segments, and one thread's pushes keep their order.
template <class T, class Source>
__device__ void append(detail::Row<T>& row, Source&& source) {
    Value<T> value = to<T>(static_cast<Source&&>(source));
    auto*& newest = reinterpret_cast<detail::BagSegment*&>(row);
    const u64 header = detail::chunk_header_bytes(alignof(T));
    if (newest == nullptr || newest->count == newest->capacity) {
        const u64 before = row.size(), room = before + (96 + sizeof(T) - 1) / sizeof(T);
        void* block = detail::opaque(&detail::allocate_block)(
            heap::nest_for(&row), header + room * sizeof(T), alignof(T));
        need_memory(block != nullptr);
        newest = ::new (detail::Place{block}) detail::BagSegment{newest, before, room, 0};
    }
    T* items = reinterpret_cast<T*>(reinterpret_cast<char*>(newest) + header);
    detail::Element<T>::move(items + newest->count++, stored(value));
}

// How well a member takes a value: as it is, as one of its kind, converted, or not at all.
template <class Member, class Source>
__device__ constexpr int fit() {
    if constexpr (kSame<Value<Member>, Source>) {
        return 3;
    } else if constexpr (kKindOf<Member> == kNumber && kKindOf<Source> == kNumber) {
        if (kSame<Member, bool> || (kIsFloat<Source> && !kIsFloat<Member>)) return 0;
        return kIsFloat<Member> == kIsFloat<Source> ? 2 : 1;
    } else {
        constexpr Kind kKind = kKindOf<Member>;
        return kKind == kKindOf<Source> && kKind != kOther && kKind != kPointer ? 2 : 0;
    }
}

template <class Union, class Source, size_t kBest = 0, size_t kNext = 1>
__device__ constexpr u32 tag_for() {
    if constexpr (kNext == kCountOf<Union>) {
        return kBest;
    } else {
        constexpr bool kBetter =
            fit<PartOf<Union, kNext>, Source>() > fit<PartOf<Union, kBest>, Source>();
        return tag_for<Union, Source, kBetter ? kNext : kBest, kNext + 1>();
    }
}

template <class T, class Source>
__device__ void set_member(optional<T>& place, Source&& source) {
    if constexpr (kKindOf<Source> == kPointer && kKindOf<T> != kPointer) {
        if (source != nullptr) set_member(place, *source);
    } else {
        Value<T> value = to<T>(static_cast<Source&&>(source));
        place.emplace();
        held<1>(place) = cunest::move(value);
    }
}

template <class... Ts, class Source>
__device__ void set_member(variant<Ts...>& place, Source&& source) {
    constexpr u32 kTag = tag_for<variant<Ts...>, Plain<Source>>();
    if constexpr (kKindOf<Source> == kPointer) {
        if (source == nullptr) return;
    }
    place.template emplace<kTag>();
    put(held<kTag>(place), static_cast<Source&&>(source));
}

template <class K, class V, class Key, class Source>
PY_CALL_IF_LONG void set_item(map<K, V>& entries, const Key& key, Source&& source);
template <class K, class Key>
PY_CALL_IF_LONG void add(set<K>& keys, const Key& key);

template <class T>
PY_CALL_IF_LONG T copy_of(const T& source) {
    detail::Staged<T> copy(source);
    need_memory(copy.whole);
    return cunest::move(copy.value);
}

template <class T, class Source>
__device__ Value<T> to(Source&& source) {
    using To = Value<T>;
    using From = Plain<Source>;
    constexpr Kind kTo = kKindOf<To>, kFrom = kKindOf<From>;
    if constexpr (!kSame<From, Value<From>>) {
        return to<T>(part_of<Source>(value_at(source)));
    } else if constexpr (kSame<To, From> && (kSame<Source, From> || __is_trivially_copyable(To))) {
        return static_cast<Source&&>(source);
    } else if constexpr (kSame<To, From>) {
        return copy_of<To>(source);
    } else if constexpr (kFrom == kNone || kSame<From, Unknown>) {
        return To{};
    } else if constexpr (kFrom == kUnion) {
        return with_member(source, [](auto& inner) { return to<T>(part_of<Source>(inner)); });
    } else if constexpr (kSame<To, string_view>) {
        return source;
    } else if constexpr (kTo == kNumber || kTo == kOther) {
        return To(source);
    } else {
        To made{};
        if constexpr (kTo == kText) {
            need_memory(made.assign(source));
        } else if constexpr (kTo == kUnion) {
            set_member(made, static_cast<Source&&>(source));
        } else if constexpr (kFrom == kTuple) {
            each_index<kCountOf<From>>([&](auto index) {
                constexpr u32 kIndex = decltype(index)::value;
                if constexpr (kTo == kTuple) {
                    put(item<kIndex>(made), part_of<Source>(item<kIndex>(source)));
                } else {
                    append(made, part_of<Source>(item<kIndex>(source)));
                }
                return true;
            });
        } else if constexpr (kSame<PartOf<From>, Unknown>) {
            // It is empty.
        } else if constexpr (kTo == kList) {
            for (auto& part : writable(source)) append(made, part_of<Source>(part));
        } else if constexpr (kCountOf<To> == 1) {
            for (auto& key : source) add(made, value_at(key));
        } else {
            for (auto& entry : writable(source)) {
                set_item(made, value_at(entry.key), part_of<Source>(entry.value));
            }
        }
        return made;
    }
}

// ---- Displays -----------------------------------------------------------------------------------

template <class List, class... Items>
PY_CALL_IF_LONG List list_of(Items&&... items) {
    List made;
    (append(made, static_cast<Items&&>(items)), ...);
    return made;
}

template <size_t kIndex = 0, class Tuple, class First, class... Rest>
__device__ void fill_tuple(Tuple& made, First&& first, Rest&&... rest) {
    put(item<kIndex>(made), static_cast<First&&>(first));
    if constexpr (sizeof...(Rest) != 0) fill_tuple<kIndex + 1>(made, static_cast<Rest&&>(rest)...);
}

template <class Tuple, class... Items>
__device__ Tuple tuple_of(Items&&... items) {
    Tuple made{};
    fill_tuple(made, static_cast<Items&&>(items)...);
    return made;
}

// Each class that a kernel makes or compares has its fields listed in one of these.
template <auto... kMembers>
struct Members {
    static constexpr bool kListed = true, kByIdentity = false;

    template <class T, class... Items>
    __device__ static void fill([[maybe_unused]] T& made, Items&&... items) {
        (put(made.*kMembers, static_cast<Items&&>(items)), ...);
    }

    template <class T, class Action>
    __device__ static bool pairs([[maybe_unused]] const T& a, [[maybe_unused]] const T& b,
                                 [[maybe_unused]] Action action) {
        return (action(value_at(a.*kMembers), value_at(b.*kMembers)) && ...);
    }
};

template <class T>
struct Class {
    static constexpr bool kListed = false;
};

template <class T, class... Items>
__device__ T object_of(Items&&... items) {
    T made{};
    Class<T>::fill(made, static_cast<Items&&>(items)...);
    return made;
}

// An object that pointers lead to. It is in the launch's owner, and nothing here frees it.
template <class T, class Source>
__device__ T* allocated(Source&& source) {
    T value = to<T>(static_cast<Source&&>(source));
    void* block =
        detail::opaque(&detail::allocate_block)(heap::launch_owner(), sizeof(T), alignof(T));
    need_memory(block != nullptr);
    return ::new (detail::Place{block}) T(cunest::move(value));
}

template <class T>
__device__ void exchange(T& a, T& b) {
    if (&a == &b) return;
    T kept = cunest::move(a);
    a = cunest::move(b);
    b = cunest::move(kept);
}

// An array that the kernel only reads is a parameter of const items, so a read-only one will do.
template <class T, int kAxes>
__device__ span<T, kAxes> array_of(const span<const T, kAxes>& array) {
    return reinterpret_cast<const span<T, kAxes>&>(array);
}

}  // namespace cunest::python
