"""Builds the kernels of kernels/lists.cu for one layout of elements, which it gives as numbers."""

import functools
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, assert_never

from cunest._native import Nest
from cunest.compile.recipe import Recipe
from cunest.devices.code import kernels_of, provide_service, recipe_of
from cunest.schema import model
from cunest.schema.model import Type
from cunest.schema.walk import inline_kinds

BLOCK = 256
# About as many as a large GPU runs at once. A block that starts late finds the work done.
# kernels/meeting.cuh can count up to 4,095.
GPU_BLOCKS = 512
CPU_BLOCKS = min(len(os.sched_getaffinity(0)), 16)

_SOURCE = Path(__file__).parent / "kernels" / "lists.cu"
_OWN_NOTHING = (model.Scalar, model.Enum, model.Pointer, model.Span, model.Union)


class _Part(NamedTuple):
    """One container or member in a type: the `Part` of kernels/dispose.cuh."""

    kind: str
    offset: int
    detail: int
    item: Type | int | None
    """A member has the number of its parts here."""


def launch(
    name: str, item: Type, nests: list[Nest], stream: int, params: Callable[[], bytes]
) -> None:
    """Queue a kernel for a list of `item`, in order with the other work of `nests`."""
    device = nests[0].device
    provide_service(device)
    grid = (GPU_BLOCKS if device.is_gpu else CPU_BLOCKS, 1, 1)
    kernel = kernels_of(device, _SOURCE, _definitions(item))[name]
    kernel.launch_on(nests, grid, (BLOCK, 1, 1), stream, params)


def recipe_for(item: Type) -> Recipe:
    return recipe_of(_SOURCE, _definitions(item))


@functools.lru_cache(maxsize=512)
def _definitions(item: Type) -> str:
    values = {
        "BLOCK": BLOCK,
        "ITEM_BYTES": item.size,
        "ITEM_ALIGN": item.align,
        "PARTS": ", ".join(_table(item)),
    }
    return "".join(f"#define CUNEST_{name} {value}\n" for name, value in values.items())


def _table(root: Type) -> Iterator[str]:
    """The parts of `root`, then those of each type under it that owns memory."""
    types, parts, starts = [root], {}, {root: 0}
    parts[root] = list(_parts(root))
    length = len(parts[root]) + 1
    for type in types:
        for kind, offset, detail, item in parts[type]:
            if isinstance(item, int):
                yield f"{{{kind}, {offset}, {detail}, {item}, 0}}"
                continue
            if item is None or not _owns_memory(item):
                yield f"{{{kind}, {offset}, {detail}, kPlain, 0}}"
                continue
            if item not in starts:
                types.append(item)
                starts[item], parts[item] = length, list(_parts(item))
                length += len(parts[item]) + 1
            yield f"{{{kind}, {offset}, {detail}, {starts[item]}, {item.size}}}"
        yield f"{{kEnd, 0, 0, {starts[type]}, {type.size}}}"


def _parts(root: Type, start: int = 0) -> Iterator[_Part]:
    """The containers in a value's own bytes."""
    waiting = [(root, start)]
    while waiting:
        type, at = waiting.pop()
        match type:
            case model.Union(members, nullable):
                for tag, member in enumerate(members, nullable):
                    if _owns_memory(member):
                        inner = list(_parts(member, at))
                        yield _Part("kMember", at + type.tag_offset, tag, len(inner))
                        yield from inner
            case model.Struct() | model.Tuple():
                waiting += [(field.type, at + field.offset) for field in type.fields]
            case model.FixedArray(item, length):
                if _owns_memory(item):
                    waiting += [(item, at + i * item.size) for i in range(length)]
            case model.Vector(item):
                yield _Part("kSequence", at, type.size - 8, item)
            case model.String() | model.NdArray():
                yield _Part("kSequence", at, type.size - 8, None)
            case model.Bag(item):
                yield _Part("kBag", at, item.align, item)
            case model.Map():
                yield _Part("kMap", at, type.item.align, type.item)
            case model.Scalar() | model.Enum() | model.Pointer() | model.Span() | model.Opaque():
                pass
            case _:
                assert_never(type)


def _owns_memory(type: Type) -> bool:
    kinds = inline_kinds(type)
    return any(kind not in _OWN_NOTHING and not isinstance(kind, model.Opaque) for kind in kinds)
