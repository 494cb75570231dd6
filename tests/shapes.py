"""Types that the tests of transfers, views and images share, and an independent comparison.

The stored image in tests/data names some of these classes, so their layouts must not change.
"""

from __future__ import annotations

import dataclasses
import enum
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

import cunest as cn


class Colour(enum.Enum):
    RED = 0
    GREEN = 5
    BLUE = -7


@dataclass
class Trace:
    id: cn.i32
    samples: NDArray[np.float32]
    peaks: list[cn.i32] = field(default_factory=list)


@dataclass(slots=True, frozen=True)
class Point:
    x: cn.f32
    y: cn.f64
    tag: cn.u8


@dataclass(eq=False)
class Link:
    value: cn.i32
    next: Link | None = None


@dataclass(eq=False)
class Branch:
    label: str
    children: list[Branch] = field(default_factory=list)


@dataclass(eq=False, slots=True)
class Vertex:
    id: cn.i32
    edges: list[cn.Ref[Vertex]] = field(default_factory=list)


@dataclass(eq=False)
class Graph:
    start: Vertex | None
    vertices: list[Vertex]
    spare: list[Vertex] = field(default_factory=list)


@dataclass(eq=False)
class Everything:
    flag: bool
    small: cn.i8
    wide: cn.u64
    half: cn.f16
    colour: Colour
    triple: tuple[cn.i16, cn.i16, cn.i16]
    point: Point
    text: str
    blob: bytes
    grid: Annotated[NDArray[np.int16], cn.ndim(2)]
    rows: list[list[cn.u16]]
    words: cn.Bag[str]
    traces: list[Trace]
    link: Link | None
    graph: Graph


def make_traces(count: int, seed: int = 0) -> list[Trace]:
    rng = np.random.default_rng(seed)
    lengths = rng.integers(0, 65, count).tolist()
    return [Trace(i, rng.random(n, np.float32), list(range(n % 4))) for i, n in enumerate(lengths)]


def make_chain(length: int) -> Link:
    head = Link(length - 1)
    for value in range(length - 2, -1, -1):
        head = Link(value, head)
    return head


def make_graph(count: int) -> Graph:
    vertices = [Vertex(i) for i in range(count)]
    for i, vertex in enumerate(vertices):
        vertex.edges = [vertices[(i + 1) % count], vertices[i * 7 % count]]
    return Graph(vertices[-1], vertices)


def make_everything() -> Everything:
    ring = Link(1, Link(2))
    ring.next.next = ring
    return Everything(
        flag=True,
        small=-128,
        wide=2**64 - 1,
        half=0.5,
        colour=Colour.BLUE,
        triple=(1, -2, 3),
        point=Point(1.5, -2.25, 255),
        text="héllo \N{SNOWMAN}\0!",
        blob=b"\x00\xff",
        grid=np.arange(6, dtype=np.int16).reshape(2, 3),
        rows=[[], [1], [2, 65535]],
        words=["one", "", "three"],
        traces=[Trace(i, np.arange(i * 3, dtype=np.float32), [i] * i) for i in range(3)],
        link=ring,
        graph=make_graph(4),
    )


def assert_same(got: Any, expected: Any) -> None:
    """Equal values and types, and the same objects shared. It does not recurse."""
    forward: dict[int, Any] = {}
    backward: dict[int, Any] = {}
    pairs = [(got, expected)]
    while pairs:
        a, b = pairs.pop()
        assert type(a) is type(b)
        if dataclasses.is_dataclass(b):
            assert a is not b
            met = id(b) in forward
            assert forward.setdefault(id(b), a) is a
            assert backward.setdefault(id(a), b) is b
            if not met:
                pairs += [(getattr(a, f.name), getattr(b, f.name)) for f in dataclasses.fields(b)]
        elif isinstance(b, list | tuple):
            pairs += zip(a, b, strict=True)
        elif isinstance(b, np.ndarray):
            assert (a.dtype, a.shape, a.tobytes()) == (b.dtype, b.shape, b.tobytes())
        else:
            assert a == b or (a != a and b != b)


def round_trip(value: Any, type: Any = None) -> Any:
    with cn.to_device(value, type) as nest:
        return nest.to_host()
