// One of several types: Python's `A | B`. It owns its member, and zero bytes are the first one.
//
// A member `A*`, for a struct A, stands for that A in every call. It is how a union can contain
// itself. Such a member is a pointer like any other: copies share its target, and none frees it.
#pragma once

#include "detail/tagged.cuh"

namespace cunest {

template <class... Ts>
class variant;

namespace detail {

template <class T>
struct Target {
    using Is = T;
    static constexpr bool kBehindPointer = false;
};
template <class T>
struct Target<T*> {
    using Is = typename Nth<__is_class(T), T*, T>::Is;
    static constexpr bool kBehindPointer = __is_class(T);
};

template <class T>
__host__ __device__ auto& followed(T& member) {
    if constexpr (Target<Plain<T>>::kBehindPointer) {
        if (member == nullptr) fail_anywhere(heap::kNoValue, 0, 0);
        return *member;
    } else {
        return member;
    }
}

// As `new` does, but in the nest of the variant at `where`. On the host it is `new`.
template <class T>
__host__ __device__ T* new_beside([[maybe_unused]] const void* where, Slot<T>&& made) {
#if defined(CUNEST_PROGRAM) && defined(CUNEST_CPU)
    if (!cunest_check_on_device()) return new T(cunest::move(made.value));
#endif
#if defined(__CUDA_ARCH__) || defined(CUNEST_CPU)
    void* block = allocate_block(heap::nest_for(unless_local(where)), sizeof(T), alignof(T));
    if (block == nullptr) heap::fault(heap::kFailedNew, sizeof(T));
    return ::new (Place{block}) T(cunest::move(made.value));
#else
    return new T(cunest::move(made.value));
#endif
}

}  // namespace detail

template <class... Ts>
class variant : detail::TaggedOf<Ts...> {
    using u32 = detail::u32;
    using Storage = detail::TaggedOf<Ts...>;
    friend detail::Fields<variant>;

    static constexpr u32 kCount = sizeof...(Ts);
    static_assert(kCount >= 1 && kCount <= 256, "cunest: a variant has 1 to 256 members");

    template <u32 kIndex>
    using Member = typename detail::Nth<kIndex, Ts...>::Is;

    // The member that `T` names, or kCount.
    template <class T>
    static constexpr u32 kNamed = detail::kFirst<(
        detail::kSame<T, Ts> || detail::kSame<T, typename detail::Target<Ts>::Is>)...>;

    template <class T>
    __host__ __device__ static constexpr u32 index_of() {
        static_assert(kNamed<T> < kCount, "cunest: the variant has no member of this type");
        return kNamed<T> < kCount ? kNamed<T> : 0;
    }

    // The member that a value becomes: that of its own type, or the first that takes it whole.
    template <class U>
    __host__ __device__ static constexpr u32 index_for() {
        using T = detail::Plain<U>;
        if constexpr (detail::kSame<T, variant> || detail::kSame<T, nullopt_t>) {
            return kCount;
        } else if constexpr (kNamed<T> < kCount) {
            return kNamed<T>;
        } else {
            return detail::kFirst<detail::kBecomes<Ts, U>...>;
        }
    }

public:
    __host__ __device__ constexpr variant() {
        if constexpr (!__is_trivially_constructible(detail::Slot<Member<0>>)) {
            ::new (detail::Place{&this->members_}) auto(detail::Making<Member<0>>::of());
        }
    }

    __host__ __device__ variant(nullopt_t) : variant() { emplace<monostate>(); }

    template <class U, u32 kIndex = index_for<U>(),
              typename detail::Only<(kIndex < kCount)>::If = 0>
    __host__ __device__ variant(U&& value) : variant() {
        if constexpr (kNamed<detail::Plain<U>> < kCount) {
            emplace<detail::Plain<U>>(static_cast<U&&>(value));
        } else {
            emplace<kIndex>(static_cast<U&&>(value));
        }
    }

    // A struct that is held by pointer goes in the nest of this variant, and not of a temporary.
    template <class U, class T = detail::Plain<U>,
              typename detail::Only<(kNamed<T> < kCount)>::If = 0>
    __host__ __device__ variant& operator=(U&& value) {
        return emplace<T>(static_cast<U&&>(value)), *this;
    }

    __host__ __device__ size_t index() const { return this->tag_; }

    template <class T>
    __host__ __device__ bool holds() const {
        return this->tag_ == index_of<T>();
    }

    // T(args...), or T{args...} for a plain struct or an array. The arguments may be the old
    // member.
    template <class T, class... Args>
    __host__ __device__ T& emplace(Args&&... args) {
        constexpr u32 kIndex = index_of<T>();
        if constexpr (detail::kSame<T, Member<kIndex>>) {
            return emplace<kIndex>(static_cast<Args&&>(args)...);
        } else {
            return *emplace<kIndex>(
                detail::new_beside(this, detail::Making<T>::of(static_cast<Args&&>(args)...)));
        }
    }

    // By number, for a type that is a member twice. These do not follow a pointer.
    template <u32 kIndex, class... Args>
    __host__ __device__ Member<kIndex>& emplace(Args&&... args) {
        using Making = detail::Making<Member<kIndex>>;
        return this->template put<kIndex>(Making::of(static_cast<Args&&>(args)...));
    }

    template <u32 kIndex>
    __host__ __device__ Member<kIndex>* get_if() {
        return this->tag_ == kIndex ? &detail::slot_at<kIndex>(this->members_).value : nullptr;
    }
    template <u32 kIndex>
    __host__ __device__ const Member<kIndex>* get_if() const {
        return const_cast<variant*>(this)->template get_if<kIndex>();
    }

    // Null if another member is live.
    template <class T>
    __host__ __device__ T* get_if() {
        auto* member = get_if<index_of<T>()>();
        if constexpr (detail::kSame<T, Member<index_of<T>()>>) {
            return member;
        } else {
            return member != nullptr ? *member : nullptr;
        }
    }
    template <class T>
    __host__ __device__ const T* get_if() const {
        return const_cast<variant*>(this)->template get_if<T>();
    }

    // Checked in every build.
    template <class T>
    __host__ __device__ T& get() {
        if (!holds<T>()) detail::fail_anywhere(heap::kWrongMember, index_of<T>(), this->tag_);
        if (get_if<T>() == nullptr) detail::fail_anywhere(heap::kNoValue, 0, 0);
        return *get_if<T>();
    }
    template <class T>
    __host__ __device__ const T& get() const {
        return const_cast<variant*>(this)->template get<T>();
    }

    __host__ __device__ bool operator==(const variant& other) const {
        return this->tag_ == other.tag_ && detail::with_index<kCount>(this->tag_, [&](auto index) {
                   constexpr u32 kIndex = decltype(index)::value;
                   return detail::equal(detail::slot_at<kIndex>(this->members_).value,
                                        detail::slot_at<kIndex>(other.members_).value);
               });
    }

    __host__ __device__ bool operator!=(const variant& other) const { return !(*this == other); }
};

template <class... Ts>
struct detail::Fields<variant<Ts...>> {
    static constexpr bool kListed = !kAllBytes<Ts...>;

    __device__ static bool copy(variant<Ts...>* place, const variant<Ts...>& from) {
        return variant<Ts...>::Storage::copy(place, from);
    }
};

namespace detail {

CUNEST_CALLS_EITHER_SIDE
template <class Visitor, class Member>
__host__ __device__ decltype(auto) call(Visitor& visitor, Member& member) {
    return visitor(followed(member));
}

template <u32 kCount, class Visitor, class Variant>
__host__ __device__ decltype(auto) visit(Visitor& visitor, Variant& value) {
    return with_index<kCount>(u32(value.index()), [&](auto index) -> decltype(auto) {
        return detail::call(visitor, *value.template get_if<decltype(index)::value>());
    });
}

}  // namespace detail

// `visitor(member)`. It must return one type for all members.
template <class Visitor, class... Ts>
__host__ __device__ decltype(auto) visit(Visitor&& visitor, variant<Ts...>& value) {
    return detail::visit<sizeof...(Ts)>(visitor, value);
}

template <class Visitor, class... Ts>
__host__ __device__ decltype(auto) visit(Visitor&& visitor, const variant<Ts...>& value) {
    return detail::visit<sizeof...(Ts)>(visitor, value);
}

// One visitor from several lambdas: `visit(cunest::overloaded{[](A& a) {}, [](B& b) {}}, value)`.
template <class... Lambdas>
struct overloaded : Lambdas... {
    using Lambdas::operator()...;
};
template <class... Lambdas>
overloaded(Lambdas...) -> overloaded<Lambdas...>;

}  // namespace cunest
