"""Raw pointers come back by their counts, and bad pointers and lengths raise with their path."""

from __future__ import annotations

import contextlib
import pickle
import struct

import numpy as np
import pytest
from shapes import Branch, Link, assert_same, make_chain, make_everything, make_traces, round_trip
from support import ROOT

import cunest as cn
from cunest.views.access import address_of, describe, elements_of

COUNTS = {"Matrix.data": "rows * cols", "Table.cells": ("rows", "cols"), "Tree.children": "count"}


@pytest.fixture(scope="module")
def module():
    return cn.Module(ROOT / "tests/sources/pointers.cu", counts=COUNTS)


def idle_device(view):
    nest = describe(view)[0]
    with nest.settled():
        return nest.device


def poke(view, word, bits):
    """Overwrite one 64-bit word of what a view shows, as a faulty kernel would."""
    device = idle_device(view)
    device.send(address_of(view) + 8 * word, struct.pack("Q", bits), device.own_stream)
    device.synchronize(device.own_stream)


def peek(view, word):
    device = idle_device(view)
    device.receive(data := bytearray(8), address_of(view) + 8 * word, device.own_stream)
    return struct.unpack("Q", data)[0]


class TestRawPointers:
    def test_counted_arrays_come_back(self, module):
        matrix = round_trip(module.structs.Matrix(2, 3, range(6)))
        assert_same(matrix.data, np.arange(6, dtype=np.float32))
        table = round_trip(module.structs.Table(2, 3, np.arange(6).reshape(2, 3)))
        assert [row.tolist() for row in table.cells] == [[0, 1, 2], [3, 4, 5]]

    def test_null_is_none_and_empty_is_not(self, module):
        assert round_trip(module.structs.Matrix(2, 3)).data is None
        assert round_trip(module.structs.Record(values=[])).values.tolist() == []
        assert round_trip(module.structs.Record(name="")).name == ""

    def test_a_record_comes_back(self, module):
        record = module.structs.Record("é", [1, 2], position=(1, 2, 3), code="ab", mode=5)
        record.next = record
        back = round_trip(record)
        assert (back.name, back.values.tolist(), back.handle) == ("é", [1, 2], None)
        assert (back.position.z, back.code, back.mode) == (3, (97, 98, 0, 0), 5)
        assert back.next is back

    def test_unusual_alignments_survive_a_pickle(self, module):
        Tight, Wide = module.structs.Tight, module.structs.Wide
        with cn.to_device([Tight(i, [i] * i) for i in range(5)]) as tight:
            back = pickle.loads(pickle.dumps(tight)).to_host()
        assert [each.values.tolist() for each in back] == [[i] * i for i in range(5)]
        with cn.to_device(Wide(1, Wide(2))) as wide, pickle.loads(pickle.dumps(wide)) as loaded:
            assert address_of(wide.root.next) % 128 == address_of(loaded.root.next) % 128 == 0
            assert loaded.to_host() == Wide(1, Wide(2))

    def test_a_block_is_as_long_as_the_kernel_asked_for(self, module):
        with cn.zeros(module.structs.Record) as nest:
            for count in (1, 7, 3000, 100_000):
                module.kernels.allocate_values[1, 1](nest, count)
                assert_same(nest.to_host().values, np.arange(count, dtype=np.int32) ** 2)
            module.kernels.skip_values[1, 1](nest, 99_998)
            assert len(nest.root.values) == len(pickle.loads(pickle.dumps(nest)).root.values) == 2
            assert sorted(leak.size for leak in nest.leaks()) == [4, 28, 12_000]

    def test_slices_of_one_block_come_back(self, module):
        Matrix = module.structs.Matrix
        with cn.to_device([Matrix(1, 4, range(4)), Matrix(1, 2), Matrix(0, 0)]) as nest:
            start = peek(nest.root[0], 1)
            poke(nest.root[1], 1, start + 8)
            poke(nest.root[2], 1, start + 16)
            for back in (nest.to_host(), pickle.loads(pickle.dumps(nest)).to_host()):
                assert [each.data.tolist() for each in back] == [[0, 1, 2, 3], [2, 3], []]

    def test_a_view_fills_a_pointer_after_its_count(self, module):
        with cn.zeros(module.structs.Table) as nest:
            nest.root.rows, nest.root.cols = 2, 1
            assert nest.root.cells is None
            nest.root.cells = [[1], [2]]
            nest.root.cells[0] = [3]
            nest.root.cells[1][0] += 2
            assert [list(row) for row in nest.root.cells] == [[3], [4]]
            with pytest.raises(cn.DataError, match=r"^root\.cells\[0\]: .* count 'cols' is 1"):
                nest.root.cells[0] = [1, 2]

    def test_what_disagrees_is_refused(self, module):
        structs = module.structs
        with pytest.raises(cn.DataError, match=r"^\.data: has 5 .* 'rows \* cols' is 6"):
            cn.to_device(structs.Matrix(2, 3, np.ones(5, "f4")))
        with pytest.raises(cn.DataError, match=r"^\.cells\[1\]: has 1 "):
            cn.to_device(structs.Table(2, 2, [[1, 2], [3]]))
        with pytest.raises(cn.DataError, match=r"^\.name: .*NUL"):
            cn.to_device(structs.Record("a\0b"))
        with pytest.raises(cn.SchemaError, match=r"^\.handle: "):
            cn.to_device(structs.Record(handle=5))

    def test_a_union_is_an_obstacle_only_to_a_copy_of_it(self, module):
        with cn.zeros(module.structs.Mixed) as nest:
            for copy in (nest.to_host, lambda: pickle.dumps(nest)):
                with pytest.raises(cn.SchemaError, match=r"^\.number: "):
                    copy()

    def test_arrays_that_form_a_cycle_come_back_as_one(self, module):
        Tree = module.structs.Tree
        with cn.to_device(Tree(1, [Tree()])) as nest:
            module.kernels.adopt_ancestor[1, 1](nest)
            child = pickle.loads(pickle.dumps(nest)).to_host().children[0]
        assert child.children[0] is child


class TestBadPointers:
    @pytest.mark.parametrize("rows", [3, -1, 2**31 - 1])
    def test_a_wrong_count(self, module, rows):
        with cn.to_device([module.structs.Matrix(2, 3, range(6))]) as nest:
            nest.root[0].rows = rows
            with pytest.raises(cn.PointerError, match=r"^\[0\]\.data: its count .* room for 6"):
                nest.to_host()
            assert nest.leaks() == []

    @pytest.mark.parametrize("count", [None, 5, 100_000])
    def test_a_freed_pointer(self, module, count):
        with cn.to_device(module.structs.Record(values=[1, 2])) as nest:
            if count:
                module.kernels.allocate_values[1, 1](nest, count)
            module.kernels.free_values[1, 1](nest)
            for use in (nest.to_host, lambda: nest.root.values[0], lambda: pickle.dumps(nest)):
                with pytest.raises(cn.PointerError, match=r"\.values: .* freed"):
                    use()
            nest.root.values = [3]
            assert nest.to_host().values.tolist() == [3]

    def test_a_pointer_into_another_nest(self, module):
        with cn.zeros(module.structs.Record) as nest, cn.zeros(int) as other:
            module.kernels.allocate_values[1, 1](nest, 4, owner=other)
            with pytest.raises(cn.PointerError, match=r"^\.values: .* another nest.* owner="):
                nest.to_host()
            other.close()
            with pytest.raises(cn.PointerError, match=r"^\.values: "):
                nest.to_host()

    def test_a_c_string_with_no_end(self, module):
        with cn.to_device(module.structs.Record("abc")) as nest:
            module.kernels.unterminate[1, 1](nest, 3)
            with pytest.raises(cn.PointerError, match=r"^\.name: .* no NUL"):
                nest.to_host()

    def test_a_host_pointer(self):
        host = np.ones(100, np.float32)
        with cn.to_device(make_traces(9)) as nest:
            poke(nest.root[7].samples, 0, host.ctypes.data)
            with pytest.raises(cn.PointerError, match=r"^\[7\]\.samples: .* host pointer"):
                nest.to_host()
            assert "samples=<PointerError>" in repr(nest.root[7])

    def test_the_path_of_a_deep_pointer(self):
        with cn.to_device(make_chain(1000)) as nest:
            link = nest.root
            for _ in range(200):
                link = link.next
            poke(link, 1, 0x1230)
            with pytest.raises(cn.PointerError, match=r"^\(\.next 201 times\): 0x1230 "):
                nest.to_host()

    def test_a_misaligned_pointer(self):
        with cn.to_device(Link(1, Link(2))) as nest:
            poke(nest.root, 1, peek(nest.root, 1) + 4)
            with pytest.raises(cn.PointerError, match=r"^\.next: "):
                nest.to_host()

    def test_a_container_that_holds_itself(self):
        with cn.to_device(Branch("a", [Branch("b", [Branch("c")])])) as nest:
            poke(nest.root.children[0].children, 0, elements_of(nest.root.children).address)
            with pytest.raises(cn.PointerError, match=r"^\.children\[0\]\.children: another"):
                nest.to_host()
            assert len(nest.leaks()) == 2

    def test_random_bits_in_any_word_raise_or_give_a_value(self):
        rng = np.random.default_rng(0)
        refusals = []
        with cn.to_device(make_everything()) as nest:
            root = nest.root
            words = describe(root)[1].size // 8
            parts = [
                (root, words),
                (root.traces[2], 7),
                (root.graph.vertices[1], 4),
                (root.link, 2),
            ]
            for view, word in [(view, word) for view, count in parts for word in range(count)] * 4:
                good = peek(view, word)
                flipped = good ^ 1 << int(rng.integers(64))
                for bits in (int(rng.integers(2**64, dtype=np.uint64)), flipped, 2**64 - 1, 0):
                    poke(view, word, bits)
                    try:
                        nest.to_host()
                    except (cn.PointerError, cn.DataError) as error:
                        refusals.append(str(error))
                    with contextlib.suppress(cn.PointerError):
                        pickle.dumps(nest)
                    nest.leaks()
                poke(view, word, good)
            assert_same(nest.to_host(), make_everything())
        assert len(refusals) > 300
        assert all(message.startswith(".") for message in refusals)
