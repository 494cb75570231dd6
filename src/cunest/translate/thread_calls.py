"""`cn.shared` and the atomics."""

from collections.abc import Callable

from cunest.schema.model import Map, Span, Struct
from cunest.translate import containers, kinds, objects
from cunest.translate.body import Body
from cunest.translate.constants import number_type
from cunest.translate.conversions import base, convert, definite, item_for, numeric
from cunest.translate.kinds import STR, rank, shown, spelled
from cunest.translate.source import Refusal
from cunest.translate.tree import ITEM, Const, Expr, Name, Part, placeholders

_MOST_SHARED_BYTES = 48 * 1024 - 256


def shared(body: Body, type: Expr, n: Expr) -> Expr:
    item = number_type(type)
    if body.function is not body.program.kernel or body.exits or body.out is not body.top:
        raise Refusal(
            "call cn.shared in the kernel itself, outside any loop or test, and pass the array on"
        )
    if not (
        isinstance(n, Const) and rank(n.type) == 1 and 0 < n.value * item.size <= _MOST_SHARED_BYTES
    ):
        raise Refusal(f"the length must be a constant, for 1 to {_MOST_SHARED_BYTES:,} bytes")
    variable = body.variable("shared")
    variable.type, variable.is_declared = Span(item, 1), True
    body.program.shared[variable] = n.value
    return Name(variable.type, variable)


def atomic(name: str) -> Callable[..., Expr]:
    def change(body: Body, container: Expr, key: Expr, *values: Expr) -> Expr:
        if len(values) != 1 + (name == "cas"):
            wanted = "the expected value and the new one" if name == "cas" else "a value"
            raise Refusal(f"cn.atomic_{name} takes a container, a key and {wanted}")
        type = (container := base(body, definite(body, container))).type
        containers.need_changeable(container)
        if isinstance(type, Map) and type.value:
            key = containers.new_key(body, container, key)
            item_for(body, container, values[-1])
            place = Part(type.value, "py::entry({0}, {1})", [container, key], ITEM)
        elif isinstance(type, Struct) and not issubclass(type.cls, dict):
            if not isinstance(key, Const) or key.type != STR:
                raise Refusal("name the field with a constant str")
            place = objects.field_place(body, container, key.value)
        else:
            place = containers.place_at(body, container, key)
        if rank(place.type) not in (1, 2) or place.type.size < 4:
            raise Refusal(
                "atomics take integers and floats of 32 or 64 bits, and this is "
                f"{shown(place.type)}"
            )
        args = [place, *(convert(body, numeric(body, value), place.type) for value in values)]
        call = f"<{spelled(place.type)}>({placeholders(len(args))})"
        if_unused = f"py::reduce_add{call}" if name == "add" else ""
        result = kinds.settled(place.type)
        return body.change(f"py::atomic_{name}{call}", args, result, if_unused=if_unused)

    return change
