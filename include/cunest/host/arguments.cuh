// A launch's arguments, packed as its kernel takes them.
#pragma once

#include <cstring>
#include <new>
#include <type_traits>
#include <utility>

namespace cunest {

template <class T>
class nest;

namespace program {

template <class T>
inline constexpr bool kIsNest = false;
template <class T>
inline constexpr bool kIsNest<nest<T>> = true;

// A reference goes as an address.
template <class Parameter>
using Passed = std::conditional_t<std::is_reference_v<Parameter>,
                                  std::remove_reference_t<Parameter>*, Parameter>;

// A nest stands for its root. Nothing else can be bound to a reference, which would be the host's.
template <class Parameter, class Argument>
constexpr bool accepts() {
    if constexpr (kIsNest<std::decay_t<Argument>>) {
        return std::is_convertible_v<decltype(std::declval<Argument>().get()), Passed<Parameter>>;
    } else {
        return !std::is_reference_v<Parameter> && std::is_convertible_v<Argument, Parameter>;
    }
}

template <class... Parameters>
class Arguments {
public:
    template <class... Given>
    static constexpr bool fit() {
        if constexpr (sizeof...(Given) == sizeof...(Parameters)) {
            return (accepts<Parameters, Given>() && ...);
        } else {
            return false;
        }
    }

    template <class... Given>
    explicit Arguments(Given&&... given) {
        (add<Passed<Parameters>>(std::forward<Given>(given)), ...);
    }

    char bytes[(1 + ... + (sizeof(Passed<Parameters>) + alignof(Passed<Parameters>)))] = {};
    std::size_t size = 0;

private:
    template <class Parameter, class Argument>
    void add(Argument&& argument) {
        if constexpr (kIsNest<std::decay_t<Argument>>) {
            add<Parameter>(argument.get());
        } else {
            const Parameter value = std::forward<Argument>(argument);
            size = (size + alignof(Parameter) - 1) / alignof(Parameter) * alignof(Parameter);
            std::memcpy(bytes + size, __builtin_addressof(value), sizeof value);
            size += sizeof value;
        }
    }
};

}  // namespace program
}  // namespace cunest
