// A value or nothing: Python's `T | None`. It owns the value, and zero bytes are nothing.
#pragma once

#include "detail/tagged.cuh"

namespace cunest {

template <class T>
class optional : detail::TaggedOf<monostate, T> {
    using Storage = detail::TaggedOf<monostate, T>;
    friend detail::Fields<optional>;

    template <class U>
    static constexpr bool kIsValue =
        !detail::kSame<detail::Plain<U>, optional> && !detail::kSame<detail::Plain<U>, nullopt_t>;

    template <class U>
    using IfConverts = decltype(detail::any<void (&)(T)>()(detail::any<U>()), 0);

public:
    using value_type = T;

    optional() = default;
    __host__ __device__ constexpr optional(nullopt_t) {}
    __host__ __device__ optional(const T& value) { emplace(value); }

    template <class U = T, typename detail::Only<kIsValue<U>>::If = 0, IfConverts<U> = 0>
    __host__ __device__ optional(U&& value) {
        emplace(static_cast<U&&>(value));
    }

    // T(args...), or T{args...} for a plain struct or an array. The arguments may be the old value.
    template <class... Args>
    __host__ __device__ T& emplace(Args&&... args) {
        return this->template put<1>(detail::Making<T>::of(static_cast<Args&&>(args)...));
    }

    __host__ __device__ void reset() { this->template put<0>(detail::Slot<monostate>()); }

    __host__ __device__ bool has_value() const { return this->tag_ != 0; }
    __host__ __device__ explicit operator bool() const { return has_value(); }

    // Checked in every build.
    __host__ __device__ T& value() { return require(), held(); }
    __host__ __device__ const T& value() const { return require(), held(); }

    __host__ __device__ T& operator*() { return check(), held(); }
    __host__ __device__ const T& operator*() const { return check(), held(); }
    __host__ __device__ T* operator->() { return &**this; }
    __host__ __device__ const T* operator->() const { return &**this; }

    template <class U>
    __host__ __device__ auto value_or(U&& other) const {
        auto made = has_value() ? detail::Making<T>::of(held())
                                : detail::Making<T>::of(static_cast<U&&>(other));
        return cunest::move(made.value);
    }

    __host__ __device__ bool operator==(const optional& other) const {
        if (!has_value() || !other.has_value()) return has_value() == other.has_value();
        return detail::equal(held(), other.held());
    }

    CUNEST_CALLS_EITHER_SIDE
    template <class U>
    __host__ __device__ bool operator==(const U& other) const {
        if constexpr (kIsValue<U>) {
            return has_value() && held() == other;
        } else {
            return !has_value();
        }
    }

    template <class U>
    __host__ __device__ bool operator!=(const U& other) const {
        return !(*this == other);
    }

private:
    __host__ __device__ T& held() { return detail::slot_at<1>(this->members_).value; }
    __host__ __device__ const T& held() const { return detail::slot_at<1>(this->members_).value; }

    __host__ __device__ void require() const {
        if (!has_value()) detail::fail_anywhere(heap::kNoValue, 0, 0);
    }

    __host__ __device__ void check() const {
#ifdef CUNEST_CHECKED
        require();
#endif
    }
};

template <class T>
struct detail::Fields<optional<T>> {
    static constexpr bool kListed = !kAllBytes<T>;

    __device__ static bool copy(optional<T>* place, const optional<T>& from) {
        return optional<T>::Storage::copy(place, from);
    }
};

}  // namespace cunest
