"""CUDA's language, against NumPy and plain Python. On a GPU, these confirm the expected answers."""

import itertools
import math
from contextlib import ExitStack
from statistics import NormalDist

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ROOT, needs_cpu

import cunest as cn
from cunest.nest import Nest

words = st.integers(0, 2**32 - 1)
quick = settings(max_examples=25)


@pytest.fixture(scope="module")
def kernels():
    return cn.Module(ROOT / "tests/sources/language.cu").kernels


def run(launch, *args):
    """Gives each array argument as the kernel left it."""
    with ExitStack() as stack:
        args = [
            stack.enter_context(cn.to_device(arg)) if isinstance(arg, np.ndarray) else arg
            for arg in args
        ]
        launch(*args)
        return [arg.to_host() for arg in args if isinstance(arg, Nest)]


def signed(word, bits=32):
    word %= 1 << bits
    return word - (word >> (bits - 1) << bits)


@quick
@given(st.tuples(*[st.integers(1, 4)] * 3), st.tuples(*[st.integers(1, 7)] * 3))
def test_each_thread_runs_once_with_its_own_coordinates(kernels, grid, block):
    expected = list(itertools.product(*map(range, grid[::-1] + block[::-1])))
    (out,) = run(kernels.coordinates[grid, block], np.full(6 * len(expected), -1, "i4"))
    assert [tuple(row) for row in out.reshape(-1, 6)] == expected


@pytest.mark.parametrize("threads", [1, 33, 256, 1024])
def test_barriers_order_dynamic_shared_memory(kernels, threads):
    values = np.random.default_rng(threads).integers(-99, 99, (9, threads), "i4")
    (sums,) = run(kernels.prefix_sums[9, threads, None, 4 * threads], values.ravel())
    assert np.array_equal(sums.reshape(9, threads), values.cumsum(axis=1))


@pytest.mark.parametrize("survivors", [1, 32, 96])
def test_a_barrier_does_not_wait_for_threads_that_have_ended(kernels, survivors):
    (out,) = run(kernels.reverse_survivors[1, 128], np.zeros(survivors, "i4"), survivors)
    assert list(out) == [1000 + i for i in reversed(range(survivors))]


@quick
@given(st.lists(st.integers(0, 2), min_size=1, max_size=80))
def test_barriers_count_votes(kernels, votes):
    n = len(votes)
    _, out = run(kernels.block_votes[1, n], np.array(votes, "i4"), np.zeros(3 * n, "i4"))
    assert list(out) == [np.count_nonzero(votes), all(votes), any(votes)] * n


@quick
@given(st.integers(0, 31), st.sampled_from([2, 8, 16, 32]))
def test_shuffles_stay_within_their_width(kernels, operand, width):
    _, out = run(kernels.shuffles[1, 64], np.arange(64.0), np.zeros(256), operand, width)
    for i, row in enumerate(out.reshape(64, 4)):
        first = i - i % width
        assert list(row) == [
            first + operand % width,
            i - operand if i - operand >= first else i,
            i + operand if i + operand < first + width else i,
            i ^ operand if i ^ operand < first + width else i,
        ]


@quick
@given(st.lists(st.tuples(st.integers(0, 4), st.integers(-2, 2)), min_size=32, max_size=32))
def test_groups_of_lanes_work_apart(kernels, lanes):
    keys, values = np.array(lanes, "i4").T
    *_, out = run(kernels.groups[1, 32], keys, values, np.zeros(7 * 32, "i8"))
    for key, row in zip(keys, out.reshape(32, 7), strict=True):
        members = [lane for lane in range(32) if keys[lane] == key]
        own, mask = values[members], sum(1 << lane for lane in members)
        assert list(row) == [
            mask,
            sum(1 << lane for lane in members if values[lane] > 0),
            own[0],
            all(own > 0),
            any(own > 0),
            mask if len(set(own)) == 1 else 0,
            min(own) + sum(own),
        ]


@needs_cpu
def test_the_active_mask_is_one_lane_unless_lanes_are_gathered(kernels, monkeypatch):
    monkeypatch.delenv("CUNEST_CPU_WARPS", raising=False)
    (alone,) = run(kernels.active_lanes[1, 40], np.zeros(40, "u4"))
    assert list(alone) == [1 << i % 32 for i in range(40)]
    monkeypatch.setenv("CUNEST_CPU_WARPS", "gather")
    (gathered,) = run(kernels.active_lanes[1, 40], np.zeros(40, "u4"))
    branch = [(i // 32, i % 3 == 0) for i in range(40)]
    assert list(gathered) == [
        sum(1 << j % 32 for j in range(40) if branch[j] == branch[i]) for i in range(40)
    ]


@pytest.mark.parametrize("workers", ["1", "5"])
def test_atomics_lose_nothing(kernels, workers, monkeypatch):
    monkeypatch.setenv("CUNEST_CPU_THREADS", workers)
    values = np.random.default_rng(1).integers(-5000, 5000, 61 * 64, "i4")
    results = np.zeros(7, "i4"), np.zeros(2, "u4"), np.zeros(1)
    _, ints, wraps, total = run(kernels.atomics[61, 64], values, *results)
    assert list(ints) == [
        *(values.sum(), -values.sum(), values.min(), values.max()),
        *(np.bitwise_or.reduce(values & 0xFF0), np.bitwise_xor.reduce(values), 2 * values.size),
    ]
    assert list(wraps) == [values.size % 100, -values.size % 100]
    assert total[0] == values.sum() / 2


@pytest.mark.parametrize("way", range(9))
def test_a_thread_may_spin_on_a_later_thread_of_its_block(kernels, way):
    _, order = run(kernels.relay[1, 128], np.zeros(1, "i4"), np.zeros(4, "i4"), way)
    assert list(order) == [96, 64, 32, 0]


@given(words, words)
def test_integer_intrinsics(kernels, a, b):
    (out,) = run(kernels.bit_tricks[1, 1], a, b, np.zeros(14, "i8"))
    both, pair = b << 32 | a, (b << 32 | a).to_bytes(8, "little")
    assert list(out) == [
        *(a.bit_count(), 32 - a.bit_length(), (a & -a).bit_length(), int(f"{a:032b}"[::-1], 2)),
        *(a * b >> 32, signed(a) * signed(b) >> 32),
        *((a % 2**24) * (b % 2**24) % 2**32, signed(signed(a, 24) * signed(b, 24))),
        *((both << b % 32 >> 32) % 2**32, (both >> b % 32) % 2**32, abs(a - b)),
        int.from_bytes(bytes(pair[i] for i in (0, 4, 1, 7)), "little"),
        *(min(a, b), max(signed(a), signed(b))),
    ]


def test_math_that_the_c_library_lacks(kernels):
    xs = np.array([2.0**-40, 0.001, 0.25, 0.4, 0.5, 0.6, 0.75, 0.999])
    _, out = run(kernels.special_functions[1, xs.size], xs, np.zeros(8 * xs.size))
    normal = NormalDist()
    for x, row in zip(xs, out.reshape(-1, 8), strict=True):
        expected = [x**-0.5, math.sin(7 * math.pi * x), math.cos(7 * math.pi * x)]
        expected += [normal.inv_cdf(x) / math.sqrt(2), normal.cdf(x), normal.inv_cdf(x)]
        expected += [x ** (-1 / 3), math.hypot(x, 1, 2)]
        assert list(row) == pytest.approx(expected, rel=1e-12, abs=1e-14)


@quick
@given(
    st.lists(
        st.floats(allow_nan=False, width=32) | st.floats(-2, 2, width=32), min_size=1, max_size=64
    )
)
def test_conversions_round_and_saturate(kernels, numbers):
    xs = np.array([*numbers, 0.5, 1.5, -2.5, 65519.9, 65520, 2.0**-25, 3 * 2.0**-25, 2047.5], "f4")
    n = xs.size
    results = np.zeros(4 * n, "i4"), np.zeros(n, "u2"), np.zeros(n, "f4")
    _, whole, halves, back = run(kernels.conversions[1, n], xs, *results)
    rounded = np.stack([f(xs.astype("f8")) for f in (np.rint, np.trunc, np.ceil, np.floor)], axis=1)
    assert np.array_equal(whole.reshape(n, 4), rounded.clip(-(2**31), 2**31 - 1))
    with np.errstate(over="ignore"):
        assert np.array_equal(halves, xs.astype("f2").view("u2"))
        assert np.array_equal(back, xs.astype("f2").astype("f4"))


def test_nan_converts_to_zero_or_the_top_bit(kernels):
    (out,) = run(kernels.convert_nan[1, 1], math.nan, math.nan, np.zeros(8, "u8"))
    assert list(out) == [0, 0, 2**31, 2**31, *[2**63] * 4]


def test_vector_types_have_cudas_sizes_and_alignments(kernels):
    (out,) = run(kernels.vector_types[1, 1], np.zeros(9, "i4"))
    assert list(out) == [301, 404, 404, 808, 1204, 1616, 1204, 1616, 5]


@needs_cpu
def test_printf_reaches_standard_output(kernels, capfd):
    kernels.greet[2, 1](7)
    cn.synchronize()
    assert capfd.readouterr().out == "hello 7 0.5\n" * 2


@needs_cpu
def test_a_warp_stores_to_volatile_memory_in_step(kernels):
    """A GPU no longer promises this."""
    values = np.random.default_rng(0).integers(-99, 99, 64, "i4")
    (out,) = run(kernels.in_step[1, 64], values)
    assert list(out) == [values.sum(), *values.reshape(2, 32).cumsum(axis=1).ravel()[1:]]


def test_a_loop_on_volatile_memory_lets_the_other_threads_run(kernels):
    (out,) = run(kernels.poll_volatile[1, 96], np.zeros(2, "i4"))
    assert list(out) == [2, 7]
