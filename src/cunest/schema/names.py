"""How types are spelled: in Python, for messages, and in C++."""

from typing import assert_never

from cunest.schema import model
from cunest.schema.model import Type
from cunest.schema.walk import pointee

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
    "complex64": "cunest::complex<float>",
    "complex128": "cunest::complex<double>",
}


def stored_name(type: model.Scalar) -> str:
    """Its key in `CPP_SCALARS`. A time is a count of its units."""
    return "int64" if type.dtype.kind in "mM" else type.dtype.name


def type_name(type: Type) -> str:
    """The type as a Python user would write it, such as `list[Trace]`."""
    match type:
        case model.Scalar():
            return type.dtype.name
        case model.Enum(labels=((_, first), *_)) if not isinstance(first, type.cls):
            return f"Literal[{', '.join(repr(label) for _, label in type.labels)}]"
        case model.Enum() | model.Struct() | model.Opaque():
            return type.name
        case model.FixedArray(item, length) if length <= 4:
            return f"tuple[{', '.join([type_name(item)] * length)}]"
        case model.FixedArray(item, length):
            return f"tuple of {length} {type_name(item)}"
        case model.Tuple(items):
            return f"tuple[{', '.join(map(type_name, items))}]"
        case model.Union(members, nullable):
            return " | ".join(
                [*(type_name(pointee(each)) for each in members), *["None"] * nullable]
            )
        case model.Vector(item, False, cls) if cls is tuple:
            return f"tuple[{type_name(item)}, ...]"
        case model.Rows(row):
            return f"Rows[{type_name(row.item)}]"
        case model.Row(item):
            return f"row of {type_name(item)}"
        case model.Vector(item, as_array):
            return f"{'NDArray' if as_array else 'list'}[{type_name(item)}]"
        case model.String(binary):
            return "bytes" if binary else "str"
        case model.Bag(item):
            return f"Bag[{type_name(item)}]"
        case model.Map():
            return f"{type.as_class.__name__}[{', '.join(map(type_name, type.item.items))}]"
        case model.NdArray(item, ndim):
            return f"{ndim}-D NDArray[{type_name(item)}]"
        case model.Span(item, ndim):
            return f"{ndim}-D span of {type_name(item)}"
        case model.Pointer(target, "one", nullable):
            return f"{type_name(target)} | None" if nullable else f"Ref[{type_name(target)}]"
        case model.Pointer(_, "c-string"):
            return "C string"
        case model.Pointer(target):
            return f"array of {type_name(target)}"
    assert_never(type)


def cpp_name(type: Type, variable: str = "", scope: str = "") -> str:
    """The C++ spelling of `type`, or a declaration of `variable`. `scope` precedes users' names."""
    while isinstance(type, model.Pointer | model.FixedArray):
        if isinstance(type, model.Pointer):
            variable, type = f"*{variable}", type.target
        else:
            inner = f"({variable})" if variable.startswith(("*", "&")) else variable
            variable, type = f"{inner}[{type.length}]", type.item
    match type:
        case model.Scalar():
            base = CPP_SCALARS[stored_name(type)]
        case model.Enum() | model.Struct() | model.Opaque():
            base = scope + type.name
        case model.Tuple(items):
            base = f"cunest::tuple<{', '.join(cpp_name(each, scope=scope) for each in items)}>"
        case model.Union((member,), True):
            base = f"cunest::optional<{cpp_name(member, scope=scope)}>"
        case model.Union(members, nullable):
            names = ["cunest::monostate"] * nullable + [cpp_name(m, scope=scope) for m in members]
            base = f"cunest::variant<{', '.join(names)}>"
        case model.Rows(row):
            base = f"cunest::rows<{cpp_name(row.item, scope=scope)}>"
        case model.Row(item):
            base = f"cunest::rows<{cpp_name(item, scope=scope)}>::row"
        case model.Vector(item):
            base = f"cunest::vector<{cpp_name(item, scope=scope)}>"
        case model.String():
            base = "cunest::string"
        case model.Bag(item):
            base = f"cunest::bag<{cpp_name(item, scope=scope)}>"
        case model.Map(_, value):
            parts = ", ".join(cpp_name(each, scope=scope) for each in type.item.items)
            base = f"cunest::{'set' if value is None else 'map'}<{parts}>"
        case model.NdArray(item, ndim):
            base = f"cunest::ndarray<{cpp_name(item)}, {ndim}>"
        case model.Span(item, ndim):
            base = f"cunest::span<{cpp_name(item, scope=scope)}, {ndim}>"
    rest = variable.lstrip("*&")
    stars = variable.removesuffix(rest)
    return f"{base}{stars}{' ' if rest[:1].isidentifier() else ''}{rest}"
