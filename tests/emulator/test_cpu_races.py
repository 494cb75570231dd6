"""Races in checked modules. tests/check/programs has the idioms, in whole programs."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import needs_cpu

import cunest as cn

pytestmark = needs_cpu

SOURCE = """
__global__ void onto_vector(cunest::vector<int>& all) {
    all.push_back(threadIdx.x);
}
__global__ void onto_bag(cunest::bag<int>& all) { all.push(threadIdx.x); }
__global__ void into_map(cunest::map<int, cunest::bag<int>>& all) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    all[i % 1000].push(i);
}
__global__ void into_rows(cunest::rows<int>& rows) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    auto row = rows.writer(i);
    for (int j = 0; j < i % 70; ++j) row.push_back(j);
}
__global__ void reuse(int* out) {
    int* own = new int(threadIdx.x);
    atomicAdd(out, *own);
    delete own;
}
__global__ void split(int* out) {
    if (threadIdx.x % 2) __syncthreads();
    else __syncthreads();
}

// Each step is a row of four numbers: what is done, and by which thread to which word, or a mask.
// Two cores' accesses at one instant can go unseen, so the blocks take turns. With no fence, the
// atomics on the last word order no memory.
__global__ void play(int* words, const int* steps, int count) {
    const int me = blockIdx.x * blockDim.x + threadIdx.x;
    while (atomicAdd(words + 3, 0) < blockIdx.x * blockDim.x) {}
    for (const int* step = steps; step < steps + 4 * count; step += 4) {
        volatile int* word = words + step[2];
        if (step[0] == 0 && step[1] == me) (void)*word;
        if (step[0] == 1 && step[1] == me) *word = step[3];
        if (step[0] == 2) __syncthreads();
        if (step[0] == 3 && step[1] >> threadIdx.x % 32 & 1) __syncwarp(step[1]);
    }
    atomicAdd(words + 3, 1);
}"""


@pytest.fixture(scope="module")
def kernels():
    return cn.Module(SOURCE, checked=True).kernels


def fault_of(launch, nest, *more):
    with nest, pytest.raises(cn.KernelError) as raised:
        launch(nest, *more), nest.synchronize()
    return raised.value


def test_threads_that_push_onto_one_vector_are_told_of_bags(kernels):
    error = fault_of(kernels.onto_vector[1, 256], cn.zeros(list[cn.i32]))
    assert (error.kind, error.line) == ("race", 3)
    assert "cn.Bag" in str(error)


def test_a_python_kernel_has_its_race_at_its_line():
    @cn.kernel(checked=True)
    def count(totals: list[int]) -> None:
        totals[cn.index() % 2] += 1

    error = fault_of(count.forall(64), cn.zeros(int, 2))
    line = count.__wrapped__.__code__.co_firstlineno + 2
    assert (error.kind, error.file, error.line) == ("race", __file__, line)
    assert f"the other access is at {__file__}:{line}" in str(error)


def test_python_threads_may_set_the_same_keys():
    @cn.kernel(checked=True)
    def note(last: dict[int, int], lists: dict[int, list[int]], most: list[float]) -> None:
        i = cn.index()
        last[i % 3] = i
        lists[i % 3] = [i, i]
        cn.atomic_max(most, 0, i / 2)

    last, lists, most = cn.zeros(dict[int, int]), cn.zeros(dict[int, list[int]]), cn.zeros(float, 1)
    with last, lists, most:
        note.forall(20_001)(last, lists, most)
        assert [i % 3 for _, i in sorted(last.to_host().items())] == [0, 1, 2]
        assert all(a == b for a, b in lists.to_host().values())
        assert most.to_host() == [10_000]


def test_a_block_at_two_barriers_has_both_lines(kernels):
    error = fault_of(kernels.split[1, 2], cn.zeros(cn.i32, 1))
    assert (error.kind, error.line) == ("bad-barrier", 21)
    assert str(error).endswith(":22")


def test_what_serves_many_threads_has_no_race(kernels):
    n = 40_000
    with (
        cn.zeros(cn.Bag[cn.i32]) as bag,
        cn.zeros(dict[cn.i32, cn.Bag[cn.i32]]) as index,
        cn.zeros(cn.Rows[cn.i32], n) as rows,
        cn.zeros(cn.i32, 1) as total,
    ):
        kernels.onto_bag[200, 200](bag)
        kernels.into_map[200, 200](index)
        kernels.into_rows[200, 200](rows)
        kernels.reuse[200, 200](total)
        assert sorted(bag.to_host()) == sorted([*range(200)] * 200)
        assert sorted(index.to_host()[7]) == [*range(7, n, 1000)]
        assert [len(row) for row in rows.to_host()] == [i % 70 for i in range(n)]
        assert total.to_host()[0] == 200 * sum(range(200))


READ, WRITE, BARRIER, MEET = range(4)
# Three lanes of one warp, one of the next, and one of another block.
THREADS = (0, 1, 2, 32, 64)
STEPS = st.lists(
    st.tuples(st.sampled_from([READ, WRITE]), st.sampled_from(THREADS), st.integers(0, 2))
    | st.tuples(st.just(BARRIER), st.just(0), st.just(0))
    | st.tuples(st.just(MEET), st.sampled_from([3, 6, 5, 7, -1]), st.just(0)),
    min_size=2,
    max_size=8,
)


def has_race(steps):
    """By the definition: each thread has the set of the accesses that happen before it."""
    known, accesses = {thread: set() for thread in THREADS}, []
    for number, (what, who, word) in enumerate(steps):
        if what in (READ, WRITE):
            for earlier, other, other_word in accesses:
                if word == other_word and WRITE in (what, other) and earlier not in known[who]:
                    return True
            accesses.append((number, what, word))
            known[who].add(number)
            continue
        group = (0, 1, 2, 32) if what == BARRIER else [t for t in (0, 1, 2) if who >> t & 1]
        union = set().union(*(known[thread] for thread in group))
        known |= {thread: set(union) for thread in group}
    return False


@settings(max_examples=400, deadline=None, derandomize=True)
@given(STEPS)
def test_races_are_those_of_happens_before(kernels, steps):
    table = np.array([(*step, number + 1) for number, step in enumerate(steps)], np.int32)
    with cn.zeros(cn.i32, 4) as words, cn.to_device(table.ravel()) as given_steps:
        kernels.play[2, 64](words, given_steps, len(steps))
        try:
            words.synchronize()
            found = None
        except cn.KernelError as error:
            found = error.kind
    assert found == ("race" if has_race(steps) else None)
