// The `visit` of `cunest_fields`, and the description of a type that follows from it.
#pragma once

#include <array>
#include <type_traits>
#include <utility>

#include "abi.hpp"

namespace cunest {

// `visit(s.p, cunest::whole_block)`: an array as long as the kernel asked for.
inline constexpr struct whole_block_t {
} whole_block;

namespace program {

class Visitor;

template <class T, class = void>
inline constexpr bool kHasFields = false;
template <class T>
inline constexpr bool kHasFields<
    T, std::void_t<decltype(cunest_fields(std::declval<T&>(), std::declval<Visitor&>()))>> = true;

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

template <class T>
constexpr bool has_pointers() {
    using Plain = std::remove_cv_t<T>;
    using Element = typename InPlace<Plain>::Element;
    if constexpr (!std::is_void_v<Element>) {
        return has_pointers<Element>();
    } else {
        return std::is_pointer_v<Plain> || kHasFields<Plain>;
    }
}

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
        static_assert(has_table || std::is_trivially_copyable_v<T>,
                      "cunest: the type is not trivially copyable; upload a struct with a pointer "
                      "and a length in place of each member such as a std::vector");
        return std::is_trivially_copyable_v<T>;
    }
}

template <class T>
const Type& type_of();

class Visitor {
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
        using Plain = std::remove_cv_t<Field>;
        if constexpr (std::is_pointer_v<Plain>) {
            constexpr bool text =
                std::is_same_v<Plain, char*> || std::is_same_v<Plain, const char*>;
            follow(field, 1, text ? Link::kText : Link::kCount, where);
        } else if constexpr (kHasFields<Plain>) {
            cunest_fields(const_cast<Plain&>(field), *this);
        } else if constexpr (has_pointers<Plain>()) {
            for (auto& element : field) (*this)(element, where);
        }
    }

    template <class Field, class Count>
    void operator()(Field& field, Count count, Where where = Where()) {
        constexpr bool whole = std::is_same_v<Count, whole_block_t>;
        constexpr bool counted = std::is_integral_v<Count> || std::is_enum_v<Count>;
        static_assert(whole || counted,
                      "cunest: visit(pointer, n) takes an integer or cunest::whole_block");
        static_assert(std::is_pointer_v<Field>,
                      "cunest: visit(field, n) takes a pointer; for an array or a struct that is "
                      "held by value, write visit(field)");
        if constexpr (std::is_pointer_v<Field> && whole) {
            follow(field, 0, Link::kWholeBlock, where);
        } else if constexpr (std::is_pointer_v<Field> && counted) {
            follow(field, i64(count), Link::kCount, where);
        }
    }

    template <class Field>
    void operator()(Field& field, i64 rows, i64 columns, Where where = Where()) {
        constexpr bool table =
            std::is_pointer_v<Field> && std::is_pointer_v<std::remove_pointer_t<Field>>;
        static_assert(table, "cunest: visit(field, rows, columns) takes a T**");
        if constexpr (table) {
            follow(field, rows, Link::kCount, where);
            for (i64 i = 0; field && i < rows; ++i) follow(field[i], columns, Link::kCount, where);
        }
    }

    template <class T>
    void follow(T* const& field, i64 count, Link::Extent extent, Where where) {
        if constexpr (is_copyable<T>()) {
            walk_.follow({const_cast<T**>(&field), &type_of<std::remove_cv_t<T>>(), count, extent,
                          std::is_const_v<T>, where.file, where.line});
        }
    }

private:
    Walk& walk_;
};

template <class T>
void visit_fields(void* object, Walk& walk) {
    Visitor visit(walk);
    visit(*static_cast<T*>(object), Visitor::Where(nullptr, 0));
}

template <class T>
const Type& type_of() {
    static constexpr Type kType{sizeof(T), alignof(T),
                                has_pointers<T>() ? visit_fields<T> : nullptr,
                                std::is_floating_point_v<T>};
    return kType;
}

}  // namespace program
}  // namespace cunest
