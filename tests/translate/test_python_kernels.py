"""How a Python kernel is launched, how it fails, and where it can be defined."""

from __future__ import annotations

import inspect
import pickle
from dataclasses import dataclass, field
from typing import Annotated

import numpy as np
import pytest
from heap_validator import validate
from numpy.typing import NDArray

import cunest as cn

pytestmark = pytest.mark.usefixtures("each_device")


@dataclass
class Trace:
    samples: NDArray[np.float32]
    peaks: list[cn.i32] = field(default_factory=list)


@cn.kernel
def find_peaks(traces: list[Trace], level: float) -> None:
    trace = traces[cn.index()]
    for j, sample in enumerate(trace.samples):
        if sample > level:
            trace.peaks.append(j)


def some_traces(count):
    return [Trace(each) for each in np.random.default_rng(0).random((count, 9), np.float32)]


def test_exactly_so_many_threads_run_and_python_is_the_oracle():
    traces = some_traces(300)
    with cn.to_device(traces) as nest:
        graph = cn.Graph()
        with graph:
            find_peaks.forall(7)(nest, 0.1)
        find_peaks.forall(259)(nest, 0.5)
        find_peaks.forall(nest.root)(nest, 0.9)
        find_peaks.forall((2, 3))(nest, 0.7)
        find_peaks[2, 5](nest, 0.2)
        graph.launch()
        for count, level in [(259, 0.5), (traces, 0.9), ((2, 3), 0.7)]:
            find_peaks.python(count)(traces, level)
        find_peaks.python[2, 5](traces, 0.2)
        find_peaks.python(7)(traces, 0.1)
        assert [each.peaks for each in nest.to_host()] == [each.peaks for each in traces]
        with pytest.raises(cn.ArgumentError, match=r"^find_peaks\(traces: list\[Trace\].*'level'"):
            find_peaks.forall(1)(nest, "high")
        with pytest.raises(cn.ArgumentError, match=r"takes 2 argument"):
            find_peaks.forall(1)(nest)
    assert f'"{__file__}"' in find_peaks.source


@dataclass
class Tally:
    total: float = 0
    least: cn.i32 = 99
    counts: dict[str, cn.i32] = field(default_factory=dict)
    last: dict[int, list[int]] = field(default_factory=dict)
    seen: set[int] = field(default_factory=set)
    odd: cn.Bag[int] = field(default_factory=list)
    places: dict[int, cn.Bag[int]] = field(default_factory=dict)


@cn.kernel
def tally(out: Tally, rows: cn.Rows[cn.i32], bins: NDArray[np.uint32], at: tuple[int, int]) -> None:
    i = cn.index()
    cn.atomic_add(out, "total", i / 2)
    cn.atomic_min(out, "least", i + at[1])
    cn.atomic_add(out.counts, str(i % 7), 1)
    cn.atomic_max(bins, i % 3, i)
    cn.atomic_cas(bins, 3, 0, 5)
    out.last[i % 2] = [i % 2] * 50
    out.seen.add(i // 10)
    out.places.setdefault(i % 5, []).append(i)
    if i % 2:
        out.odd.append(i)
    rows[i].extend(range(i % 70))


def test_many_threads_fill_one_container():
    n, expected, bins = 3000, Tally(), np.zeros(4, np.uint32)
    with (
        cn.to_device(expected) as out,
        cn.zeros(cn.Rows[cn.i32], n) as rows,
        cn.to_device(bins) as got,
    ):
        tally.forall(n)(out, rows, got, (1, 2))
        tally.python(n)(expected, lists := [[] for _ in range(n)], bins, (1, 2))
        found = out.to_host()
        for each in (found.odd, *found.places.values()):
            each.sort()
        assert found == expected
        assert [row.tolist() for row in rows.to_host()] == lists
        assert got.to_host().tolist() == bins.tolist()
        assert out.leaks() == rows.leaks() == []


Matrix = Annotated[NDArray[np.float32], cn.ndim(2)]


@cn.kernel
def row_sums(out: NDArray[np.float32], matrix: Matrix, failing: int) -> None:
    parts, t = cn.shared(cn.f32, 8), cn.thread_idx.x
    if cn.index() == failing:
        raise ArithmeticError(f"thread {failing}")
    for column in range(t, matrix.shape[1], cn.block_dim.x):
        parts[t] += matrix[cn.block_idx.x, column]
    step = 4
    while step:
        cn.sync_threads()
        if t < step:
            parts[t] += parts[t + step]
        step //= 2
    if t == 0:
        out[cn.block_idx.x - cn.grid_dim.x] = parts[0]


def test_a_block_shares_memory_and_goes_on_without_a_thread_that_failed():
    matrix, sums = np.arange(60, dtype=np.float32).reshape(3, 20), np.zeros(3, np.float32)
    row_sums.python[3, 8](sums, matrix, -1)
    assert sums.tolist() == matrix.sum(1).tolist()
    with pytest.raises(ArithmeticError, match="thread 3"):
        row_sums.python[3, 8](sums.copy(), matrix, 3)
    with cn.zeros(cn.f32, (3,)) as out, cn.to_device(matrix) as given:
        row_sums[3, 8](out, given, 15)
        with pytest.raises(
            cn.KernelError, match=r"^ArithmeticError: thread 15.*thread \(7, 0, 0\)"
        ):
            given.synchronize()
        assert out.to_host().tolist() == [sums[0], sums[1] - matrix[1, 7::8].sum(), sums[2]]


@dataclass
class Link:
    value: int
    next: Link | None = None


def bottomless(n):
    return bottomless(n + 1) + 1 if n >= 0 else 0


@cn.kernel
def fail(done: list[int], how: int) -> None:
    i, items, link = cn.index(), [1, 2], Link(0)
    if i % 2:
        match how:
            case 0:
                done[i] = items[i + 1]  # IndexError
            case 1:
                done[i] = {0: 1}[i]  # KeyError
            case 2:
                done[i] = link.next.value  # AttributeError
            case 3:
                done[i] = i // (how - 3)  # ZeroDivisionError
            case 4:
                done[i] = int("x" * i)  # ValueError
            case 5:
                assert i < 0  # AssertionError
    done[i] = 1


@pytest.mark.parametrize("how", range(6))
def test_a_failure_ends_its_thread_and_has_pythons_name_and_line(how):
    with pytest.raises(Exception) as own:  # noqa: PT011
        fail.python(2)([0, 0], how)
    lines, first = inspect.getsourcelines(fail.__wrapped__)
    with cn.zeros(int, 999) as done:
        fail.forall(999)(done, how)
        with pytest.raises(cn.KernelError) as raised:
            done.to_host()
        error = raised.value
        assert (error.kind, error.file) == (own.type.__name__, __file__)
        assert lines[error.line - first].endswith(f"# {error.kind}\n")
        assert done.to_host() == [1, 0] * 499 + [1]
        assert done.collect() >= 499
        assert done.collect() == 0
        validate(done)


@cn.kernel
def resize(rows: list[list[int]], how: int) -> None:
    row = rows[0]
    match how:
        case 0:
            row.insert(1, 7)
        case 1:
            row.pop()
        case 2:
            row.remove(1)
        case 3:
            del row[1:]
        case 4:
            row[:2] = [7]


@pytest.mark.parametrize("how", range(5))
def test_a_borrowed_array_keeps_its_size(how):
    with (
        cn.to_device(np.arange(3)) as lender,
        cn.to_device([cn.borrow(lender.root)], list[list[int]]) as rows,
    ):
        resize.forall(1)(rows, how)
        with pytest.raises(cn.KernelError, match="a borrowed array has a fixed size") as raised:
            rows.synchronize()
        assert (raised.value.kind, raised.value.file) == ("ValueError", __file__)
        assert rows.to_host() == [lender.to_host().tolist()] == [[0, 1, 2]]


def test_an_exception_outlives_the_nest_that_owned_its_launch():
    @cn.kernel
    def copy(given: list[int], out: list[int]) -> None:
        out[0] = given[5]

    with cn.zeros(int, 1) as out:
        copy.forall(1)(given := cn.to_device([1]), out)
        given.close()
        with pytest.raises(cn.KernelError, match="IndexError"):
            out.to_host()


def test_endless_recursion_and_a_full_nest_are_errors():
    @cn.kernel
    def exhaust(out: list[int], recurses: bool) -> None:
        while True:
            out.append(bottomless(0) if recurses else 1)

    with cn.zeros(list[int], limit=1 << 20) as out:
        for recurses, error, words in [
            (True, cn.KernelError, "Recursion"),
            (False, cn.OutOfMemory, "limit"),
        ]:
            exhaust.forall(1)(out, recurses)
            with pytest.raises(error, match=words):
                out.synchronize()
        assert set(out.to_host()) == {1}


def test_new_objects_lie_in_the_nest_that_points_to_them_until_it_collects():
    @cn.kernel
    def push(values: list[int], heads: list[Link | None]) -> None:
        heads[cn.index()] = Link(values[0], Link(1))

    with cn.to_device([5]) as values, cn.zeros(Link | None, 3) as heads:
        push.forall(3)(values, heads)
        push.forall(2)(values, heads)
        assert heads.collect() == 4
        assert heads.to_host() == [Link(5, Link(1))] * 3
        assert values.leaks() == []


def test_arguments_that_must_differ_are_checked_at_the_launch():
    @cn.kernel
    def spread(source: list[list[int]], target: list[list[int]]) -> None:
        row = source[0]
        target.append([])
        target[-1].extend(row)

    with cn.to_device([[[1]], [[2]]]) as nest:
        spread.forall(1)(nest.root[0], nest.root[1])
        with pytest.raises(cn.ArgumentError, match="neither may be part of the other"):
            spread.forall(1)(nest.root[0], nest.root[0])
        assert nest.to_host() == [[[1]], [[2], [1]]]


@cn.extern("""__device__ int ones(unsigned x, cunest::vector<int>& log, cunest::string_view why) {
    log.push_back(why.size());
    return __popc(x);
}""")
def ones(x: cn.u32, log: list[cn.i32], why: str) -> cn.i32:
    log.append(len(why))
    return x.bit_count()


def test_a_closure_calls_cpp_and_reads_text_and_local_classes():
    @dataclass
    class Pair:
        log: list[cn.i32]

    mask = 0b1011

    @cn.kernel(bounds=False)
    def count(pair: Pair, why: str, more: int | None) -> None:
        pair.log.append(ones(mask, pair.log, why) + (more or 0))

    count.python(1)(expected := Pair([]), "ab", 4)
    with cn.zeros(Pair) as pair, cn.to_device("ab") as why:
        count.forall(1)(pair, why, 4)
        assert pair.to_host() == expected == Pair([2, 7])


def test_a_kernel_of_a_module_is_pickled_by_name():
    assert pickle.loads(pickle.dumps(find_peaks)) is find_peaks
