"""flatten and from_offsets, against NumPy."""

from dataclasses import dataclass

import numpy as np
import pytest
from heap_validator import validate
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.typing import NDArray

import cunest as cn

SOURCE = """
using Rows = cunest::vector<cunest::vector<int>>;
__device__ size_t me() { return blockIdx.x * blockDim.x + threadIdx.x; }
__global__ void append_index(Rows& rows) { if (me() < rows.size()) rows[me()].push_back(me()); }
__global__ void drop_all(Rows& rows) { if (me() < rows.size()) rows[me()] = {}; }
__global__ void free_row(Rows& rows, int i) { free(rows[i].data()); }
__global__ void set_word(Rows& rows, int word, unsigned long long value) {
    ((unsigned long long*)rows.data())[word] = value;
}
__global__ void fill_bags(cunest::vector<cunest::bag<int>>& bags) { bags[me() % 3].push(me()); }
"""


@pytest.fixture(scope="module")
def kernels():
    return cn.Module(SOURCE).kernels


@dataclass
class Track:
    id: cn.u8
    name: str
    hits: list[tuple[cn.f32, cn.f32]]
    charges: NDArray[np.int16]


def offsets_of(lengths):
    return np.cumsum([0, *lengths])


def assert_flat(view, offsets, values, field=None):
    got_offsets, got_values = (part.to_host() for part in view.flatten(field))
    np.testing.assert_array_equal(got_offsets, offsets, strict=True)
    np.testing.assert_array_equal(got_values, values, strict=True)


# Runs of rows: empty, short, near the largest that is packed, and beyond it.
runs = st.tuples(st.sampled_from([0, 1, 4, 33, 1000, 65_535, 65_536, 65_537]), st.integers(0, 2000))


@settings(max_examples=30)
@given(st.lists(runs, max_size=6), st.sampled_from(["u1", "f2", "i4", "f8"]))
def test_rows_of_any_lengths_go_in_and_come_out(runs, dtype):
    lengths = [n for n, count in runs for _ in range(min(count, 400_000 // (n + 1)))]
    offsets = offsets_of(lengths)
    values = (np.arange(offsets[-1]) % 251).astype(dtype)
    with cn.from_offsets(offsets, values) as nest:
        rows = nest.to_host()
        assert list(map(len, rows)) == lengths
        np.testing.assert_array_equal(np.concatenate([values[:0], *rows]), values, strict=True)
        assert_flat(nest.root, offsets, values)
        validate(nest)
        stats = nest.stats()
        assert stats.live_blocks == 1 + bool(lengths) + np.count_nonzero(lengths)
        assert stats.live_bytes == 24 + 24 * len(lengths) + values.nbytes


def test_kernels_can_grow_and_free_each_row(kernels):
    lengths = [*np.random.default_rng(0).integers(0, 90, 20_000), 70_000]
    offsets = offsets_of(lengths)
    values = np.arange(offsets[-1], dtype=np.int32)
    count = len(lengths)
    with cn.from_offsets(offsets, values) as nest:
        kernels.append_index.forall(count)(nest)
        grown = np.insert(values, offsets[1:], np.arange(count))
        assert_flat(nest.root, offsets + np.arange(count + 1), grown)
        assert nest.leaks() == []
        kernels.drop_all.forall(count)(nest)
        assert nest.stats().live_blocks == 2
        validate(nest)


def test_one_field_of_structs_is_flattened():
    tracks = [
        Track(1, "né", [(1, 2), (3, 4)], [5]),
        Track(2, "", [], []),
        Track(3, "x", [(5, 6)], [6, 7]),
    ]
    with cn.to_device(tracks, list[Track]) as nest:
        assert_flat(nest.root, [0, 1, 1, 3], np.int16([5, 6, 7]), "charges")
        assert_flat(nest.root, [0, 2, 2, 3], np.float32([[1, 2], [3, 4], [5, 6]]), "hits")
        assert_flat(nest.root, [0, 3, 3, 4], np.frombuffer("néx".encode(), "u1"), "name")
        for field, message in [
            (None, "name one of"),
            ("id", "rows of numbers"),
            ("no", "no field"),
        ]:
            with pytest.raises(cn.ArgumentError, match=message):
                nest.root.flatten(field)


def test_bags_are_flattened(kernels):
    with cn.zeros(cn.Bag[cn.i32], 4) as bags:
        kernels.fill_bags[30, 100](bags)
        offsets, values = (part.to_host() for part in bags.root.flatten())
    assert offsets.tolist() == [0, 1000, 2000, 3000, 3000]
    np.testing.assert_array_equal(np.sort(values.reshape(3, -1)), np.arange(3000).reshape(-1, 3).T)


def test_flat_arrays_outlive_their_source_and_make_it_again():
    with cn.to_device([[1, 2], [], [3]]) as nest:
        offsets, values = nest.root.flatten()
    with cn.from_offsets(offsets, values) as again:
        assert [row.tolist() for row in again.to_host()] == [[1, 2], [], [3]]


def test_borrowed_rows_are_flattened():
    lender = cn.to_device(np.arange(4.0))
    with cn.to_device([cn.borrow(lender.root), np.ones(1)], list[NDArray[np.float64]]) as nest:
        assert_flat(nest.root, [0, 4, 5], [0.0, 1, 2, 3, 1])


def test_offsets_may_cover_part_of_strided_values():
    values = np.arange(40, dtype=">i2").reshape(10, 4)[::2, 1:3]
    with cn.from_offsets(np.uint8([1, 3, 3, 4]), values) as nest:
        assert nest.to_host() == [[(9, 10), (17, 18)], [], [(25, 26)]]


def test_strided_tensors_are_read_on_the_device():
    torch = pytest.importorskip("torch")
    offsets = torch.tensor([0, 9, 1, 9, 3], dtype=torch.int32, device=cn.backend())[::2]
    values = torch.arange(6, device=cn.backend()).reshape(2, 3).T
    with cn.from_offsets(offsets, values) as nest:
        assert nest.to_host() == [[(0, 3)], [(1, 4), (2, 5)]]


@pytest.mark.parametrize(
    ("offsets", "values", "message"),
    [
        ([0, 2, 1], [1, 2], r"offsets\[1\]: .* from 2 to 1"),
        ([0, 3], [1, 2], r"offsets\[0\]: .* in 2 values"),
        (np.int32([-1, 1]), [1, 2], "from -1 to 1"),
        ([0.0, 1.0], [1], "offsets: expected integers"),
        (np.int64([]), [1], "one more than there are rows"),
        ([0, 1], ["a"], "values: expected an array of numbers"),
        ([0, 1], [[1], [2, 3]], "values: "),
        ([0, 1], np.ma.masked_equal([1], 1), "values: .* masked"),
        ([0, 1], np.ones((1, 1, 1)), "1 or 2 dimensions"),
    ],
)
def test_bad_offsets_and_values_are_refused(offsets, values, message):
    with pytest.raises(cn.DataError, match=message):
        cn.from_offsets(offsets, values)


def test_nulls_do_not_become_numbers():
    pa = pytest.importorskip("pyarrow")
    with pytest.raises(cn.DataError, match=r"values: .* nulls"):
        cn.from_offsets(pa.array([0, 2]), pa.array([1, None]))
    with pytest.raises(cn.DataError, match=r"offsets: .* masked"):
        cn.from_offsets(np.ma.masked_equal([0, 1], 1), [1])
    for values in (pa.array([None, 2.0, None]), np.ma.masked_equal([0, 2.0, 0], 0)):
        with cn.from_offsets([1, 2], values) as nest:
            assert [row.tolist() for row in nest.to_host()] == [[2]]


def test_rows_beyond_the_limit_are_refused():
    with pytest.raises(cn.OutOfMemory):
        cn.from_offsets(np.arange(0, 10**6, 10), np.zeros(10**6), limit=2**22)


@pytest.mark.parametrize(
    "damage",
    [("free_row", 1), ("set_word", 3, 0), ("set_word", 3, 0xDEAD0000), ("set_word", 4, 2**50)],
)
def test_a_bad_row_is_a_pointer_error_with_its_path(kernels, damage):
    name, *arguments = damage
    with cn.to_device([[1], [2, 3], [4]], list[list[cn.i32]]) as nest:
        kernels[name][1, 1](nest, *arguments)
        with pytest.raises(cn.PointerError, match=r"\[1\]"):
            nest.root.flatten()
        with pytest.raises(cn.PointerError, match=r"\[1\]"):
            nest.to_arrow()
