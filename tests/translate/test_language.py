"""Each part of the language gives Python's answer."""

from __future__ import annotations

import enum
import math
import random
import struct
import sys
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, NotRequired, TypedDict

import numpy as np
import pytest
from python_kernels import agrees, on_device

import cunest as cn

dice = random.Random(1)
INTEGERS = [0, 1, -1, 2, -7, 7, 63, 1000003, -(2**31)]
FLOATS = [0.5, -0.5, 2.5, -7.25, 1e-9, 3e15, 0.1]


def integers(a: int, b: int) -> list[int]:
    found = [a + b, a - b, a * b, -a, ~a, a & b, a | b, a ^ b, abs(a), a >> (b % 70), a << (b % 9)]
    found += [a % 100**2, pow(a, abs(b), 1000000007), math.gcd(a, b), a.bit_length(), min(a, b, 3)]
    if b:
        found += [a // b, a % b, *divmod(b, 3), round(a / b), int(a / b), math.floor(a / b)]
    return [*found, a < b <= 7, a == b or a > 5, True + True, len(range(a % 50, b % 40, -3))]


def floats(a: float, b: float) -> list[float]:
    found = [a * b + a, a / b, a // b, a % b, abs(a) ** 2, math.sqrt(abs(a)), math.fmod(a, b)]
    return [*found, round(a, 1), round(a * b, -1), max(a, 1), sum([a, b, 0.1]), abs(complex(3, 4))]


def test_arithmetic():
    agrees(integers, *((a, b) for a in INTEGERS for b in INTEGERS))
    agrees(floats, *((a, b) for a in FLOATS for b in FLOATS))


def squared(x: float) -> float:
    return x**2


def test_a_square_overflows_where_pythons_does():
    agrees(squared, (math.nextafter(2.0**512, 0),), (-math.inf,), (-3.0,))
    for x in (2.0**512, -sys.float_info.max):
        with pytest.raises(OverflowError):
            squared(x)
        with pytest.raises(cn.KernelError, match="OverflowError"):
            on_device(squared, [(x,)])


def shown(x: float, n: int) -> list[str]:
    assert not math.isfinite(x) or float(str(x)) == float(f"{x:.20e}") == x
    plain = f"{x} {x:.0f} {x:+12.3f} {x:.2e} {x:,.1f} {x:08.1%}"
    return [
        plain,
        f"{n:5}|{n:<+6d}|{n:04x}|{n:*^9b}|{n:,}|{'é':>3}",
        str([n, 1 if n > 0 else 2]),
        hex(n),
    ]


def test_numbers_as_text():
    patterns = [struct.unpack("d", dice.randbytes(8))[0] for _ in range(200)]
    edges = [0.0, -0.0, 5e-324, 2.0**-1022, 1e23, 1e16, 9.5, 0.95, 1e-5, 2.0**70, math.inf, 1 / 3]
    agrees(shown, *((x, dice.randrange(-(10**7), 10**7)) for x in patterns + edges + FLOATS))


def texts(s: str, part: str, n: int) -> tuple[list[str], list[int], list[bool]]:
    made = [s[n:], s[:n], s[::-1], s[n::2], s.upper(), s.lower(), s.strip(), s.rstrip(part), s * n]
    made += [
        s.replace(part, "<>"),
        s.replace(part, "", 1),
        s.zfill(6),
        s.rjust(5, "é"),
        chr(n + 300),
    ]
    made += [*s.split(), *s.split(None, 1), *s.splitlines(), s.encode().decode(), part.join(s)]
    if part:
        made += [*s.split(part), *s.partition(part), s.removeprefix(part), part[-1]]
    numbers = [len(s), s.find(part), s.rfind(part), s.find(part, n), s.count(part), *s.encode()]
    tests = [s.isalpha(), s.isdigit(), s.isupper(), s.islower(), s.isspace(), part in s, s < part]
    return made, numbers + [ord(c) for c in reversed(s)], [*tests, s.startswith((part, "a"))]


def test_text_is_unicode():
    def word(most):
        return "".join(dice.choices("aaBéßǅ٣7 \n\r-😀\u2003", k=dice.randrange(most)))

    agrees(texts, *((word(7), word(3), dice.randrange(-5, 6)) for _ in range(600)), checked=True)


def containers(xs: list[int], n: int) -> tuple[list[list[int]], dict[int, list[int]], set[int]]:
    ys = xs + [n] * 2
    ys.insert(n, 9)
    ys[1:n] = xs[::-2]
    del ys[n::3]
    ys += range(2)
    ys.extend(ys)
    ys.remove(1)
    first, *middle, last = ys
    groups = {}
    for x in ys:
        groups.setdefault(x % 3, []).append(x)
    gone = groups.pop(n, None)
    keys = {x for x in xs if x} ^ {1, 2}
    keys -= set(middle[:2])
    for x in xs:
        if x > 6:
            break
    else:
        keys.add(-1)
    ranked = sorted(xs, key=lambda x: x % 4, reverse=n > 0)
    extras = [
        first,
        last,
        ys.count(n),
        ys.index(0),
        max(xs, default=-1),
        3 in xs,
        keys <= {1, 2, -1},
    ]
    return [ys, middle, ranked, extras, gone or [], sorted(groups.keys())], groups, keys


def test_lists_dicts_and_sets():
    lists = [[dice.randrange(9) for _ in range(dice.choice([0, 3, 40]))] for _ in range(99)]
    agrees(containers, *((each, dice.randrange(-4, 5)) for each in lists), checked=True)


class Colour(enum.Enum):
    RED = "r"
    BLUE = "b"


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 5


class Point(NamedTuple):
    x: int
    y: int = 0


@dataclass(frozen=True, order=True)
class Vector:
    x: float
    y: float

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    @property
    def norm(self):
        return abs(self.x) + abs(self.y)


@dataclass
class Circle:
    radius: float
    colour: Colour = Colour.RED
    mode: Literal["filled", "open"] = "open"
    tags: list[str] = field(default_factory=list)

    def __post_init__(self):
        self.tags.append("new")

    def area(self):
        return 3 * self.radius**2


@dataclass
class Square:
    corner: Point
    colour: Colour

    def area(self):
        return 1.0


class Row(TypedDict):
    name: str
    size: NotRequired[int]


def described(shape: Circle | Square | int | str | None, row: Row) -> tuple[str, Circle, Row]:
    match shape:
        case Circle(radius, Colour.BLUE) if radius > 1:
            words = f"large {shape.mode} {shape.area()}"
        case Square(Point(x, y)) as square:
            words = f"{x + y} {square.colour.name}"
        case 1 | 2:
            words = "few"
        case str(text):
            words = text
        case None:
            words = "none"
        case _:
            words = str(shape + Level.HIGH) if isinstance(shape, int) else shape.colour.value
    made = Circle((Vector(1, 2) + max(Vector(0, 1), Vector(0, -3))).norm, colour=Colour("b"))
    if made.mode == "open" and Point(1) < Point(1, 2):
        made.mode = "filled"
    return words, made, Row(name=row["name"] + "!", size=row["size"] + Level.LOW.value)


def test_classes_enums_and_match():
    shapes = [
        Circle(2.0, Colour.BLUE),
        Circle(1.0),
        Square(Point(3, 4), Colour.RED),
        2,
        8,
        "a",
        None,
    ]
    agrees(described, *((shape, {"name": "n", "size": 2}) for shape in shapes), checked=True)


@dataclass
class Num:
    value: int


@dataclass
class Add:
    left: Num | Add
    right: Num | Add


def built(low, high):
    if high - low == 1:
        return Num(low)
    return Add(built(low, (low + high) // 2), built((low + high) // 2, high))


def total(tree):
    return tree.value if isinstance(tree, Num) else total(tree.left) + total(tree.right)


def summed(n: int) -> tuple[Num | Add, int]:
    tree = built(0, n)
    return tree, total(tree)


def test_a_union_that_holds_itself():
    agrees(summed, (1,), (2,), (9,), checked=True)


def noted(log, value):
    log.append(value)
    return len(log)


def in_order(n: int) -> tuple[list[int], list[int]]:
    log, xs = [], [0] * 40
    xs[noted(log, 1)] = len(log) - noted(log, 2) + len(log)
    xs[noted(log, 3)] += noted(log, 4) * log.pop() - log.pop()
    found = [len(log), noted(log, 5), n and noted(log, 6), len(log) < noted(log, 7) < noted(log, n)]
    while (step := noted(log, 8)) < 12 and noted(log, 9):
        found.append(step if n else noted(log, 10))
    n, xs[n] = n + 1, n + 5
    return log + xs, found


def test_effects_happen_in_pythons_order():
    agrees(in_order, (0,), (3,), checked=True)


def aliased(grid: list[list[int]], n: int) -> list[list[int]]:
    row = grid[n]
    row.append(1)
    best = None
    for each in grid:
        if best is None or len(each) > len(best):
            best = each
    best.append(2)
    old = grid[0]
    grid[0] = [len(old)]
    a, b = [n], [7]
    for _ in range(3):
        a, b = b, a
        a.append(len(b))
    other = a if n else []
    other.append(3)
    queue = [[0]]
    for head in queue:
        if len(head) < 3:
            queue.append([*head, n])
            queue.append([len(head)] * 3)
    return [*grid, old, a, b, *queue]


def test_names_refer_to_objects():
    agrees(aliased, ([[1], [2, 3]], 0), ([[1], [2, 3]], 1), checked=True)


def narrow(a: cn.u8, b: cn.i32, x: cn.f32) -> tuple[int, int, float, float]:
    return a + 200, b * b, x * 0.1, b / 2


def test_narrow_types_follow_numpy():
    # Arrays, since NumPy 1 widens its scalars.
    expected = narrow(np.uint8([100]), np.int32([70001]), np.float32([3]))
    assert on_device(narrow, [(100, 70001, 3.0)]) == [tuple(each.item() for each in expected)]


def hashed(data: bytes) -> cn.u64:
    state = 0xCBF29CE484222325
    for byte in data:
        state = (state ^ byte) * 0x100000001B3 & 2**64 - 1
    return state


def drawn(seed: int, stream: int) -> list[float]:
    dice = cn.Random(seed, stream)
    return [dice.random(), dice.randrange(7), dice.randrange(-5, 2**62), round(dice.gauss(1, 2), 9)]


def test_hashes_and_random_numbers_wrap_alike():
    agrees(hashed, (b"",), (b"foobar",))
    calls = [(seed, stream) for seed in (0, -3, 2**40) for stream in range(9)]
    for got, call in zip(on_device(drawn, calls), calls, strict=True):
        assert got == [float(each) for each in drawn(*call)]


def test_random_is_philox():
    """The answer for zeros that Random123 publishes starts with these words."""
    assert cn.Random(0)._words() == (0x6627E8D5, 0xE169C58D)


@pytest.mark.parametrize("name", ["int", "é", "class_", "NULL", "__global__", "py", "threads"])
def test_names_and_strings_stay_text(name, tmp_path, monkeypatch):
    folder = tmp_path / 'a "b" \\ é'
    folder.mkdir()
    odd = '"; */ // \\ \n {0} %s ??/ <<<1, 1>>> __shared__ main() PY_HERE \0 é'
    source = f"def new({name}: 'bool') -> str:\n    this = {odd!r}\n    return this * {name}\n"
    (folder / "odd_names.py").write_text(source, "utf-8")
    monkeypatch.syspath_prepend(folder)
    monkeypatch.delitem(sys.modules, "odd_names", raising=False)
    assert on_device(__import__("odd_names").new, [(True,)]) == [odd]
