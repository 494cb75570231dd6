"""When two types have the same layout.

Field names, offsets, sizes and scalar types count. The names of structs do not, nor does anything
that only Python sees: list or array, `str` or `bytes`, a pointer's count. A time or a label is the
same as a plain number, but not as one of another meaning.
"""

import hashlib

from cunest.schema import model
from cunest.schema.enums import plain_labels
from cunest.schema.model import Opaque, Pointer, Struct, Type
from cunest.schema.names import cpp_name, stored_name
from cunest.schema.walk import array_form, children


def fingerprint(type: Type) -> str:
    """A short digest that is equal, in any module or process, for types with the same layout."""
    numbers: dict[Struct, int] = {}
    words, queue = [], [type]
    for each in queue:
        if isinstance(each, Struct):
            if each in numbers:
                words.append(f"#{numbers[each]}")
                continue
            numbers[each] = len(numbers)
        words.append(outline(each))
        queue += children(each)
    return hashlib.sha256("\n".join(words).encode()).hexdigest()[:32]


def difference(expected: Type, got: Type) -> str | None:
    """Where the two layouts first differ, in words, or None if they are the same."""
    if expected == got:
        return None
    seen: set[tuple[Type, Type]] = set()
    queue = [(expected, got, "")]
    for a, b, where in queue:
        if a is b or (a, b) in seen:
            continue
        seen.add((a, b))
        if isinstance(a, model.FixedArray) or isinstance(b, model.FixedArray):
            a, b = array_form(a), array_form(b)
        if outline(a) != outline(b):
            is_array = isinstance(a, Struct) and isinstance(b, Struct) and b.dtype is not None
            advice = f"; cn.to_device(array, list[{cpp_name(a)}]) converts it" if is_array else ""
            return _explain(a, b, where) + advice
        if (wanted := _meaning(a)) and (given := _meaning(b)) and wanted != given:
            return f"{where + ': ' if where else ''}expected {wanted}, got {given}"
        if isinstance(a, Struct) and isinstance(b, Struct):
            pairs = zip(a.fields, b.fields, strict=True)
            queue += [(x.type, y.type, f"{a.name}.{x.name}") for x, y in pairs]
        elif not (_points_to_unknown(a) or _points_to_unknown(b)):
            queue += [(x, y, where) for x, y in zip(children(a), children(b), strict=True)]
    return None


def _meaning(type: Type) -> str | None:
    if isinstance(type, model.Enum) and type.labels:
        return f"the values {list(plain_labels(type).values())}"
    return type.dtype.name if isinstance(type, model.Scalar) and type.dtype.kind in "mM" else None


def _points_to_unknown(type: Type) -> bool:
    """Whether this is `void*`, or points to a struct that its source only declares."""
    return isinstance(type, Pointer) and isinstance(type.target, Opaque) and not type.target.size


def outline(type: Type) -> str:
    """All that counts of `type`, apart from the types under it."""
    match type:
        case model.Scalar():
            return stored_name(type)
        case Struct():
            return f"struct {type.size} {[(field.name, field.offset) for field in type.fields]}"
        case model.Enum():
            return f"enum {type.size}"
        case Opaque():
            return f"opaque {type.size} {type.name}"
        case model.FixedArray():
            return f"array {type.length}"
        case model.Tuple(items):
            return f"tuple {len(items)}"
        case model.Union(members, nullable):
            return f"union {len(members)} {nullable}"
        case model.Map(_, None):
            return "Set"
        case model.NdArray() | model.Span():
            return f"{type.__class__.__name__} {type.ndim}"
    return type.__class__.__name__


def _explain(a: Type, b: Type, where: str) -> str:
    if not (isinstance(a, Struct) and isinstance(b, Struct)):
        return f"{where + ': ' if where else ''}expected {cpp_name(a)}, got {cpp_name(b)}"
    wanted, given = ([field.name for field in struct.fields] for struct in (a, b))
    if wanted != given:
        return f"{a.name}: expected the fields ({', '.join(wanted)}), got ({', '.join(given)})"
    for x, y in zip(a.fields, b.fields, strict=True):
        if x.type.size != y.type.size:
            return _explain(x.type, y.type, f"{a.name}.{x.name}")
        if x.offset != y.offset:
            return f"{a.name}.{x.name}: expected at offset {x.offset}, got {y.offset}"
    return f"{a.name}: expected {a.size} bytes, got {b.size}"
