"""Allocation in kernels."""

import re
from contextlib import suppress

import heap_stress
import numpy as np
import pytest
from heap_validator import CLASS_BYTES, validate
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.typing import NDArray
from support import ON_GPU, ROOT, needs_cpu, needs_gpu, run_isolated

import cunest as cn
from cunest.devices.select import get_device

SOURCE = ROOT / "tests/sources/heap.cu"
KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
MIXED = 0
LIMIT = GIB if ON_GPU else 64 * MIB


@pytest.fixture(scope="module")
def module():
    return cn.Module(SOURCE)


@pytest.fixture(scope="module")
def kernels(module):
    return module.kernels


def words(values):
    return cn.to_device(np.array(values, np.uint64))


def slots(n, **options):
    return cn.to_device(np.zeros(n, np.uint64), **options)


def grown(nest, since):
    """The blocks that the nest has gained since `validate` gave that, as address: size."""
    addresses, sizes = validate(nest)
    new = ~np.isin(addresses, since[0])
    return dict(zip(addresses[new].tolist(), sizes[new].tolist(), strict=True))


def test_blocks_of_every_size_are_distinct_exact_and_freed(kernels):
    edges = [size + step for size in [*CLASS_BYTES, 64 * KIB, 4 * MIB] for step in (-1, 0, 1)]
    sizes = [0, 1, *edges, 9 * MIB] * 3
    with slots(len(sizes)) as nest, words(sizes) as asked:
        before = validate(nest)
        kernels.fill_sizes.forall(len(sizes))(nest, asked)
        assert grown(nest, before) == dict(zip(nest.to_host().tolist(), sizes, strict=True))
        kernels.thin.forall(len(sizes))(nest, 0)
        assert grown(nest, before) == {}


def test_one_block_may_take_gigabytes(kernels):
    with slots(1) as nest, words([5 * GIB + 3 if ON_GPU else GIB + 3]) as asked:
        before = validate(nest)
        kernels.fill_sizes[1, 1](nest, asked)
        assert list(grown(nest, before).values()) == asked.to_host().tolist()
    cn.trim()


def test_every_entry_point_uses_the_nest(kernels):
    with slots(16) as nest:
        before = validate(nest)
        kernels.every_way_in[1, 1](nest)
        addresses, blocks = nest.to_host().tolist()[1:], grown(nest, before)
        asked = [1, 21, 5, 31, 33, 4, 36, 8, 40, 256, 768, 256, 512, 16]
        assert [blocks[address] for address in addresses[:-1]] == asked
        assert len(blocks) == 15
        assert all(address % 256 == 0 for address in addresses[9:13])
        kernels.every_way_out[1, 1](nest)
        assert nest.to_host()[0] == 4
        assert grown(nest, before) == {}


@pytest.mark.parametrize("size", [24, 20_000, 70_000])
def test_calloc_zeroes_memory_that_was_used(kernels, size):
    with slots(1, limit=256 * KIB) as nest:
        kernels.zeroed_again[1, 1](nest, size, 3 * 128 * KIB // size + 1)
        assert nest.to_host()[0] == 0


def test_absurd_sizes_give_null(kernels):
    with words([1 << 33, 2**64 - 1, 1 << 50, 1 << 39]) as nest:
        kernels.ask_too_much[1, 1](nest)
        with pytest.raises(cn.OutOfMemory):
            nest.synchronize()
        assert nest.to_host().tolist() == [0, 0, 0, 0]
        assert nest.stats().failed_allocations == 4
        assert nest.stats().reserved_bytes <= 256 * KIB


def test_realloc_stays_in_place_where_it_fits(kernels):
    sizes = [130, 160, 1, 161, 200 * KIB, 256 * KIB, 70 * KIB, 900 * KIB]
    with slots(len(sizes)) as nest, words(sizes) as asked:
        nest.reserve(2 * MIB)
        kernels.resize[1, 1](nest, asked)
        a, b, c, d, e, f, g, h = nest.to_host().tolist()
        assert a == b == c != d != e == f == g == h > 1


@settings(max_examples=25)
@given(st.lists(st.integers(0, 22).flatmap(lambda n: st.integers(0, 1 << n)), min_size=1))
def test_realloc_keeps_contents_even_when_it_fails(kernels, sizes):
    with slots(len(sizes), limit=3 * MIB) as nest, words(sizes) as asked:
        before = validate(nest)
        kernels.resize[1, 1](nest, asked)
        with suppress(cn.OutOfMemory):
            nest.synchronize()
        results = nest.to_host().tolist()
        assert 1 not in results
        served = [pair for pair in zip(results, sizes, strict=True) if pair[0]]
        assert grown(nest, before) == dict(served[-1:])
        assert nest.stats().failed_allocations == len(sizes) - len(served)


def test_kernels_free_and_reallocate_uploaded_blocks(kernels):
    rows = [np.arange(n % 90, dtype=np.int32) for n in range(20_000)]
    with cn.to_device(rows) as nest:
        kernels.clear_rows.forall(len(rows))(nest, 50)
        validate(nest)
        for row, back in zip(rows[::97], nest.to_host()[::97], strict=True):
            assert back.tolist() == [*row[:50], *[0] * (50 - len(row))]
        kernels.clear_rows.forall(len(rows))(nest, 0)
        assert len(validate(nest)[0]) == 2  # the root and its elements
        cn.trim()
        assert nest.stats().reserved_bytes <= 2 * MIB


def test_lanes_of_a_warp_may_wait_for_growth_at_different_times(kernels):
    count, steps = (1 << 15 if ON_GPU else 64), np.arange(20_000, dtype=np.uint32)
    with cn.zeros(NDArray[np.int32], count) as nest:
        kernels.grow_unevenly[count // 64, 64](nest)
        for i in range(0, count, count // 64 + 1):
            chosen = ((steps * np.uint32(2654435761) + np.uint32(i)) >> 9) % (1 + i % 7) == 0
            assert np.array_equal(nest.root[i].to_host(), steps[chosen])
        assert nest.stats().live_blocks == count + 2


@pytest.mark.parametrize(("size", "share"), [(64, 0.95), (MIXED, 0.90), (100 * KIB, 0.75)])
def test_a_limit_is_nearly_all_handed_out_and_again_after_freeing(kernels, size, share):
    count = LIMIT // (size or 600) + 100
    with cn.zeros(cn.u64, count) as table, slots(1, limit=LIMIT) as nest:
        for _ in range(2):
            kernels.fill.forall(count)(table, size, owner=nest)
            with pytest.raises(cn.OutOfMemory, match=f"its limit is {LIMIT:,}"):
                nest.synchronize()
            stats = nest.stats()
            assert share * LIMIT <= stats.live_bytes <= stats.reserved_bytes <= LIMIT
            validate(nest)
            kernels.thin.forall(count)(table, 0, owner=nest)
            assert nest.stats().live_blocks == 2


def test_exhaustion_is_reported_once_with_the_request(kernels):
    with slots(100, limit=MIB) as nest:
        kernels.fill.forall(100)(nest, 30_000)
        with pytest.raises(MemoryError, match=r"30,000 bytes.*1,048,576"):
            nest.to_host()
        served = np.count_nonzero(nest.to_host())
        assert served == 28
        assert nest.stats().failed_allocations == 100 - served


@pytest.mark.parametrize("limit", [None, 20 * MIB])
def test_holes_are_reused_before_the_nest_grows(kernels, limit):
    count = 1 << 18
    with slots(count, limit=limit) as nest:
        kernels.fill.forall(count)(nest, 64)
        kernels.thin.forall(count)(nest, 64)
        cn.trim()
        reserved = nest.stats().reserved_bytes
        kernels.fill.forall(count)(nest, 64)
        assert len(validate(nest)[0]) == count + 2
        assert nest.stats().reserved_bytes == reserved


def test_a_large_block_grows_a_large_nest_by_its_own_size(kernels):
    with slots(5) as nest:
        kernels.fill[5, 1](nest, 64 * MIB)
        assert 320 * MIB < nest.stats().live_bytes < nest.stats().reserved_bytes < 321 * MIB


def test_freed_memory_moves_between_size_classes(kernels):
    with cn.zeros(cn.u64, 1 << 18) as table, slots(1, limit=8 * MIB) as nest:
        for size in (48, 4096, 64 * KIB, 1000, 7 * MIB, 128):
            count = 7 * MIB // size
            kernels.fill[count, 1](table, size, owner=nest)
            assert nest.stats().live_bytes >= count * size
            kernels.thin.forall(count)(table, 0, owner=nest)
        validate(nest)


def test_freed_memory_moves_to_other_nests_and_back_to_the_driver(kernels):
    with slots(4096) as nest:
        start = cn.memory_in_use()
        kernels.fill.forall(4096)(nest, 8192)
        nest.synchronize()
        assert cn.memory_in_use() >= start + 32 * MIB
        kernels.thin.forall(4096)(nest, 0)
        nest.synchronize()
        cn.trim()
        assert cn.memory_in_use() <= start + 2 * 64 * KIB
        kernels.fill.forall(4096)(nest, 8192)
        assert len(validate(nest)[0]) == 4096 + 2


def test_a_tight_nest_never_fails_while_it_has_room(kernels):
    with slots(1, limit=4 * MIB) as nest:
        kernels.churn[32, 256](nest, 50, 256)
        assert nest.to_host()[0] == 0
        validate(nest)


def test_reserve_sets_memory_aside_and_trim_leaves_it(kernels):
    with slots(1000, limit=64 * MIB) as nest:
        nest.reserve(20 * MIB)
        reserved = nest.stats().reserved_bytes
        assert 20 * MIB <= reserved <= 21 * MIB
        nest.reserve(20 * MIB)
        cn.trim()
        kernels.fill.forall(1000)(nest, 4096)
        assert nest.stats().reserved_bytes == reserved
        with pytest.raises(cn.OutOfMemory, match="limit"):
            nest.reserve(65 * MIB)
        nest.reserve(64 * MIB)
        assert nest.stats().reserved_bytes > 63 * MIB
        validate(nest)


def test_the_owner_is_the_named_nest_else_the_first_else_the_modules(module, kernels):
    with slots(1) as first, slots(1) as second, slots(1) as third:
        kernels.leak_beside[1, 1](first, second, 11)
        kernels.leak_beside[1, 2](first, second, 22, owner=second)
        kernels.leak_beside[1, 1](second, first, 33, owner=third)
        kernels.leak[1, 1](44)
        found = [[leak.size for leak in n.leaks()] for n in (first, second, third, module.heap)]
        assert found == [[11], [22, 22], [33], [44]]


def test_ten_thousand_small_nests_are_open_at_once(kernels):
    start = cn.memory_in_use()
    nests = [cn.to_device([[i], [1, 2, 3]]) for i in range(10_000)]
    assert cn.memory_in_use() - start <= len(nests) * 256 * KIB
    kernels.leak[1, 1](5, owner=nests[-1])
    assert nests[-1].stats().reserved_bytes <= 256 * KIB
    assert [nest.to_host()[0] for nest in nests[::999]] == [[i] for i in range(0, 10_000, 999)]
    nests.clear()
    assert cn.memory_in_use() == start
    cn.trim()


@needs_gpu
def test_one_launch_grows_a_nest_to_20_gib(kernels):
    count = 20 * GIB // 4096
    if get_device().total_memory < 32 * GIB:
        pytest.skip("needs 32 GiB")
    with cn.zeros(cn.u64, count) as nest:
        kernels.fill.forall(count)(nest, 4096)
        assert nest.stats().live_bytes >= 20 * GIB
    cn.trim()


def test_random_work_in_two_nests_loses_and_shares_nothing():
    heap_stress.run(400_000, threads=2048, rounds=20, slots=8192, largest_exponent=9)


@needs_cpu
def test_random_work_with_whole_warps_on_several_threads(monkeypatch):
    monkeypatch.setenv("CUNEST_CPU_WARPS", "gather")
    monkeypatch.setenv("CUNEST_CPU_THREADS", "6")
    heap_stress.run(300_000, threads=2048, rounds=20, slots=8192, largest_exponent=9, seed=7)


MISUSES = [
    (0, 64, 0, "double-free"),
    (0, 100 * KIB, 0, "double-free"),
    (0, 0, 0, "double-free"),
    (1, 64, 0, "invalid-free"),
    (1, 100 * KIB, 0, "invalid-free"),
    (1, 0, 0, "invalid-free"),
    (2, 64, 4096, "invalid-free"),
    (3, 64, 1 << 40, "heap-exhausted"),
    (4, 64, 0, "double-free"),
]


@pytest.mark.parametrize(("how", "size", "word", "kind"), MISUSES)
def test_misuse_of_the_heap_is_a_kernel_error_that_names_it(module, how, size, word, kind):
    output = run_isolated(f"""
        import pathlib, numpy as np, cunest as cn
        kernel = cn.Module(pathlib.Path({str(SOURCE)!r})).kernels.misuse
        nest = cn.to_device(np.full(8, {word}, np.uint64))
        kernel[1, 1](nest, {how}, {size})
        try:
            nest.synchronize()
        except cn.KernelError as error:
            print(error.kind, error)
        nest.close()
        print("in use:", cn.memory_in_use() < 1 << 17)
    """)
    assert re.match(rf"{kind} {kind}: thread \(0, 0, 0\) of block", output), output
    assert output.endswith("in use: True\n")
