"""Views of dicts and sets, against Python's own."""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest
from heap_validator import validate
from hypothesis import given, settings
from hypothesis import strategies as st

import cunest as cn

pytestmark = pytest.mark.usefixtures("each_device")

Table = dict[str, list[str]]


@pytest.fixture(scope="module")
def module():
    return cn.Module(
        """
        using Texts = cunest::vector<cunest::string>;
        using Table = cunest::map<cunest::string, Texts>;
        __global__ void change(Table& table, const Texts& keys, bool adds) {
            const size_t i = blockIdx.x * blockDim.x + threadIdx.x;
            if (i >= keys.size()) return;
            if (adds) table[keys[i]].push_back("k");
            if (!adds) table.erase(keys[i]);
        }
        """,
        checked=True,
    )


NAMES = [f"key {number}" * (number % 4) for number in range(60)]
KEYS = st.lists(st.sampled_from(NAMES), unique=True, min_size=1, max_size=25)
STEPS = st.sampled_from(["set", "del", "add", "erase", "append", "pickle", "clear"])


@settings(max_examples=40)
@given(KEYS, st.lists(st.tuples(STEPS, KEYS), max_size=14))
def test_the_host_and_kernels_take_turns_on_one_map(module, start, steps):
    model = {key: [key] for key in start}
    nest = cn.to_device(model, Table)
    for step, keys in steps:
        if step == "pickle":
            with nest:
                nest = pickle.loads(pickle.dumps(nest))
        elif step in ("add", "erase"):
            with cn.to_device(keys) as listed:
                module.kernels.change.forall(len(keys))(nest, listed, step == "add")
        elif step == "clear":
            nest.root.clear(), model.clear()
        for table in (model, nest.root) if step in ("set", "del", "append") else (model,):
            for key in keys:
                if step == "set":
                    table[key] = [key, "set"]
                elif step in ("del", "erase"):
                    table.pop(key, None)
                elif step in ("add", "append"):
                    table.setdefault(key, []).append("k")
        assert nest.to_host() == model
        assert len(nest.root) == len(model)
        assert [key in nest.root for key in NAMES] == [key in model for key in NAMES]
        assert nest.leaks() == []
    with nest:
        validate(nest)


@dataclass
class Shelf:
    count: int
    tags: set[str]


def test_the_host_and_kernels_share_the_counters_of_a_large_map(module):
    model = {}
    with cn.zeros(Table) as nest:
        for turn in range(4):
            keys = [f"{turn} {number}" for number in range(300)]
            with cn.to_device(keys) as listed:
                module.kernels.change.forall(len(keys))(nest, listed, True)
            model |= {key: ["k"] for key in keys}
            for table in (model, nest.root):
                table[f"host {turn}"] = ["h"]
                del table[keys[0]], table[keys[1]]
            assert (len(nest.root), nest.to_host()) == (len(model), model)
        with pickle.loads(pickle.dumps(nest)) as loaded:
            assert loaded.to_host() == model
        assert nest.leaks() == []


def test_a_map_view_reads_as_a_dict_does():
    value = {(1, "a"): Shelf(1, {"x"}), (2, ""): Shelf(2, set())}
    with cn.to_device(value) as nest:
        view = nest.root
        assert list(view) == list(view.keys()) == list(value)
        assert view == value
        assert dict(view.items()) == value
        assert [shelf.count for shelf in view.values()] == [1, 2]
        assert view.get((3, ""), 7) == 7
        assert "other type" not in view
        assert repr(view).endswith(
            "{(1, 'a'): Shelf(count=1, tags={... 1 keys}), (2, ''): Shelf(count=2, tags={})}>"
        )
        shelf = view[1, "a"]
        shelf.count += 4
        assert view.popitem() == ((2, ""), Shelf(2, set()))
        assert view.pop((1, "a")) == Shelf(5, {"x"})
        for gone in (lambda: shelf.count, lambda: view[1, "a"], lambda: view.pop(0), view.popitem):
            with pytest.raises(KeyError):
                gone()
        assert repr(shelf).endswith(": KeyError>")


def test_a_set_view_changes_as_a_set_does():
    with cn.to_device(Shelf(0, {"a", "b"})) as nest:
        tags = nest.root.tags
        tags.add("c"), tags.add("a"), tags.discard("b"), tags.discard(5)
        nest.root.tags |= {"d"}
        assert tags == {"a", "c", "d"}
        assert tags & {"a", "z"} == {"a"}
        with pytest.raises(KeyError):
            tags.remove("b")
        tags.clear()
        assert nest.stats().live_blocks == 1


def test_threads_lose_no_default_and_pop_no_key_twice():
    def work(thread):
        for key in range(300):
            lists.root.setdefault(key, []).append(thread)
        return [keys.root.pop() for _ in range(300)]

    interval = sys.getswitchinterval()
    with cn.zeros(dict[int, list[int]]) as lists, cn.to_device(set(range(900))) as keys:
        sys.setswitchinterval(1e-5)
        try:
            with ThreadPoolExecutor(3) as pool:
                popped = list(pool.map(work, range(3)))
        finally:
            sys.setswitchinterval(interval)
        assert [sorted(each) for each in lists.to_host().values()] == [[0, 1, 2]] * 300
        assert sorted(key for each in popped for key in each) == list(range(900))


@pytest.mark.parametrize("size", [0, 3, 4, 100])
def test_an_insert_that_fails_changes_nothing(size):
    value = {str(key): ["x"] for key in range(size)}
    with cn.to_device(value, Table, limit=4 << 20) as nest:
        before = nest.stats().live_bytes
        for key, held, error, words in [
            (5, [], cn.DataError, r"^root \(the key 5\): expected str"),
            ("new", ["a", 1], cn.DataError, r"^root\['new'\]\[1\]: expected str"),
            ("new", ["a" * (5 << 20)], cn.OutOfMemory, "limit"),
        ]:
            with pytest.raises(error, match=words):
                nest.root[key] = held
        assert nest.to_host() == value
        assert nest.stats().live_bytes == before


def test_edits_from_the_host_keep_memory_flat():
    with cn.zeros(Table) as nest:
        view, sizes = nest.root, []
        for turn in range(900):
            view[f"key {turn:5}"] = ["a" * 1000]
            view.pop(f"key {turn - 20:5}", None)
            if turn % 50 == 0:
                sizes.append(nest.stats().reserved_bytes)
        assert max(sizes[6:]) <= max(sizes[:6])
        assert nest.leaks() == []


def test_a_large_map_is_read_even_with_no_room_for_an_index():
    value = {key: -key for key in range(100_000)}
    with cn.to_device(value) as roomy, cn.to_device(value, limit=9 << 18) as full:
        before = full.stats().live_bytes
        for nest in (roomy, full):
            assert [nest.root.get(key) for key in (99_999, 100_000)] == [-99_999, None]
        assert roomy.stats().live_bytes > full.stats().live_bytes == before


def test_views_are_copied_into_a_map():
    with cn.to_device({"a": ["x"]}, Table) as nest, cn.zeros(dict[int, Table]) as other:
        nest.root["b"] = nest.root["a"]
        other.root[1] = nest.root
        nest.root["a"].append("y")
        assert nest.to_host() == {"a": ["x", "y"], "b": ["x"]}
        assert other.to_host() == {1: {"a": ["x"], "b": ["x"]}}
