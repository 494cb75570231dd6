"""A pickled nest holds what its root reaches, loads anywhere, and is refused when it is damaged."""

from __future__ import annotations

import copy
import dataclasses
import enum
import pickle

import numpy as np
import pytest
from fuzz_image import fuzz
from shapes import Colour, Link, Trace, assert_same, make_chain, make_everything, make_traces
from support import ROOT, dump, run_isolated

import cunest as cn
from cunest.interop import image

DATA = ROOT / "tests/data"


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_a_nest_survives_each_protocol(protocol):
    with cn.to_device(make_everything()) as nest:
        pickled = pickle.dumps(nest, protocol)
    with pickle.loads(pickled) as loaded:
        assert_same(loaded.to_host(), make_everything())


def test_the_image_goes_out_of_band_and_is_only_read():
    traces, buffers = [*make_traces(30_000), Trace(0, np.arange(3e6, dtype=np.float32))], []
    with cn.to_device(traces) as nest:
        pickled = pickle.dumps(nest, 5, buffer_callback=buffers.append)
    assert len(buffers) == 1
    assert len(pickled) < 500
    with pickle.loads(pickled, buffers=[bytes(buffers[0])]) as loaded:
        assert_same(loaded.to_host(), traces)


def test_a_long_run_of_pointers_survives():
    rows = [[i] for i in range(400_000)]
    with cn.to_device(rows) as nest, copy.deepcopy(nest) as loaded:
        assert loaded.to_host() == rows


def test_only_what_the_root_reaches_is_kept():
    with cn.to_device(make_chain(1000)) as nest:
        nest.root.next.next = None
        with copy.deepcopy(nest) as loaded:
            assert loaded.stats().live_blocks == 2
            assert_same(loaded.to_host(), Link(0, Link(1)))


def test_what_kernels_allocated_is_kept_and_can_grow():
    module = cn.Module(
        """__global__ void add(cunest::bag<cunest::string>& words, int length) {
               cunest::string word;
               for (int i = 0; i < length; ++i) word.push_back('a' + threadIdx.x % 26);
               words.push(cunest::move(word));
           }"""
    )
    with cn.to_device(["up"], cn.Bag[str]) as nest:
        module.kernels.add[4, 130](nest, 3)
        with copy.deepcopy(nest) as loaded:
            module.kernels.add[1, 26](loaded, 40)
            letters = [chr(97 + i) for i in range(26)]
            expected = ["up"] + [c * 3 for c in letters] * 20 + [c * 40 for c in letters]
            assert sorted(loaded.to_host()) == sorted(expected)
            assert loaded.leaks() == []


def test_borrowed_arrays_become_the_new_nests_own():
    with cn.to_device(np.arange(3, dtype=np.float32)) as source:
        lent = cn.borrow(source.root)
        with cn.to_device([Trace(1, lent), Trace(2, lent)]) as nest:
            loaded = copy.deepcopy(nest)
    with loaded:
        loaded.root[0].samples.append(3)
        assert [trace.samples.tolist() for trace in loaded.to_host()] == [[0, 1, 2, 3], [0, 1, 2]]


def test_the_stored_image_of_version_1_loads():
    with pickle.loads((DATA / "everything-v1.pickle").read_bytes()) as nest:
        assert_same(nest.to_host(), make_everything())


def test_a_stored_nest_that_kernels_grew_and_a_stored_cpp_value_load():
    """They name `cunest.interop.image.load` and `cunest.interop.image_types.load_class`."""
    nest, value = pickle.loads((DATA / "grown-v1.pickle").read_bytes())
    with nest:
        assert [(t.id, t.samples.tolist(), t.peaks) for t in nest.to_host()] == [
            (i, [0.5] * i, list(range(100 * i))) for i in range(4)
        ]
        assert nest.leaks() == []
    assert (type(value).__name__, value.n, value.data.tolist()) == ("Pair", 1, [3, 4])


def test_a_stored_image_of_cpp_structs_loads_with_no_module():
    run_isolated(
        f"""
        import pickle
        with open({str(DATA / "structs-v1.pickle")!r}, "rb") as file:
            table, record = (nest.to_host() for nest in pickle.load(file))
        assert [row.tolist() for row in table.cells] == [[1, 2, 3], [4, 5, 6]]
        assert (record.name, record.mode.name, record.position.y) == ("first", "kOn", 2)
        assert record.next.next is record
        """
    )


def test_cpp_structs_come_back_as_the_modules_classes():
    module = cn.Module("struct Pair { int n; double* data; };", counts={"Pair.data": "2 * n"})
    with cn.to_device(module.structs.Pair(1, [3, 4])) as nest, copy.deepcopy(nest) as loaded:
        assert isinstance(loaded.to_host(), module.structs.Pair)
    with pytest.raises(cn.ArgumentError, match="no root"):
        pickle.dumps(module.heap)


@pytest.fixture
def dumped():
    with cn.to_device([Trace(1, [2.0], [3])]) as nest:
        data, classes = dump(nest)
    return data.tobytes(), classes


class TestRefusals:
    def test_each_truncation(self, dumped):
        data, classes = dumped
        for length in range(len(data)):
            with pytest.raises(cn.DataError, match="truncated"):
                image.load(data[:length], classes)

    def test_each_changed_byte(self, dumped):
        data, classes = dumped
        for at in range(len(data)):
            with pytest.raises(cn.DataError, match="cannot be loaded"):
                image.load(data[:at] + bytes([data[at] ^ 0x10]) + data[at + 1 :], classes)

    def test_a_later_version(self, dumped):
        data, classes = dumped
        with pytest.raises(cn.DataError, match="format version 2"):
            image.load(data[:8] + b"\2" + data[9:], classes)

    @pytest.mark.parametrize(
        "fields",
        [
            [("id", cn.u32), ("samples", list[cn.f32]), ("peaks", list[cn.i32])],
            [("id", cn.i32), ("samples", list[cn.f64]), ("peaks", list[cn.i32])],
            [("id", cn.i32), ("peaks", list[cn.f32]), ("samples", list[cn.i32])],
            [("id", cn.i32), ("samples", list[cn.f32])],
        ],
    )
    def test_a_class_with_another_layout(self, dumped, fields):
        with pytest.raises(cn.DataError, match="layout of Trace has changed"):
            image.load(dumped[0], [dataclasses.make_dataclass("Trace", fields)])

    def test_an_enum_with_other_values(self):
        with cn.to_device([Colour.GREEN]) as nest:
            data, _ = dump(nest)
        with pytest.raises(cn.DataError, match=r"Colour\.GREEN was 5"):
            image.load(data, [enum.Enum("Colour", {"RED": 0, "GREEN": 6, "BLUE": -7})])

    def test_damage_behind_a_correct_checksum(self):
        outcomes = fuzz(seed=0, rounds=1500, seconds=200)
        assert set(outcomes) == {"refused", "loaded, then refused", "read"}
