"""Code that is quicker where the translator can tell that it gives the same answer."""

import numpy as np
import pytest
from numpy.typing import NDArray
from python_kernels import agrees, kernel_for

import cunest as cn


def middle_of(low: int, high: int) -> int:
    return (low + high) // 2


def never_negative(xs: list[int], n: int) -> list[int]:
    found = [xs[middle_of(0, len(xs))], xs[n % len(xs)]]
    for i in range(len(xs) // 2):
        found.append(xs[2 * i + 1])
    return found


def given(xs: list[int], n: int) -> int:
    return xs[n + 1]


def lowered_in_a_loop(xs: list[int], n: int) -> int:
    i = j = total = 0
    for _ in range(3):
        total += xs[j]
        j = i
        i = n
    return total


def counted_down(xs: list[int], n: int) -> list[int]:
    return [xs[i] for i in range(1, n, -1)]


def a_remainder(xs: list[int], n: int) -> int:
    return xs[7 % n]


def at(xs: list[int], i: int) -> int:
    return xs[i]


def in_one_of_two_calls(xs: list[int], n: int) -> int:
    return at(xs, 0) + at(xs, middle_of(1, n))


def test_an_index_that_cannot_be_negative_is_not_tested_for_that():
    agrees(never_negative, ([5, 6, 7, 8], -3), ([5], 2))
    assert "py::at(xs_" not in kernel_for(never_negative).source


@pytest.mark.parametrize(
    "function", [given, lowered_in_a_loop, counted_down, a_remainder, in_one_of_two_calls]
)
def test_an_index_that_may_be_negative_counts_from_the_end(function):
    agrees(function, ([5, 6, 7, 8], -3), ([5, 6, 7, 8], 2))


@cn.kernel
def add_up(a: NDArray[np.int32], b: NDArray[np.uint64], c: list[cn.f32], d: list[float]) -> None:
    cn.atomic_add(a, 0, -2)
    cn.atomic_add(b, 0, 2**33)
    cn.atomic_add(c, 0, 0.5)
    cn.atomic_add(d, 0, 0.25)
    own = [1]
    cn.atomic_add(own, 0, 2)
    (old := cn.atomic_add(a, 1, own[0]))
    cn.atomic_max(a, 2, old)


def test_an_atomic_whose_result_is_unused_adds_all_the_same():
    with (
        cn.to_device(np.zeros(3, np.int32)) as a,
        cn.to_device(np.zeros(1, np.uint64)) as b,
        cn.to_device([0], list[cn.f32]) as c,
        cn.to_device([0.0]) as d,
    ):
        add_up.forall(1000)(a, b, c, d)
        totals = [list(each.to_host()) for each in (a, b, c, d)]
    assert totals == [[-2000, 3000, 2997], [1000 << 33], [500], [250]]
    assert add_up.source.count("py::reduce_add") == 5
