"""The one launch with which a GPU flattens many rows. The CPU is made to take it too."""

import numpy as np
import pytest
from heap_validator import validate
from hypothesis import given, settings
from hypothesis import strategies as st

import cunest as cn
from cunest.interop import flatten
from cunest.nest import Nest

SOURCE = """
__global__ void count_up(cunest::rows<int>& out, const long long* offsets) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= out.size()) return;
    auto row = out.writer(i);
    for (int k = offsets[i]; k < offsets[i + 1]; ++k) row.push_back(k);
}
__global__ void spoil(cunest::vector<cunest::vector<int>>& rows, int i) {
    reinterpret_cast<long long*>(&rows[i])[1] = 1000;
}"""


@pytest.fixture(scope="module", autouse=True)
def at_once():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(flatten, "_suits_one_launch", lambda device, rows: rows > 0)
        yield


@pytest.fixture(scope="module")
def kernels():
    return cn.Module(SOURCE).kernels


def check_twice(nest, offsets, values):
    """The second call guesses its room from the first."""
    for _ in range(2):
        got = nest.root.flatten()
        assert np.array_equal(got[0], offsets)
        assert np.array_equal(got[1], values)
        result = Nest(got[0]._cunest_place.origin.nest)
        assert result.leaks() == []
        assert result.stats().reserved_bytes <= offsets.nbytes + values.nbytes + (5 << 16)
        validate(result)


def offsets_of(seed, rows, longest):
    return np.append(0, np.random.default_rng(seed).integers(0, longest + 1, rows).cumsum())


@settings(max_examples=20)
@given(
    st.integers(0, 100),
    st.sampled_from([1, 33, 255, 256, 257, 700]),
    st.sampled_from([0, 1, 40, 200, 1100]),
    st.sampled_from(["u1", "i2", "f4", "i8"]),
)
def test_any_rows_match_numpy(kernels, seed, rows, longest, dtype):
    offsets = offsets_of(seed, rows, longest)
    values = np.arange(offsets[-1])
    with cn.from_offsets(offsets, values.astype(dtype)) as vectors:
        check_twice(vectors, offsets, values.astype(dtype))
    with cn.zeros(cn.Rows[cn.i32], rows) as chains, cn.to_device(offsets) as starts:
        kernels.count_up.forall(rows)(chains, starts)
        check_twice(chains, offsets, values)


@pytest.mark.usefixtures("each_device")
def test_many_tiles_and_one_long_row():
    offsets = offsets_of(0, 10_000, 3)
    offsets[5000:] += 100_000
    values = np.arange(offsets[-1], dtype=np.int32)
    with cn.from_offsets(offsets, values) as nest:
        check_twice(nest, offsets, values)
        nest.root.append([7])
        check_twice(nest, np.append(offsets, offsets[-1] + 1), np.append(values, 7))


def test_a_bad_row_is_named_and_not_read(kernels):
    with cn.from_offsets(np.arange(601), np.arange(600, dtype=np.int32)) as nest:
        nest.root.flatten()
        kernels.spoil[1, 1](nest, 300)
        with pytest.raises(cn.PointerError, match=r"root\[300\]: the length is 1000"):
            nest.root.flatten()
