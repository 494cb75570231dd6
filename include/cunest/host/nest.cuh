// A nest, and the host's copy of one.
#pragma once

#include "arguments.cuh"
#include "maps.cuh"

namespace cunest {

// It owns every host block under the value, so no pointer in there may be freed.
template <class T>
class host_copy {
public:
    T& operator*() const { return *root_; }
    T* operator->() const { return root_; }
    T& operator[](size_t i) const { return root_[i]; }
    T* begin() const { return root_; }
    T* end() const { return root_ + size_; }
    size_t size() const { return size_; }

private:
    template <class, class>
    friend class nest;

    host_copy(std::unique_ptr<program::Copy> blocks, size_t size)
        : blocks_(std::move(blocks)), root_(static_cast<T*>(blocks_->root)), size_(size) {}
    host_copy(std::unique_ptr<program::Copy> blocks, std::shared_ptr<T> value)
        : blocks_(std::move(blocks)), root_(value.get()), size_(1), value_(std::move(value)) {}

    std::unique_ptr<program::Copy> blocks_;
    T* root_;
    size_t size_;
    std::shared_ptr<void> value_;
};

namespace program {

template <class Root>
using ItemOf = std::conditional_t<std::extent_v<Root> == 0, std::remove_extent_t<Root>, Root>;

}  // namespace program

// One value or an array of them on a device, with all that they point to. An array of containers
// is a `nest<T[]>`, since it comes back as another type than one container does.
//
// `Host` is the host's type for one value. It does not follow from the device's, since a
// `cunest::optional<int>` there may be the same on the host, or a `std::optional<int>`.
template <class Root, class Host = program::OnHost<program::ItemOf<Root>>>
class nest {
    using T = program::ItemOf<Root>;
    using Forms = program::Forms<Host>;

public:
    nest() = default;
    // For `to_device` and `zeros`.
    explicit nest(const program::Items& host) : core_(program::Nest::open(host)) {}

    T* get() const { return core_ ? static_cast<T*>(core_->root.address) : nullptr; }
    size_t size() const { return core_ ? core_->root.count : 0; }

    // What the kernel allocates belongs to this nest. Shared bytes and a stream may come ahead of
    // the arguments, and the number of the kernel's parameters tells whether they do.
    template <class... Parameters, class... Given>
    void launch(void (*kernel)(Parameters...), dim3 grid, dim3 block, Given&&... given) const {
        if constexpr (sizeof...(Given) == sizeof...(Parameters) + 2) {
            launch_in(kernel, grid, block, std::forward<Given>(given)...);
        } else {
            launch_in(kernel, grid, block, 0, nullptr, std::forward<Given>(given)...);
        }
    }

    auto to_host() const {
        using program::Use;
        if constexpr (!Forms::is_valid()) {
            return;
        } else if constexpr (!program::kConverted<Host>) {
            return host_copy<T>(download(Use::kKeep), size());
        } else {
            using Whole = std::conditional_t<kMany, std::vector<Host>, Host>;
            constexpr bool keeps = Forms::has_plain_pointers();
            auto copy = download(keeps ? Use::kMoveSome : Use::kMoveAll);
            auto* root = static_cast<typename Forms::Copied*>(copy->root);
            std::shared_ptr<Whole> value;
            if constexpr (kMany) {
                value = std::make_shared<Whole>();
                program::Forms<Whole>::raise({{root, size(), size()}}, *value, *copy);
            } else {
                copy->fill(root, 1, *core().root.type);
                value = std::make_shared<Whole>(Forms::shell(*root));
                Forms::raise(*root, *value, *copy);
            }
            copy->finish();
            if constexpr (keeps) {
                return host_copy<Whole>(std::move(copy), value);
            } else {
                return std::move(*value);
            }
        }
    }

    // Writes into the blocks that the host's value has. If any shape differs, nothing is written.
    void copy_to(Host& value) const { copy_to(&value, 1); }

    void copy_to(Host* items, size_t count) const {
        if constexpr (Forms::is_valid()) {
            program::StandIns stand_ins;
            auto* lowered = program::lower_items<Host>(items, count, stand_ins);
            core().copy_to({lowered, count, &program::type_of<typename Forms::Copied>()});
            program::update_items<Host>(lowered, items, count);
        }
    }

    void copy_to(Host* items) const { copy_to(items, size()); }
    void copy_to(std::vector<Host>& items) const { copy_to(items.data(), items.size()); }

    nest_stats stats() const { return core().stats(); }
    // Sets memory aside, so that kernels need not wait for the nest to grow.
    void reserve(size_t bytes) { core().reserve(bytes); }

private:
    static constexpr bool kMany = !std::is_same_v<T, Root>;

    program::Nest& core() const {
        if (!core_) throw closed_error("this nest is empty: it was moved from, or never filled");
        return *core_;
    }

    std::unique_ptr<program::Copy> download(program::Use use) const {
        return std::unique_ptr<program::Copy>(core().download(use));
    }

    template <class... Parameters, class Shared, class Stream, class... Given>
    void launch_in(void (*kernel)(Parameters...), dim3 grid, dim3 block, Shared shared,
                   Stream stream, Given&&... given) const {
        using Arguments = program::Arguments<Parameters...>;
        constexpr bool counted =
            sizeof...(Given) == sizeof...(Parameters) && std::is_integral_v<Shared> &&
            (std::is_convertible_v<Stream, cudaStream_t> || std::is_same_v<Stream, int>);
        constexpr bool fit = counted && Arguments::template fit<Given...>();
        static_assert(counted,
                      "cunest: launch(kernel, grid, block, [shared_bytes, stream,] arguments...) "
                      "needs one argument for each of the kernel's parameters");
        static_assert(fit || !counted,
                      "cunest: an argument of launch does not convert to the kernel's parameter; "
                      "a reference takes only a nest, and a null pointer is nullptr");
        if constexpr (fit) {
            Arguments arguments(std::forward<Given>(given)...);
            program::Shape shape{{grid.x, grid.y, grid.z},
                                 {block.x, block.y, block.z},
                                 program::u64(shared),
                                 program::u64(stream)};
#ifdef __CUDART_API_PER_THREAD_DEFAULT_STREAM
            if (!shape.stream) shape.stream = program::u64(cudaStreamPerThread);
#endif
            core().launch(reinterpret_cast<const void*>(kernel), shape, arguments.addresses);
        }
    }

    std::unique_ptr<program::Nest> core_;
};

namespace program {

template <class Host>
using ValueNest = nest<OnDevice<Host>, Host>;
template <class Host>
using ArrayNest = nest<std::conditional_t<kConverted<Host>, OnDevice<Host>[], Host>, Host>;

template <class Nest, class Host, bool kAlone = false>
Nest upload(const Host* items, u64 count) {
    static_assert(!kAlone || !std::is_pointer_v<Host>,
                  "cunest: to_device(pointer) has no length; write to_device(*pointer) for one "
                  "object, or to_device(pointer, n)");
    if constexpr (Forms<Host>::is_valid()) {
        if (!items && count) throw argument_error("to_device(pointer, n): the pointer is null");
        StandIns stand_ins;
        return Nest({lower_items<Host>(items, count, stand_ins), count, &type_of<Copied<Host>>()});
    } else {
        return {};
    }
}

template <class Nest, class Host>
Nest zeroed(u64 count) {
    static_assert(!std::is_polymorphic_v<Host>,
                  "cunest: zeros do not make a class with virtual functions; build it in a kernel");
    return Nest({nullptr, count, &type_of<Copied<Host>>()});
}

}  // namespace program

// One deep copy of an array.
template <class Value>
auto to_device(const Value* items, size_t count) {
    if constexpr (std::is_void_v<Value>) {
        return program::is_copyable<Value>();
    } else {
        return program::upload<program::ArrayNest<Value>, Value>(items, count);
    }
}

// One deep copy of a value. An array gives a nest of its elements.
template <class Value>
auto to_device(const Value& value) {
    if constexpr (std::is_array_v<Value>) {
        return to_device(&value[0], std::extent_v<Value>);
    } else {
        return program::upload<program::ValueNest<Value>, Value, true>(__builtin_addressof(value),
                                                                       1);
    }
}

template <class Value>
auto zeros() {
    using Host = program::OnHost<Value>;
    return program::zeroed<program::ValueNest<Host>, Host>(1);
}

template <class Value>
auto zeros(size_t count) {
    using Host = program::OnHost<Value>;
    return program::zeroed<program::ArrayNest<Host>, Host>(count);
}

// Of the heap in which plain launches allocate, on the current device.
inline nest_stats heap_stats() { return program::process_heap_stats(); }

}  // namespace cunest
