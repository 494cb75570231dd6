// Makes a compiler describe a type in its debug information, with the facts that DWARF leaves out.
//
// cunest puts this file before a source, and after it one explicit instantiation of `probe` a type.
// Access checks do not apply there, so a type can be named through a private member. None of it is
// ever run.
#pragma once

namespace cunest::reflect {

// A type without its pointers, references, dimensions and qualifiers.
template <class Type>
struct Bare {
    using type = Type;
};
template <class Type>
struct Bare<Type*> : Bare<Type> {};
template <class Type>
struct Bare<Type* __restrict__> : Bare<Type> {};
template <class Type>
struct Bare<Type&> : Bare<Type> {};
template <class Type>
struct Bare<const Type> : Bare<Type> {};
template <class Type>
struct Bare<volatile Type> : Bare<Type> {};
template <class Type>
struct Bare<const volatile Type> : Bare<Type> {};
template <class Type, size_t Length>
struct Bare<Type[Length]> : Bare<Type> {};
template <class Type, size_t Length>
struct Bare<const Type[Length]> : Bare<Type> {};

template <class Type>
using bare = typename Bare<Type>::type;

template <class Container>
struct Item;
template <template <class> class Container, class Type>
struct Item<Container<Type>> : Bare<Type> {};
template <template <class, int> class Container, class Type, int Length>
struct Item<Container<Type, Length>> : Bare<Type> {};

template <class Function, int Index>
struct Parameter;
template <class First, class... Rest>
struct Parameter<void(First, Rest...), 0> : Bare<First> {};
template <class First, class... Rest, int Index>
struct Parameter<void(First, Rest...), Index> : Parameter<void(Rest...), Index - 1> {};

template <class...>
struct List;

// The list is turned, so that member 1 of an optional is its only argument.
template <class Union, int Index, bool = Index == 0>
struct Member;
template <template <class...> class Union, class First, class... Rest, int Index>
struct Member<Union<First, Rest...>, Index, true> : Bare<First> {};
template <template <class...> class Union, class First, class... Rest, int Index>
struct Member<Union<First, Rest...>, Index, false> : Member<List<Rest..., First>, Index - 1> {};

template <class Type, bool = __is_enum(Type)>
struct Sign {
    static constexpr bool negative = false;
};
template <class Type>
struct Sign<Type, true> {
    using Base = __underlying_type(Type);
    static constexpr bool negative = Base(-1) < Base(1);
};

// Numbers travel as array lengths, which every compiler's DWARF has.
template <class Type, class = void>
struct Facts {
    Type* subject;
};
template <class Type>
struct Facts<Type, decltype(void(sizeof(Type)))> {
    Type* subject;
    char alignment[alignof(Type)];
    char trivial[__is_trivially_copyable(Type) ? 2 : 1];
    char sign[Sign<Type>::negative ? 2 : 1];
};

template <int Number, class Type>
__device__ void probe(void* memory) {
    auto* facts = static_cast<Facts<Type>*>(memory);
    // Pointer arithmetic needs the definition, which a device compiler would otherwise drop.
    if constexpr (sizeof(*facts) > sizeof(Type*)) ++facts->subject;
}

}  // namespace cunest::reflect
