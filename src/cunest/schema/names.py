"""How types are spelled: in Python, for messages, and in C++."""

from typing import assert_never

from cunest.schema.model import (
    Bag,
    Enum,
    FixedArray,
    NdArray,
    Opaque,
    Pointer,
    Scalar,
    Span,
    String,
    Struct,
    Type,
    Vector,
)

# The 64-bit integers are `long long`, which is what CUDA's atomics take.
CPP_SCALARS = {
    "bool": "bool",
    "int8": "signed char",
    "int16": "short",
    "int32": "int",
    "int64": "long long",
    "uint8": "unsigned char",
    "uint16": "unsigned short",
    "uint32": "unsigned int",
    "uint64": "unsigned long long",
    "float16": "__half",
    "float32": "float",
    "float64": "double",
}


def type_name(type: Type) -> str:
    """The type as a Python user would write it, such as `list[Trace]`."""
    match type:
        case Scalar():
            return type.dtype.name
        case Enum() | Struct() | Opaque():
            return type.name
        case FixedArray(item, length) if length <= 4:
            return f"tuple[{', '.join([type_name(item)] * length)}]"
        case FixedArray(item, length):
            return f"tuple of {length} {type_name(item)}"
        case Vector(item, as_array):
            return f"{'NDArray' if as_array else 'list'}[{type_name(item)}]"
        case String(binary):
            return "bytes" if binary else "str"
        case Bag(item):
            return f"Bag[{type_name(item)}]"
        case NdArray(item, ndim):
            return f"{ndim}-D NDArray[{type_name(item)}]"
        case Span(item, ndim):
            return f"{ndim}-D span of {type_name(item)}"
        case Pointer(target, "one", nullable):
            return f"{type_name(target)} | None" if nullable else f"Ref[{type_name(target)}]"
        case Pointer(_, "c-string"):
            return "C string"
        case Pointer(target):
            return f"array of {type_name(target)}"
    assert_never(type)


def cpp_name(type: Type, variable: str = "", scope: str = "") -> str:
    """The C++ spelling of `type`, or a declaration of `variable`. `scope` precedes users' names."""
    while isinstance(type, Pointer | FixedArray):
        if isinstance(type, Pointer):
            variable, type = f"*{variable}", type.target
        else:
            inner = f"({variable})" if variable.startswith("*") else variable
            variable, type = f"{inner}[{type.length}]", type.item
    match type:
        case Scalar():
            base = CPP_SCALARS[type.dtype.name]
        case Enum() | Struct() | Opaque():
            base = scope + type.name
        case Vector(item):
            base = f"cunest::vector<{cpp_name(item, scope=scope)}>"
        case String():
            base = "cunest::string"
        case Bag(item):
            base = f"cunest::bag<{cpp_name(item, scope=scope)}>"
        case NdArray(item, ndim):
            base = f"cunest::ndarray<{cpp_name(item)}, {ndim}>"
        case Span(item, ndim):
            base = f"cunest::span<{cpp_name(item, scope=scope)}, {ndim}>"
    rest = variable.lstrip("*")
    stars = variable.removesuffix(rest)
    return f"{base}{stars}{' ' if rest[:1].isidentifier() else ''}{rest}"
