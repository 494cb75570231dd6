// The `visit` of `cunest_fields`, and the description of a type that follows from it.
#pragma once

#include <array>
#include <type_traits>
#include <utility>

#include "abi.hpp"
#include "parts.cuh"

// A base of the visitor, by which a global `cunest_fields` is found for a struct of any namespace.
struct cunest_global_namespace {};

namespace cunest {

// `visit(s.p, cunest::whole_block)`: an array as long as the kernel asked for.
inline constexpr struct whole_block_t {
} whole_block;

namespace program {

class Visitor;

// Without const, volatile and __restrict__, with which std::is_pointer is false.
template <class T>
struct Unrestricted {
    using Is = T;
};
template <class T>
struct Unrestricted<T* __restrict__> {
    using Is = T*;
};
template <class T>
using Bare = typename Unrestricted<std::remove_cv_t<T>>::Is;

enum class Fields { kNone, kFunction, kMember, kAmbiguous };

namespace lookup {

// The worst match, so that a call which fails all the same is ambiguous.
struct Anything {
    template <class T>
    Anything(T&);
};
struct NotFound;
NotFound* cunest_fields(Anything, Anything);

template <class T>
constexpr auto fields_of(T* object, Visitor* visit, int)
    -> decltype(void(object->cunest_fields(*visit)), Fields()) {
    return Fields::kMember;
}
template <class T>
constexpr auto fields_of(T* object, Visitor* visit, long)
    -> decltype(void(cunest_fields(*object, *visit)), Fields()) {
    using Result = decltype(cunest_fields(*object, *visit));
    return std::is_same_v<Result, NotFound*> ? Fields::kNone : Fields::kFunction;
}
constexpr Fields fields_of(const void*, Visitor*, ...) { return Fields::kAmbiguous; }

}  // namespace lookup

template <class T>
constexpr Fields fields_of() {
    if constexpr (std::is_class_v<T> || std::is_union_v<T>) {
        constexpr Fields found = lookup::fields_of(static_cast<T*>(nullptr), nullptr, 0);
        static_assert(found != Fields::kAmbiguous,
                      "cunest: the struct has several bases with cunest_fields, or a private one; "
                      "give it its own, which visits each base");
        return found == Fields::kAmbiguous ? Fields::kNone : found;
    } else {
        return Fields::kNone;
    }
}

// The elements of a C array or a std::array.
template <class T>
struct InPlace {
    using Element = void;
};
template <class T, std::size_t kLength>
struct InPlace<T[kLength]> {
    using Element = T;
};
template <class T, std::size_t kLength>
struct InPlace<std::array<T, kLength>> {
    using Element = T;
};

template <class T, bool kOrTags = false>
constexpr bool has_pointers();

template <bool kOrTags, Holder kHolder, class Whole, class... Ts>
constexpr bool parts_have_pointers(Parts<kHolder, Whole, Ts...>) {
    // The tags inside a std:: holder are bytes, as its own is.
    constexpr bool tags = kOrTags && kHolder != Holder::kStandard;
    return (tags && kHolder == Holder::kUnion) || (has_pointers<Ts, tags>() || ...);
}

template <class T, bool kOrTags>
constexpr bool has_pointers() {
    using Plain = Bare<T>;
    using Element = typename InPlace<Plain>::Element;
    if constexpr (!std::is_void_v<Element>) {
        return has_pointers<Element, kOrTags>();
    } else if constexpr (std::is_pointer_v<Plain> || fields_of<Plain>() != Fields::kNone) {
        return true;
    } else {
        return parts_have_pointers<kOrTags>(PartsOf<Plain>());
    }
}

template <class T>
constexpr bool needs_visit() {
    return has_pointers<T, true>();
}

template <class T>
inline constexpr bool kIsPair = false;
template <class First, class Second>
inline constexpr bool kIsPair<std::pair<First, Second>> = true;

// False, after a message, for a type whose bytes do not make a copy of it.
template <class T>
constexpr bool is_copyable() {
    constexpr bool untyped = std::is_void_v<T>, function = std::is_function_v<T>;
    static_assert(!untyped, "cunest: a void* has no size to copy; give the pointer its real type");
    static_assert(!function, "cunest: a function's address means nothing on the other side");
    if constexpr (untyped || function) {
        return false;
    } else {
        constexpr bool has_table = std::is_polymorphic_v<T>;
        static_assert(!has_table,
                      "cunest: a class with virtual functions cannot be copied to a device; build "
                      "it in a kernel, with new");
        // Assignment does not matter, and std::pair has its own.
        constexpr bool is_bytes =
            std::is_trivially_copyable_v<T> ||
            (std::is_trivially_copy_constructible_v<T> && std::is_trivially_destructible_v<T>);
        constexpr Holder holder = PartsOf<std::remove_cv_t<T>>::kHolder;
        constexpr bool pair = kIsPair<std::remove_cv_t<T>>,
                       ours = holder == Holder::kUnion || holder == Holder::kTuple;
        static_assert(is_bytes || !pair,
                      "cunest: a std::pair is copied bytewise, so it cannot hold a container; use "
                      "std::tuple");
        static_assert(has_table || is_bytes || !ours,
                      "cunest: the host's cunest::optional, variant and tuple take only trivially "
                      "copyable members; for containers use std::optional, std::variant or "
                      "std::tuple, with std::array for a C array");
        static_assert(has_table || is_bytes || pair || ours,
                      "cunest: the type is not trivially copyable, as it has a destructor, a copy "
                      "constructor or a container in it; copy a struct of plain pointers and "
                      "lengths, or the container alone");
        return is_bytes;
    }
}

template <class T>
const Type& type_of();

class Visitor : cunest_global_namespace {
public:
    // Where in the program a visit is, for messages.
    struct Where {
        explicit Where(const char* file = __builtin_FILE(), int line = __builtin_LINE())
            : file(file), line(line) {}
        const char* file;
        int line;
    };

    explicit Visitor(Walk& walk) : walk_(walk) {}

    template <class Field>
    void operator()(Field& field, Where where = Where()) {
        using Plain = Bare<Field>;
        if constexpr (std::is_pointer_v<Plain>) {
            constexpr bool text =
                std::is_same_v<Plain, char*> || std::is_same_v<Plain, const char*>;
            follow(field, 1, text ? Link::kText : Link::kCount, where);
        } else if constexpr (fields_of<Plain>() == Fields::kMember) {
            const_cast<Plain&>(field).cunest_fields(*this);
        } else if constexpr (fields_of<Plain>() == Fields::kFunction) {
            cunest_fields(const_cast<Plain&>(field), *this);
        } else if constexpr (needs_visit<Plain>() && PartsOf<Plain>::kHolder != Holder::kNone) {
            visit_parts(const_cast<Plain&>(field), PartsOf<Plain>(), where);
        } else if constexpr (needs_visit<Plain>()) {
            for (auto& element : field) (*this)(element, where);
        }
    }

    template <class Field, class Count>
    void operator()(Field& field, Count count, Where where = Where()) {
        constexpr bool whole = std::is_same_v<Count, whole_block_t>;
        constexpr bool counted = std::is_integral_v<Count> || std::is_enum_v<Count>;
        static_assert(whole || counted,
                      "cunest: visit(pointer, n) takes an integer or cunest::whole_block");
        static_assert(std::is_pointer_v<Bare<Field>>,
                      "cunest: visit(field, n) takes a pointer; for an array or a struct that is "
                      "held by value, write visit(field)");
        if constexpr (std::is_pointer_v<Bare<Field>> && whole) {
            follow(field, 0, Link::kWholeBlock, where);
        } else if constexpr (std::is_pointer_v<Bare<Field>> && counted) {
            follow(field, i64(count), Link::kCount, where);
        }
    }

    template <class Field>
    void operator()(Field& field, i64 rows, i64 columns, Where where = Where()) {
        constexpr bool table = std::is_pointer_v<Bare<Field>> &&
                               std::is_pointer_v<Bare<std::remove_pointer_t<Bare<Field>>>>;
        static_assert(table, "cunest: visit(field, rows, columns) takes a T**");
        if constexpr (table) {
            follow(field, rows, Link::kCount, where);
            for (i64 i = 0; field && i < rows; ++i) follow(field[i], columns, Link::kCount, where);
        }
    }

    // A container's items are judged by their host type, not by the one that stands for it here.
    template <class T>
    void follow_storage(T*& field, u64 count) {
        follow({&field, &type_of<T>(), i64(count), Link::kStorage, false, nullptr, 0});
    }

    void follow_entries(HostMap*& field, const Type& entry) {
        follow({&field, &entry, 0, Link::kEntries, false, nullptr, 0});
    }

private:
    template <class Field>
    void follow(Field& field, i64 count, Link::Extent extent, Where where) {
        using T = std::remove_pointer_t<Bare<Field>>;
        if constexpr (is_copyable<T>()) {
            follow({(void*)&field, &type_of<std::remove_cv_t<T>>(), count, extent,
                    std::is_const_v<T>, where.file, where.line});
        }
    }

    void follow(const Link& link) { ++followed_, walk_.follow(link); }

    template <class Field, Holder kHolder, class Whole, class... Ts>
    void visit_parts(Field& field, Parts<kHolder, Whole, Ts...>, Where where) {
        static_assert(kHolder != Holder::kStandard,
                      "cunest: in a struct, in a std::array or behind a pointer, a std::optional, "
                      "variant or tuple keeps its type, and its pointers cannot be followed; use "
                      "cunest::optional, cunest::variant or cunest::tuple");
        Whole& whole = field;
        if constexpr (kHolder == Holder::kTuple) {
            for_each_index(std::index_sequence_for<Ts...>(), [&](auto index) {
                (*this)(cunest::get<decltype(index)::value>(whole), where);
            });
        } else if constexpr (kHolder == Holder::kUnion) {
            auto& storage = storage_of(whole);
            const u64 before = followed_;
            with_live_member(
                storage, [&](auto, auto& member) { (*this)(member, where); }, where.file,
                where.line);
            if (followed_ != before) walk_.followed_under({&storage.tag_, where.file, where.line});
        }
    }

    Walk& walk_;
    u64 followed_ = 0;
};

template <class T>
void visit_fields(void* object, Walk& walk) {
    Visitor visit(walk);
    visit(*static_cast<T*>(object), Visitor::Where(nullptr, 0));
}

template <class T>
const Type& type_of() {
    static constexpr Type kType{sizeof(T), alignof(T), needs_visit<T>() ? visit_fields<T> : nullptr,
                                std::is_floating_point_v<T>};
    return kType;
}

}  // namespace program
}  // namespace cunest
