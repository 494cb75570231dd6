"""A type that is read from a value never changes a number in it."""

import math
from collections import deque
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cunest as cn
from cunest.schema.infer import infer
from cunest.schema.names import type_name

ODD = 2**53 + 1
F16, F32 = np.float16, np.float32


@pytest.mark.parametrize(
    "value",
    [
        [(1, 2, 0.5), (ODD, 3, 1.5), (0.5, 1, 1)],
        [[0.5], [], [-ODD]],
        [math.nan, ODD],
        [np.int64(ODD), 0.5],
        [np.int64(ODD), np.uint64(1)],
        [0.5, np.array(ODD)],
        [[0.5], range(ODD, ODD + 1)],
        [[0.5], deque([ODD])],
        [[[0.5]], deque([np.array([ODD])])],
        [np.array([0.5]), np.array([ODD])],
        [np.array([ODD]), np.array([1], np.uint64)],
        [np.array([0.5]), [ODD]],
        [np.ones((1, 1)), [[ODD]]],
    ],
    ids=repr,
)
def test_an_integer_that_no_float_holds_is_refused(value):
    with pytest.raises(cn.SchemaError, match=rf"would round -?{ODD}; .*dataclass"):
        cn.to_device(value)


def test_tuples_that_one_float_would_round_keep_a_type_for_each_item():
    edges = [(1, 2, 0.5), (ODD, 3, 1.5)]
    with cn.to_device(edges) as nest:
        assert repr(nest.to_host()) == repr(edges)


@pytest.mark.parametrize("number", [Fraction(1, 3), 10**400, 2**64 - 1], ids=type)
def test_so_is_any_other_such_number(number):
    with pytest.raises(cn.SchemaError, match="would round"):
        cn.to_device([0.5, number])


@pytest.mark.parametrize(
    ("value", "name"),
    [
        ([(1, 2, 0.5), (2**53, 2**80, 1.5)], "list[tuple[float64, float64, float64]]"),
        ([F32(1), 0.5, 2**24, math.inf, math.nan], "list[float32]"),
        ([np.int64(-1), np.uint64(1)], "list[float64]"),
        ([0.5, Fraction(1, 4), True], "list[float64]"),
        ([np.ones(1, F32), [0.5]], "list[NDArray[float32]]"),
        ([np.ones(1), np.array([-(2**63)])], "list[NDArray[float64]]"),
        ([F32(1), 0.1], "list[float64]"),
        ([F32(1), 2**24 + 1], "list[float64]"),
        ([F16(1), 70_000], "list[float64]"),
        ([np.ones(1, F32), [0.1]], "list[NDArray[float64]]"),
    ],
    ids=repr,
)
def test_the_usual_float_is_widened_only_if_it_would_round(value, name):
    assert type_name(infer(value)) == name
    with cn.to_device(value) as nest:
        np.testing.assert_array_equal(np.array(nest.to_host(), "f8"), np.array(value, "f8"))


def test_a_type_that_is_passed_still_rounds():
    with cn.to_device([ODD, 0.5], list[float]) as nest:
        assert nest.to_host() == [2**53, 0.5]


def test_a_device_array_is_not_rounded_to_the_dtype_of_the_first():
    with cn.to_device(np.array([0.5], F32)) as narrow, cn.to_device(np.array([0.1])) as wide:
        with cn.to_device([narrow.root, wide.root]) as both:
            assert [row.tolist() for row in both.to_host()] == [[0.5], [0.1]]
        wide.root[0] = 0.25
        with cn.to_device([narrow.root, wide.root]) as both:
            assert [row.dtype for row in both.to_host()] == [F32, F32]


def exact(number):
    return Fraction(number.item() if isinstance(number, np.generic) else number)


FINITE = {"allow_nan": False, "allow_infinity": False}
NUMBERS = st.one_of(
    st.integers(),
    st.integers(-(2**63), 2**63 - 1).map(np.int64),
    st.integers(0, 2**64 - 1).map(np.uint64),
    st.integers(-128, 127).map(np.int8),
    st.floats(**FINITE),
    st.floats(width=32, **FINITE).map(F32),
    st.floats(width=16, **FINITE).map(F16),
)


@given(st.lists(NUMBERS, min_size=1, max_size=4), st.booleans())
def test_any_numbers_come_back_equal_or_are_refused(numbers, as_arrays):
    rows = [np.array([n]) if as_arrays and isinstance(n, np.generic) else [n] for n in numbers]
    try:
        nest = cn.to_device(rows)
    except cn.SchemaError:
        assert any(Fraction(float(n)) != exact(n) for n in numbers)
    except cn.DataError as error:
        complaint = str(error)
        assert "out of range" in complaint or "expected" in complaint
    else:
        with nest:
            assert [exact(row[0]) for row in nest.to_host()] == list(map(exact, numbers))
