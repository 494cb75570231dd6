// A launch's arguments, as the types that its kernel takes.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

namespace cunest {

template <class Root, class Host>
class nest;

namespace program {

template <class T>
inline constexpr bool kIsNest = false;
template <class Root, class Host>
inline constexpr bool kIsNest<nest<Root, Host>> = true;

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

    Arguments(const Arguments&) = delete;

    // CUDA lays them out itself, since an alignment above 16 depends on the GPU.
    void* addresses[sizeof...(Parameters) + 1] = {};

private:
    template <class Parameter, class Argument>
    void add(Argument&& argument) {
        if constexpr (kIsNest<std::decay_t<Argument>>) {
            add<Parameter>(argument.get());
        } else {
            const Parameter value = std::forward<Argument>(argument);
            const auto address = reinterpret_cast<std::uintptr_t>(bytes_ + used_);
            used_ += -address % alignof(Parameter);
            addresses[count_++] =
                std::memcpy(bytes_ + used_, __builtin_addressof(value), sizeof value);
            used_ += sizeof value;
        }
    }

    char bytes_[(1 + ... + (sizeof(Passed<Parameters>) + alignof(Passed<Parameters>)))];
    std::size_t used_ = 0, count_ = 0;
};

}  // namespace program
}  // namespace cunest
