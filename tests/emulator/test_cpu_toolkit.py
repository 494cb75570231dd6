"""16-bit floats, cuRAND and CUB in modules. On a GPU, these confirm the expected answers."""

from contextlib import ExitStack
from functools import cache

import numpy as np
import pytest
from compilers import needs_curand
from scipy import stats
from support import ROOT, needs_cpu

import cunest as cn
from cunest.compile.cpu import headers
from cunest.nest import Nest

both_builds = pytest.mark.parametrize("checked", [False, True])


@cache
def kernels(name, checked=False):
    return cn.Module(ROOT / f"tests/sources/{name}.cu", checked=checked).kernels


def run(launch, *args):
    """Gives each array argument as the kernel left it."""
    with ExitStack() as stack:
        args = [
            stack.enter_context(cn.to_device(arg)) if isinstance(arg, np.ndarray) else arg
            for arg in args
        ]
        launch(*args)
        return [arg.to_host() for arg in args if isinstance(arg, Nest)]


def numbers(count):
    return np.random.default_rng(count).integers(-50, 50, count).astype(np.int32)


def rounded(x, positive):
    """By search among a format's values from 0 up. The last is the first that overflows."""
    size = np.minimum(np.abs(x).astype(np.float64), positive[-1])
    below = np.searchsorted(positive, size, "right") - 1
    above = np.searchsorted(positive, size, "left")
    down, up = size - positive[below], positive[above] - size
    nearest = np.where((down < up) | ((down == up) & (below % 2 == 0)), below, above)
    below = np.where(np.isinf(x), below, np.minimum(below, len(positive) - 2))
    picks = [nearest, below, np.where(x > 0, above, below), np.where(x > 0, below, above)]
    return np.copysign(np.append(positive[:-1], np.inf)[np.array(picks)], x)


def test_floats_round_to_16_bits_in_each_direction():
    halves = np.append(np.arange(0x7C00, dtype=np.uint16).view(np.float16), 2.0**16)
    bfloats = (np.arange(0x7F80, dtype=np.uint32) << 16).view(np.float32)
    bfloats = np.append(bfloats.astype(np.float64), 2.0**128)
    ties = np.concatenate([(each[1:] + each[:-1]) / 2 for each in (halves, bfloats)])
    x = np.concatenate([halves, bfloats[:-1], ties, [np.inf]]).astype(np.float32)
    x = np.concatenate([x, np.nextafter(x, 0), np.nextafter(x, np.inf)])
    x = np.concatenate([x, -x])
    out = np.zeros(4 * len(x), np.float32)
    _, *results = run(kernels("narrow_floats").round_all[1, 32], x, out, out, len(x))
    for result, positive in zip(results, (halves, bfloats), strict=True):
        np.testing.assert_array_equal(result.reshape(4, -1), rounded(x, positive))


@both_builds
def test_pairs_of_halves_compute_as_numpy_does(checked):
    a, b = np.random.default_rng(1).normal(0, 8, (2, 512)).astype(np.float16)
    b[::50] = np.nan
    fused = (a.astype(np.float64) * b + a).astype(np.float16)
    swapped = a.reshape(-1, 2)[:, ::-1].ravel()
    expected = [a + b, a - b, a * b, fused, np.fmax(a, b), a < b, ~(a < b), swapped]
    launch = kernels("narrow_floats", checked).pairs[1, 32]
    *_, out = run(launch, a, b, np.zeros(8 * 512, np.float16), 256)
    np.testing.assert_array_equal(out.reshape(8, -1), np.array(expected, np.float16))


def test_pairs_of_bfloats_are_shuffled_and_added_atomically():
    (out,) = run(kernels("narrow_floats").totals[1, 64], np.zeros(4, np.float32))
    assert list(out) == [64, 96, 2.0**60 + 2.0**53, -3]


@needs_curand
def test_generators_give_their_published_values():
    (words,) = run(kernels("random").philox[1, 1], np.zeros(4, np.uint32))
    # Philox4x32-10 with a counter and a key of zero.
    assert list(words) == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]
    (uniform,) = run(kernels("random").mrg[1, 1], np.zeros(2))
    np.testing.assert_allclose(uniform, [0.1270111220, 0.3185275654], atol=1e-9)


@needs_curand
@both_builds
def test_xorwow_skips_ahead_to_where_its_recurrence_leads(checked):
    launch = kernels("random", checked).xorwow[1, 2]
    state, out = run(launch, np.zeros(6, np.uint32), np.zeros(8, np.uint32), 1000)
    *v, d = map(int, state)
    draws = []
    for _ in range(1004):
        t = v[0] ^ v[0] >> 2
        v, d = [*v[1:], (v[4] ^ v[4] << 4 ^ t ^ t << 1) % 2**32], d + 362437
        draws.append((v[4] + d) % 2**32)
    assert len(set(draws)) > 1000
    assert list(out) == draws[:4] + draws[1000:]


@needs_curand
def test_distributions_have_their_shapes():
    out = np.zeros(32 * 200, np.float32)
    normal, poisson = run(kernels("random").distributions[1, 32], out, out, 200)
    assert stats.kstest(normal, "norm").pvalue > 0.001
    assert (poisson.mean(), poisson.std()) == pytest.approx((100, 10), abs=1)


@both_builds
def test_blocks_reduce_and_scan(checked):
    x = numbers(240)
    outputs = np.zeros(3, np.int32), np.zeros(480, np.int32), np.zeros(80, np.uint32)
    launch = kernels("block_algorithms", checked).reduce_and_scan[1, (40, 2)]
    _, sums, scans, lines = run(launch, x, *outputs)
    assert list(sums) == [x.sum(), x[:37].sum(), x.sum()]
    assert list(scans) == [*x.cumsum(), *(1000 + x.cumsum() - x)]
    expected = [5]
    for thread in range(79):
        expected.append((expected[-1] * (int(x[thread]) | 1) + thread) % 2**32)
    assert list(lines) == expected


@both_builds
def test_warps_reduce_and_scan(checked):
    x = numbers(64)
    _, out = run(kernels("block_algorithms", checked).warps[1, 64], x, np.zeros(256, np.int32))
    eights, segments, scans, totals = out.reshape(4, 64)
    heads = sorted({32, *range(0, 64, 5)})
    assert list(eights[::8]) == list(x.reshape(8, 8).sum(1))
    assert list(segments[heads]) == list(np.add.reduceat(x, heads))
    assert list(scans) == list(x.reshape(4, 16).cumsum(1).ravel() - x)
    assert list(totals) == list(x.reshape(4, 16).sum(1).repeat(16))


@both_builds
def test_blocks_load_sort_and_store(checked):
    x = numbers(170).astype(np.float32) / 4
    outputs = np.zeros(170, np.float32), np.zeros(170, np.int32), np.zeros(192, np.int32)
    algorithms = kernels("block_algorithms", checked)
    _, keys, places, low_bits = run(algorithms.sort[1, 64], x, *outputs, 170)
    assert list(places) == list(np.argsort(-x, kind="stable"))
    assert list(keys) == list(x[places])
    assert list(low_bits) == sorted(range(192), key=lambda key: key & 0b1110)
    y = numbers(192)
    (merged,) = run(algorithms.merge_sort[1, 64], y, 100)
    assert list(merged) == [*sorted(y[:100]), *y[100:]]


@both_builds
def test_tiles_of_several_warps(checked):
    x = numbers(256)
    _, out = run(kernels("tiles", checked).tiles[1, 256], x, np.zeros(768, np.int32))
    expected = [x.reshape(2, 128).sum(1), x[[70, 198]], [0, 1]]
    assert list(out) == list(np.repeat(expected, 128))


def test_a_tile_reduces_only_the_threads_that_exist():
    (out,) = run(kernels("tiles").short_tile[1, 16], np.zeros(16, np.int32))
    assert list(out) == [sum(range(16))] * 16


@needs_cpu
def test_what_a_module_cannot_use_is_named():
    with pytest.raises(cn.CompileError, match=r"not supported on the CPU: mma\.h"):
        cn.Module("#include <mma.h>\n__global__ void k() {}")
    module = cn.Module("__global__ void k(float* p) { *p = tex2D<float>(1, 0, 0); }")
    with pytest.raises(cn.KernelError, match="only a whole program can create"):
        run(module.kernels.k[1, 1], np.zeros(1, np.float32))


@needs_cpu
def test_a_missing_package_is_named_with_its_remedy(monkeypatch):
    monkeypatch.setattr(headers, "find_curand", lambda: None)
    with pytest.raises(cn.CompileError, match=r":2: cuRAND's .* pip install 'cunest\[check\]'$"):
        cn.Module("\n#include <curand_kernel.h>\n__global__ void k() {}")
