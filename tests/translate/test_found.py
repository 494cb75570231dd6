"""One case for each kind of fault that random programs, and reading beside them, have found."""

import enum
import math
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pytest
from python_kernels import agrees, kernel_for, on_device
from random_world import Circle, Colour, Crate, Item, Link, Node, Path

import cunest as cn


def digits(n: int) -> list[int]:
    found = []
    while n:
        n, digit = divmod(n, 10)
        found.append(digit)
    return found


def hidden_names(k: int) -> list[int]:
    def shifted(x):
        return x + k

    found = [shifted(k) for k in range(3)] + [x + k for x in (k for k in range(3))]
    return [*found, max((k for k in range(9)), key=lambda x: -abs(x - k))]


def second_target(rows: list[list[int]]) -> list[int]:
    row = rows[rows[0][0]] = [1, 7]
    return [row[1], len(rows[0])]


def large_integers(a: int, b: int) -> tuple[float, bool, bool]:
    return a / b, a == float(a), float(a) < a


def same_shapes(n: int) -> int:
    shapes = [Circle(1), Path([n]), Circle(n)]
    return shapes.count(shapes[-1])


def more_nodes(nodes: list[Link]) -> int:
    nodes.extend([Node(1, []), Node(2, [])])
    return sum(node.value for node in nodes)


def never_filled(n: int) -> bool:
    rows = [[n]]
    last = rows[0]
    for row in []:
        last = row
    return {n}.isdisjoint([x for x in last if False])


def never(n):
    raise ValueError("too large")


def small(n: int) -> int:
    if n > 9:
        return never(n)
    return n


def present(values: list[int | None], token: int | str) -> list[list[int]]:
    found = [[x for x in values if x is not None]]
    first = values[0]
    if first is None:
        first = 0
    for _ in range(2):
        found.append([first, 1] if isinstance(token, str) else [first, token])
    return found


def matched(pairs: list[tuple[int, str]], n: int) -> int:
    match n % 2, pairs:
        case 0, [(first, "a"), *_]:
            return first
    match [n, n]:
        case [first, *rest]:
            return (first + len(rest), "unused")[0]
    return -1


def unpacked_before_a_loop(rows: list[list[int]]) -> int:
    first, *_ = [x for row in rows for x in row]
    for row in rows:
        row.clear()
    return first


def crated(crate: Crate) -> Crate:
    for n in range(3):
        crate.put(Item(n))
        crate.items = [item for item in crate.items if item.n]
        crate.items[0].n += 1
    old = crate.item.xs
    crate.item.xs = [5]
    old.append(1)
    crate.spare = old
    return crate


def in_turn(n: int) -> list[list[int]]:
    rows, row = [], [i for i in range(n)]  # noqa: C416
    for i in range(5):
        row.append(i)
        if i % 2:
            rows.append(row)
            row = [x + 1 for x in range(i)]
    return rows


def members_and_zeros(n: int) -> tuple[list[str], bytes]:
    return [colour.name for colour in Colour], bytes(n)


CALLS = {
    digits: [(1234,)],
    hidden_names: [(5,)],
    second_target: [([[0], [2, 3, 4]],)],
    large_integers: [(2**53 + 1, 3), (-(2**63), 2**63 - 1), (2**63 - 1, -7), (1, 2**60 + 129)],
    same_shapes: [(1,), (2,)],
    never_filled: [(1,)],
    small: [(3,)],
    present: [([None, 2], 3), ([1], "a")],
    matched: [([(4, "a")], 2), ([], 3)],
    unpacked_before_a_loop: [([[], [3, 4]],)],
    crated: [(Crate(Item(1), [Item(2)]),)],
    in_turn: [(2,)],
    members_and_zeros: [(3,)],
    more_nodes: [([],)],
}


@pytest.mark.parametrize("function", CALLS)
def test_it_gives_pythons_answer(function):
    agrees(function, *CALLS[function])


def unused_failure(xs: list[int], way: int) -> bool:
    if way == 0:
        return xs[9] is None
    if way == 1:
        return len((1, xs[9])) == 2
    if way == 2:
        return 1 in (1, xs[9])
    return way > 0 if xs[9] and False else way < 0


@pytest.mark.parametrize("way", range(4))
def test_a_value_that_is_not_needed_still_fails(way):
    with pytest.raises(cn.KernelError, match="IndexError"):
        on_device(unused_failure, [([1], way)])


def has_byte(n: int) -> bool:
    return n in b"ab"


def test_only_a_byte_can_be_in_bytes():
    agrees(has_byte, (97,), (0,))
    with pytest.raises(cn.KernelError, match="ValueError"):
        on_device(has_byte, [(353,)])


def grown(first, second):
    first[0].append(1)
    return len(second[-1])


def twin_arguments(n: int) -> int:
    rows = [[n]]
    return grown(rows, list(rows))


def twin_items(n: int) -> int:
    rows = [[n]] * 2
    return grown(rows, rows)


@pytest.mark.parametrize("function", [twin_arguments, twin_items])
def test_a_callee_cannot_tell_a_copy_from_its_twin(function):
    with pytest.raises(cn.CompileError, match="in two places"):
        _ = kernel_for(function).source


@dataclass
class Holder:
    items: list[int]


def swap_and_change(holder: Holder, other: list[int]) -> None:
    holder.items, other = other, holder.items
    other.append(1)


def swapped_with_itself(holder: Holder) -> list[int]:
    swap_and_change(holder, holder.items)
    return holder.items


def merged_twice(lists: dict[int, list[int]]) -> list[int]:
    shared = [1]
    lists.update({0: shared, 1: shared})
    lists[0].append(2)
    return lists[1]


def merged_and_kept(lists: dict[int, list[int]]) -> list[int]:
    more = {0: [1]}
    lists.update(more)
    lists[0].append(2)
    return more[0]


def reversed_twins(n: int) -> list[int]:
    rows = list(reversed([[n]] * 2))
    rows[0].append(2)
    return rows[1]


@pytest.mark.parametrize(
    "function", [swapped_with_itself, merged_twice, merged_and_kept, reversed_twins]
)
def test_a_change_that_a_twin_would_miss_is_refused(function):
    with pytest.raises(cn.CompileError, match=r"two places|may be part of it"):
        _ = kernel_for(function).source


def merged_and_reversed(lists: dict[int, list[int]]) -> list[list[int]]:
    lists.update({0: [1], 1: [2]})
    lists[0].append(3)
    rows = list(reversed([[4], [5]]))
    rows[0].append(6)
    return [list(lists[0]), list(lists[1]), list(lists[7]), list(rows[0]), list(rows[1])]


def test_new_items_may_change_after_a_merge_or_a_reversal():
    agrees(merged_and_reversed, ({0: [9], 7: [8]},))


def starred(rows: list[list[int]]) -> list[list[int]]:
    first, *middle, third, last = [[len(rows)], [2], [3], [4], [5]]
    first.append(0)
    low, *others = sorted(rows[0])
    return [first, third, last, [low], others, *middle]


def test_a_new_list_is_unpacked_into_parts_that_may_change():
    agrees(starred, ([[3, 1, 2]],), ([[7], []],))


VERBOSE = False


def filtered_by_a_constant(holders: list[Holder]) -> int:
    logged = [each for each in holders if VERBOSE]
    words = [each for each in ["a"] if isinstance(each, int)]
    return sum(len(each.items) for each in logged) + sum(words) + len(holders)


def test_a_list_that_a_constant_leaves_empty_has_the_type_of_its_source():
    agrees(filtered_by_a_constant, ([Holder([1])],))


def test_a_kernel_has_the_same_source_each_time():
    assert len({kernel_for(crated).source + kernel_for(in_turn).source for _ in range(8)}) == 1


@dataclass
class Nearness:
    centre: int

    def __call__(self, x):
        return abs(x - self.centre)


def nearest(xs: list[int], centre: int) -> list[int]:
    key = Nearness(centre)
    xs.sort(key=Nearness(0))
    return [min(xs, key=key), max(1, 9, key=key), *sorted(xs, key=key), *sorted(xs, key=None), *xs]


def test_an_object_that_can_be_called_serves_as_a_key():
    agrees(nearest, ([9, -4, 1, 6], 7))


class Access(enum.IntFlag):
    READ, WRITE, RUN = 1, 2, 4


class Side(enum.Flag):
    LEFT, RIGHT, TOP = 1, 2, 8


class Level(enum.IntEnum):
    LOW, HIGH = 1, 2


class Suit(enum.Enum):
    CLUBS, HEARTS = 1, 2


def bits(access: Access, side: Side, level: Level) -> list[int]:
    flags = [int(~access), int(~Access.RUN), int(access & ~Access.READ), (~side | side).value]
    return [*flags, (~side).value, int(level | Level.HIGH), ~level]


def test_flags_and_integer_enums_have_pythons_bitwise_operators():
    agrees(bits, (Access.READ, Side.LEFT, Level.LOW), (Access(3), Side(10), Level.HIGH))


def same_counts(a: str, b: str) -> list[bool]:
    left, right = Counter(a), Counter(b)
    left["x"] -= 1
    return [left == right, right != left, left == dict(right), left == Counter()]


def test_counters_take_a_count_of_zero_for_no_count():
    agrees(same_counts, ("abx", "ba"), ("abx", "abc"), ("abxx", "ab"), ("xx", "x"), ("x", ""))


def as_an_int(x: cn.u64, way: int) -> int:
    if way == 0:
        return [5, 6, 7][x]
    if way == 4:
        return [5, 6, 7][np.uint64(x)]
    if way == 1:
        return pow(x, 3, 1000)
    return math.isqrt(x) if way == 2 else math.gcd(x, 6)


@pytest.mark.parametrize("way", range(5))
def test_a_uint64_is_never_taken_for_a_negative_int(way):
    agrees(as_an_int, (2, way))
    with pytest.raises(cn.KernelError, match=r"OverflowError.*uint64 is too large"):
        on_device(as_an_int, [(2**64 - 1, way)])


def in_bases(x: cn.u64, y: int) -> list[str]:
    return [hex(x), bin(x), hex(y), bin(y)]


def test_hex_and_bin_show_all_of_an_unsigned_number():
    agrees(in_bases, (2**64 - 2, -(2**63)), (5, 0))


def parsed(n: int) -> float:
    return float("-inf") if n else float("no inf")


def test_a_constant_that_is_no_float_fails_only_where_it_is_read():
    agrees(parsed, (1,))
    with pytest.raises(cn.KernelError, match="ValueError"):
        on_device(parsed, [(0,)])


@dataclass
class Point64:
    x: int


def number_as_key(n: int) -> int:
    return min([1, 2], key=n)


def optional_key(n: int) -> int:
    return min([1, 2], key=Nearness(2) if n else None)


def both_suits(suit: Suit) -> Suit:
    return suit | Suit.HEARTS


def listed_counts(text: str) -> bool:
    return [Counter(text)] == [Counter("a")]


def two_axes(n: int) -> int:
    return cn.thread_idx.xy


def point_plus(n: int) -> int:
    return Point64(n) + 1


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (number_as_key, "int cannot be called"),
        (optional_key, "this key may be None"),
        (both_suits, r"no Suit \| Suit"),
        (listed_counts, "Counters only on their own"),
        (two_axes, "no attribute 'xy'"),
        (point_plus, r"no Point64 \+ int"),
    ],
)
def test_what_would_differ_from_python_is_refused(function, words):
    with pytest.raises(cn.CompileError, match=words):
        _ = kernel_for(function).source


def key_of_nothing(totals: dict[str, int], names: set[str]) -> int:
    found = 0
    for key in []:
        found += totals[key] + (key in names)
        totals.pop(key, 0)
        names.discard(key)
    return found + len(totals) + len(names)


def test_an_item_of_a_list_that_stays_empty_may_be_a_strings_key():
    agrees(key_of_nothing, ({"a": 1}, {"b", "c"}))
