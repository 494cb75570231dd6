"""`cn.Rows`, against NumPy and Python's lists."""

import pickle
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pytest
from compilers import NVCC, NVRTC, kernels_for_gpu
from heap_validator import validate
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ROOT, needs_cpu

import cunest as cn

SOURCE = ROOT / "tests" / "sources" / "rows.cu"
INTS = cn.Rows[cn.i32]
NUMBERS = {"u8": np.uint8, "i16": np.int16, "i32": np.int32, "f64": np.float64}


@dataclass
class Hit:
    id: cn.i32
    energy: cn.f32
    cells: list[cn.i32]


@dataclass
class Event:
    words: cn.Rows[str]
    hits: cn.Rows[Hit]
    pairs: cn.Rows[tuple[cn.i16, cn.i16]]


@dataclass
class Branch:
    id: cn.i32
    levels: "cn.Rows[Branch]"


@pytest.fixture(scope="module")
def module():
    return cn.Module(SOURCE, types=[Hit, Event])


@pytest.fixture(scope="module")
def kernels(module):
    return module.kernels


def counting(lengths, dtype=np.int32):
    return [np.arange(i, i + n).astype(dtype).tolist() for i, n in enumerate(lengths)]


def lists(nest):
    return [row.tolist() for row in nest.to_host()]


def write(kernels, nest, lengths, name="i32"):
    with cn.to_device(np.int32(lengths)) as counts:
        kernels[f"write_{name}"].forall(len(lengths))(nest, counts)
    return nest


def written(kernels, lengths, name="i32"):
    return write(kernels, cn.zeros(cn.Rows[getattr(cn, name)], len(lengths)), lengths, name)


def described(kernels, rows=4, count=20):
    nest = cn.to_device(Event([[]] * rows, [[]] * rows, [[]] * rows))
    kernels.describe[1, rows](nest, count)
    text, spans = "abcdefghijklmnopqrstuvwxyz" * count, [range(count * i) for i in range(rows)]
    return nest, Event(
        [[text[: k + 1] for k in span] for span in spans],
        [[Hit(k, 0.5 * k, [i] * (k % 3)) for k in span] for i, span in enumerate(spans)],
        [[(i, k) for k in span] for i, span in enumerate(spans)],
    )


def test_zeros_counts_the_rows():
    with cn.zeros(INTS, 3) as three, cn.zeros(INTS, 0) as none, cn.zeros(INTS) as plain:
        assert [(row.dtype, row.shape) for row in three.to_host()] == [(np.int32, (0,))] * 3
        assert none.to_host() == plain.to_host() == []
        assert "Rows[int32]" in repr(three)
    with cn.zeros(Event, 2) as events:
        assert events.to_host() == [Event([], [], [])] * 2


@pytest.mark.usefixtures("each_device")
@pytest.mark.parametrize("name", NUMBERS)
def test_rows_of_every_length_come_back_in_order(kernels, name):
    lengths = [*range(140), 623, 624, 625, 5000, 400_000]
    expected = counting(lengths, NUMBERS[name])
    with written(kernels, lengths, name) as nest:
        assert lists(nest) == expected
        assert {row.dtype for row in nest.to_host()} == {np.dtype(NUMBERS[name])}
        offsets, values = (part.to_host() for part in nest.root.flatten())
        assert np.diff(offsets).tolist() == lengths
        assert values.tolist() == [item for row in expected for item in row]
        assert nest.leaks() == []


LENGTHS = st.lists(st.integers(0, 9) | st.integers(0, 1500), min_size=6, max_size=6)


@settings(max_examples=40)
@given(st.lists(st.tuples(st.sampled_from(["write", "filter", "assign", "pickle"]), LENGTHS)))
def test_any_series_of_changes_matches_python(kernels, steps):
    nest, expected = cn.zeros(INTS, 6), [[]] * 6
    for step, lengths in steps:
        if step == "write":
            write(kernels, nest, lengths)
            expected = counting(lengths)
        elif step == "filter":
            kernels.keep_even[1, 6](nest)
            expected = [[item for item in row if item % 2 == 0] for row in expected]
        elif step == "assign":
            nest.root[lengths[0] % 6] = expected[lengths[0] % 6] = lengths[: lengths[1]]
        else:
            nest = pickle.loads(pickle.dumps(nest))
    with nest, cn.zeros(cn.i64, 6) as digests:
        kernels.digest[1, 6](nest, digests)
        assert digests.to_host() == [sum(k * x for k, x in enumerate(r, 1)) for r in expected]
        assert lists(nest) == expected
        assert nest.leaks() == []


def test_a_second_writer_replaces_the_row_and_frees_it(kernels):
    with written(kernels, [900] * 500) as nest:
        assert lists(write(kernels, nest, [0] * 499 + [2])) == [[]] * 499 + [[499, 500]]
        assert nest.stats().live_blocks == 3
        validate(nest)


def test_rows_go_up_from_lists_and_arrays(kernels):
    rows = [[1, 2], np.arange(100_000), (), np.int8([3])]
    with cn.to_device(rows, INTS) as nest, cn.to_device(np.eye(2, dtype=int), INTS) as square:
        assert lists(nest) == [list(row) for row in rows]
        assert np.asarray(square).tolist() == [[1, 0], [0, 1]]
        kernels.keep_even[1, 4](nest)
        assert lists(nest) == [[2], list(range(0, 100_000, 2)), [], []]


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (7, "the root: expected a list of rows of int32, got int"),
        ([[1], 2], r"\[1\]: expected a list of int32, got int"),
        ([{1, 2}], r"\[0\]: expected a list of int32, got set"),
        ([[], [1, 2**40]], r"\[1\]\[1\]: .*int32"),
    ],
)
def test_a_misfit_is_named(value, message):
    with pytest.raises(cn.DataError, match=message):
        cn.to_device(value, INTS)


def test_views_read_and_change_rows(kernels):
    with written(kernels, [0, 700, 3]) as nest, cn.zeros(cn.i64) as total:
        root = nest.root
        assert [len(row) for row in root] == [0, 700, 3]
        assert (root[1][650], root[-1][-1], list(root[2])) == (651, 4, [2, 3, 4])
        assert np.asarray(root[1]).dtype == np.int32
        assert "row of int32 at root[2]: [2, 3, 4]" in repr(root[2])
        kernels.sum_row[1, 1](root[1], total)
        assert total.to_host() == sum(range(1, 701))
        root[2][0] = 9
        root.append(root[2])
        root[1] = [5]
        assert lists(nest) == [[], [5], [9, 3, 4], [9, 3, 4]]
        root.resize(2)
        assert nest.leaks() == []
        with pytest.raises(cn.DataError, match=r"root\[1\]: .*row of int32; assign a new value"):
            root[1].append(1)


def test_rows_hold_strings_structs_and_tuples(kernels):
    nest, expected = described(kernels)
    with nest, pickle.loads(pickle.dumps(nest)) as copy:
        assert nest.to_host() == copy.to_host() == expected
        assert nest.root.hits[3][59].cells.to_host() == [3, 3]
        assert nest.root.pairs.flatten()[1].to_host().tolist() == [
            list(pair) for row in expected.pairs for pair in row
        ]
        kernels.describe[1, 4](nest, 1)
        assert nest.leaks() == []


def test_rows_are_cloned_moved_and_destroyed(kernels):
    nest, expected = described(kernels)
    with nest, cn.zeros(Event) as copy, cn.zeros(Event) as moved:
        kernels.copy_event[1, 1](copy, nest)
        kernels.move_event[1, 1](moved, nest)
        assert nest.to_host() == Event([], [], [])
        assert nest.stats().live_blocks == 1
        nest.close()
        assert copy.to_host() == moved.to_host() == expected
        assert copy.leaks() == moved.leaks() == []
        kernels.drop_event[1, 1](moved)
        assert moved.stats().live_blocks == 1


def test_a_kernel_makes_rows_of_its_own(kernels):
    with written(kernels, [40]) as nest:
        kernels.build_locally[1, 1](nest)
        assert lists(nest) == [[7], [], [7]]
        assert nest.leaks() == []


def test_a_type_may_hold_rows_of_itself():
    tree = Branch(1, [[Branch(2, []), Branch(3, [[], [Branch(4, [])]])]])
    source = "__global__ void copy(Branch& to, const Branch& from) { to = cunest::clone(from); }"
    with cn.to_device(tree) as nest, cn.zeros(Branch) as copy:
        cn.Module(source, types=[Branch]).kernels.copy[1, 1](copy, nest)
        assert copy.to_host() == tree


def test_rows_in_a_struct_of_the_source(module):
    with cn.to_device(module.structs.Table(1, [[]])) as nest:
        module.kernels.write_wide[1, 1](nest, 200)
        assert [wide.values[0] for wide in nest.to_host().rows[0]] == list(range(200))


def test_arrow_in_and_out(kernels):
    pa = pytest.importorskip("pyarrow")
    lengths = [3, 0, 2000]
    with written(kernels, lengths) as nest:
        array = nest.to_arrow()
    assert array.equals(pa.array(counting(lengths), pa.list_(pa.int32())))
    with cn.to_device(array, INTS) as nest:
        kernels.keep_even[1, 3](nest)
        assert lists(nest) == [[0, 2], [], list(range(2, 2002, 2))]
    nest, expected = described(kernels)
    with nest, cn.to_device([nest.root], list[Event]) as events:
        table = events.to_arrow()
    with cn.to_device(table, list[Event]) as again:
        assert again.to_host() == [expected]


@pytest.mark.parametrize("other", [list[list[cn.i32]], list[cn.Bag[cn.i32]], cn.Rows[cn.f32]])
def test_a_kernel_refuses_another_type(kernels, other):
    with cn.zeros(other) as nest, pytest.raises(cn.ArgumentError, match=r"keep_even.*rows.*int"):
        kernels.keep_even[1, 1](nest)


def test_running_out_of_memory_leaves_the_start_of_each_row(kernels):
    with cn.zeros(INTS, 64, limit=4 << 20) as nest, cn.zeros(cn.i32, 64) as accepted:
        kernels.overfill[2, 32](nest, 40_000, accepted)
        with pytest.raises(cn.OutOfMemory):
            nest.synchronize()
        for row, count in zip(lists(nest), accepted.to_host(), strict=True):
            assert row == list(range(len(row)))
            assert count - 3 <= len(row) <= count
        assert nest.leaks() == []


@pytest.mark.parametrize(
    ("word", "value", "message"),
    [
        (-1, 4096, "not in any nest"),
        (0, 4096, "not in any nest"),
        (1, 5, "the lengths of the row's segments do not add up"),
    ],
)
def test_a_bad_chain_is_never_followed(kernels, word, value, message):
    with written(kernels, [1, 700]) as nest:
        kernels.poke[1, 1](nest, 1, word, value)
        for read in (nest.to_host, nest.root.flatten, lambda: pickle.dumps(nest)):
            with pytest.raises(cn.PointerError, match=rf"\[1\]: .*{message}"):
                read()


@needs_cpu
def test_a_checked_module_checks_both_indices():
    kernels = cn.Module(SOURCE, types=[Hit, Event], checked=True).kernels
    lengths = [0, 1, 5, 700]
    with written(kernels, lengths) as nest, cn.zeros(cn.i32) as out:
        kernels.keep_even[1, 4](nest)
        assert lists(nest) == [[x for x in row if x % 2 == 0] for row in counting(lengths)]
        for kernel, *arguments in [(kernels.read_at, 2, 3, out), (kernels.write_at, 4)]:
            with pytest.raises(cn.KernelError, match=r"index [34]"):  # noqa: PT012
                kernel[1, 1](nest, *arguments)
                nest.synchronize()
    nest, expected = described(kernels)
    with nest:
        assert nest.to_host() == expected


@pytest.mark.parametrize("compiler", [NVRTC, NVCC])
def test_every_call_compiles_for_a_gpu(compiler):
    """In one kernel, since each gets a copy of the heap's code."""
    source = (
        SOURCE.read_text().replace("__global__", "__device__")
        + """
__global__ void all(Event& a, Event& b, Table& table, cunest::rows<int>& ints,
                    cunest::rows<unsigned char>& bytes, long long* sums, int* counts) {
    describe(a, 3), copy_event(b, a), move_event(a, b), write_wide(table, 3);
    write_u8(bytes, counts), keep_even(ints), digest(ints, sums), build_locally(ints);
}"""
    )
    assert kernels_for_gpu(compiler, source, types=[Hit, Event]) == {"all"}


def test_structs_of_the_same_names_stay_the_users_own():
    module = cn.Module("""
struct Row { float2 at; union { int a; float b; }; };
struct rows { Row* first; cunest::vector<int> ids; };
__global__ void use(rows& all, Row row) { all.ids.push_back(row.at.x); }""")
    with cn.to_device(module.structs.rows(None, [1])) as nest:
        module.kernels.use[1, 1](nest, module.structs.Row((2, 0)))
        assert nest.to_host().ids.tolist() == [1, 2]


@dataclass
class Track:
    hits: cn.Rows[str]
    lost: bool


def test_remove_if_frees_the_rows_of_what_it_drops():
    tracks = [Track([["a" * 40] * n, []], n % 2 == 0) for n in range(5)]
    with cn.to_device(tracks) as nest:
        nest.root.remove_if("lost")
        assert (nest.to_host(), nest.leaks()) == (tracks[1::2], [])


def test_a_row_is_not_absorbed_as_a_bag_is():
    with cn.to_device([[1]], cn.Rows[int]) as rows, cn.to_device([2]) as numbers:
        with pytest.raises(cn.ArgumentError, match="expected a view of a Bag"):
            numbers.root.absorb(rows.root[0])
        assert numbers.to_host() == [2]


def test_a_row_of_times_is_iterated_as_times():
    times = np.array([1, 2], "M8[ns]")
    with cn.to_device([times], cn.Rows[Annotated[np.datetime64, times.dtype]]) as nest:
        assert list(map(repr, nest.root[0])) == list(map(repr, times))
