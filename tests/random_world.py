"""What the programs of random_programs.py work on: classes, constants, and a world of each type."""

import dataclasses
import enum
import heapq  # noqa: F401
import math  # noqa: F401
from collections import Counter, defaultdict, deque  # noqa: F401
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np  # noqa: F401

import cunest as cn

LIMIT = 7
PRIMES = [2, 3, 5, 7]
NAMES = {"a": 1, "é": 2}


class Colour(enum.Enum):
    RED = 0
    GREEN = 1
    BLUE = 5


@dataclass(frozen=True, order=True)
class Point:
    x: int
    y: int = 0

    def __add__(self, other):
        return Point(self.x + other.x, self.y + other.y)


class Mark(NamedTuple):
    at: int
    label: str


@dataclass
class Item:
    n: int
    name: str = "é"
    xs: list[int] = field(default_factory=lambda: [4, 2])

    @property
    def weight(self):
        return self.n + len(self.xs)

    def grow(self, by=1):
        self.xs.append(by)
        self.n += by
        return self.n

    def numbers(self):
        return self.xs

    def take_from(self, other):
        for _ in range(len(other.xs) - 2):
            self.xs.append(other.xs.pop())
        self.name, other.name = other.name, self.name


@dataclass
class Crate:
    item: Item
    items: list[Item]
    spare: list[int] | None = None

    def last(self):
        return self.items[-1]

    def put(self, item):
        self.items.append(item)


@dataclass(eq=False)
class Node:
    value: int
    tags: list[int]
    next: "Node | None" = None

    def link(self, other):
        other.next, self.next = self.next, other


@dataclass
class Circle:
    radius: int

    def size(self):
        return 3 * self.radius


@dataclass
class Path:
    stops: list[int]

    def size(self):
        return len(self.stops)


Cell = tuple[int, int]
Pair = tuple[int, str]
Tagged = tuple[int, list[int]]
Run = tuple[int, ...]
Token = int | str
Shape = Circle | Path
Link = cn.Ref[Node]

TYPES = [
    *["int", "float", "bool", "str", "bytes", "Colour", "Point", "Mark", "Item", "Crate", "Link"],
    *["Cell", "Pair", "Tagged", "Run", "Token", "Shape"],
    *(
        f"list[{t}]"
        for t in [
            "int",
            "float",
            "str",
            "Point",
            "Item",
            "Link",
            "Cell",
            "Pair",
            "Tagged",
            "Token",
            "Shape",
        ]
    ),
    *("list[list[int]]", "list[list[list[int]]]", "list[list[str]]", "list[dict[str, int]]"),
    *("list[set[int]]", "list[int | None]", "set[int]", "set[str]", "set[Cell]", "set[Point]"),
    *("dict[str, int]", "dict[int, str]", "dict[Cell, float]", "dict[int, list[int]]"),
    *("dict[str, Item]", "dict[str, set[int]]", "dict[int, dict[str, int]]", "dict[int, Link]"),
    *(f"{t} | None" for t in ("int", "str", "list[int]", "Link", "Item")),
]


FIELDS = TYPES[:-1]
"""`Item | None` would be a pointer in a nest, and then no list of items could grow."""


def _annotation(type):
    return eval(type.replace("Link | None", "Node | None"))


# A program works on the fields `v`, and appends what it has computed to the fields `seen`.
World = dataclasses.make_dataclass(
    "World",
    [(f"v{at}", _annotation(type)) for at, type in enumerate(FIELDS)]
    + [
        (f"seen{at}", list[_annotation(type)], field(default_factory=list))
        for at, type in enumerate(FIELDS)
    ],
)
