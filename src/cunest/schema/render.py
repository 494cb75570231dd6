"""Writes the C++ definitions of dataclasses and enums."""

from collections.abc import Iterable

from cunest.errors import SchemaError
from cunest.schema.enums import numbers_by_name
from cunest.schema.identifiers import PADDING, check_identifier
from cunest.schema.keys import key_problem
from cunest.schema.model import Enum, Pointer, Scalar, Struct, Type, Union
from cunest.schema.names import cpp_name
from cunest.schema.structs import natural_layout
from cunest.schema.walk import inline_kinds, inline_order, reachable

# Ends each line that fails to compile if a user's name has another meaning in C++.
_NAMES = "  // "
_COPIED_BYTEWISE = {Scalar, Enum, Pointer, Union}


def named_types(types: Iterable[Type]) -> dict[str, Struct | Enum]:
    """The structs and enums that `types` reach, by their C++ names."""
    named: dict[str, Struct | Enum] = {}
    for type in reachable(*types):
        if isinstance(type, Struct | Enum):
            if isinstance(type, Struct) and type.reflected:
                raise SchemaError(
                    f"{type.name} comes from module.structs, so types= cannot define it again; "
                    "include its C++ definition in the source instead"
                )
            check_identifier(type.name, type.cls.__qualname__)
            other = named.setdefault(type.name, type)
            if other != type and _definition(other) != _definition(type):
                raise _clash(other, type)
    return named


def render(types: Iterable[Type]) -> str:
    """C++ that defines `types` and all they refer to, and asserts every size and offset."""
    roots = list(types)
    named = named_types(roots).values()
    structs = [type for type in named if isinstance(type, Struct)]
    lines = ["#include <stddef.h>"] if structs else []
    if any(isinstance(t, Scalar) and t.dtype.name == "float16" for t in reachable(*roots)):
        lines.append("#include <cuda_fp16.h>")
    lines += [_enum(type) for type in named if isinstance(type, Enum)]
    lines += [f"struct {struct.name};{_NAMES}{struct.name}" for struct in structs]
    lines += [
        _visibility_check(type) for type in reachable(*structs) if isinstance(type, Struct | Enum)
    ]
    # A class that was defined twice is needed wherever either of the two is held.
    ordered = inline_order([type for type in reachable(*roots) if isinstance(type, Struct)])
    lines += dict.fromkeys(map(_struct, ordered))
    lines += [_assertions(struct) for struct in structs]
    lines += [_field_list(s) for s in structs if not inline_kinds(s) <= _COPIED_BYTEWISE]
    lines += [_field_list(s, "KeyFields", "KeyList") for s in structs if not key_problem(s)]
    return "".join(f"{line}\n" for line in lines)


def name_on_line(rendered: str, number: int) -> str | None:
    """The class, or the `Class.member`, that a line of `render`'s text brings into C++."""
    lines = rendered.splitlines()
    return (lines[number - 1].partition(_NAMES)[2] or None) if 0 < number <= len(lines) else None


def _definition(type: Struct | Enum) -> str:
    return _struct(type) if isinstance(type, Struct) else _enum(type)


def _clash(first: Struct | Enum, second: Struct | Enum) -> SchemaError:
    a, b = (f"{each.cls.__module__}.{each.cls.__qualname__}" for each in (first, second))
    if a != b:
        return SchemaError(f"{a} and {b} would both be {first.name} in C++; rename one")
    return SchemaError(
        f"two different definitions of {a} would both be {first.name} in C++; rename one, or, "
        "if one is out of date, define the classes that refer to it again"
    )


def _visibility_check(type: Struct | Enum) -> str:
    """Fails if a function or a variable of the same name hides the type."""
    return f'static_assert(sizeof(::{type.name}*) != 0, "");{_NAMES}{type.name}'


def _enum(type: Enum) -> str:
    lines = [f"enum class {type.name} : {cpp_name(type.base)} {{{_NAMES}{type.name}"]
    for name, value in numbers_by_name(type).items():
        check_identifier(name, f"{type.name}.{name}")
        # The most negative integer has no literal of its own.
        literal = f"{value + 1}ll - 1" if value < 0 else f"{value}ull"
        lines.append(f"    {name} = {literal},{_NAMES}{type.name}.{name}")
    return "\n".join([*lines, "};"])


def _struct(struct: Struct) -> str:
    is_packed = natural_layout(struct.fields) != (struct.fields, struct.size, struct.align)
    lines, end = [f"struct {struct.name} {{{_NAMES}{struct.name}"], 0

    def pad_to(offset: int) -> None:
        if is_packed and offset > end:
            lines.append(f"    unsigned char {PADDING}{end}[{offset - end}];")

    for field in struct.fields:
        pad_to(field.offset)
        # Types are qualified, so that a field may have the name of one.
        declaration = cpp_name(field.type, field.name, scope="::")
        lines.append(f"    {declaration};{_NAMES}{struct.name}.{field.name}")
        end = field.offset + field.type.size
    pad_to(struct.size)
    text = "\n".join([*lines, "};"])
    return f"#pragma pack(push, 1)\n{text}\n#pragma pack(pop)" if is_packed else text


def _field_list(struct: Struct, trait: str = "Fields", base: str = "FieldList") -> str:
    """What lets kernels copy or hash a struct: see detail/elements.cuh and detail/hash_keys.cuh."""
    members = ", ".join(f"&::{struct.name}::{field.name}" for field in struct.fields)
    name = f"cunest::detail::{trait}<::{struct.name}>"
    return f"template <> struct {name} : ::cunest::detail::{base}<{members}> {{}};"


def _assertions(struct: Struct) -> str:
    name = struct.name
    facts = [f"sizeof({name}) == {struct.size}", f"alignof({name}) == {struct.align}"]
    for field in struct.fields:
        facts.append(f"offsetof({name}, {field.name}) == {field.offset}")
        facts.append(f"sizeof({name}::{field.name}) == {field.type.size}")
    return "\n".join(f'static_assert({fact}, "cunest misjudged this layout");' for fact in facts)
