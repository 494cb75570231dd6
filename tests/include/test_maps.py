"""map and set in kernels: by one thread, by many, without memory, and in C++ structs."""

import enum
import pickle
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pytest
from heap_validator import validate
from map_stress import stress
from support import ROOT, needs_cpu, run_isolated

import cunest as cn


@pytest.fixture(scope="module")
def calls():
    return cn.Module((ROOT / "tests/sources/maps.cu").read_text(), checked=True)


@pytest.mark.parametrize("name", ["numbers", "strings", "other_keys", "owners"])
def test_the_calls_do_what_they_say_and_free_what_they_own(calls, name):
    with cn.zeros(list[cn.i32]) as failed_lines:
        calls.kernels[name][1, 1](failed_lines)
        assert failed_lines.to_host() == []
        assert failed_lines.leaks() == []


def test_many_threads_agree_with_a_dict():
    assert stress(600_000, 20_000, seed=1) == 0


def test_checked_threads_agree_with_a_dict():
    assert stress(30_000, 2_000, seed=2, checked=True) == 0


def test_a_map_that_runs_out_of_memory_again_and_again_keeps_all_that_it_had():
    assert stress(1_000_000, 90_000, seed=3, limit=4 << 20) >= 3


class Colour(enum.Enum):
    RED = -1
    BLUE = 7


@dataclass(frozen=True)
class Tag:
    colour: Colour
    name: str
    cell: tuple[cn.i8, cn.i8, cn.i8]
    pair: tuple[bool, cn.i64]


@dataclass
class Agent:
    dead: bool
    memory: dict[str, list[str]]
    met: set[cn.i32]


@pytest.fixture(scope="module")
def module():
    source = """
    using Id = unsigned long long;
    #define I (blockIdx.x * blockDim.x + threadIdx.x)

    __global__ void count(cunest::map<Id, Id>& counts, const Id* keys, int n) {
        if (I < n) atomicAdd(&counts[keys[I]], 1ull);
    }
    __global__ void count_strided(cunest::map<Id, Id>& counts, const Id* keys, int n) {
        for (int i = I; i < n; i += gridDim.x * blockDim.x) atomicAdd(&counts[keys[i]], 1ull);
    }
    __global__ void forget(cunest::map<Id, Id>& counts, const Id* keys, int n) {
        if (I < n) counts.erase(keys[I]);
    }
    __global__ void add_keys(cunest::map<Id, Id>& counts) {
        if (auto* entry = counts.slot(I)) entry->value += entry->key;
    }
    __global__ void tag(cunest::map<Tag, int>& counts, const cunest::vector<Tag>& tags) {
        if (I < tags.size()) atomicAdd(&counts[tags[I]], 1);
    }
    __global__ void threes(cunest::vector<cunest::map<int, int>>& maps) {
        for (int key = 0; I < maps.size() && key < 3; ++key) maps[I][key] = I;
    }
    __global__ void meet(cunest::vector<Agent>& agents) {
        if (I >= agents.size()) return;
        for (int other = 0; other < I; ++other) {
            agents[I].met.insert(other);
            const char name[] = {char('a' + other % 26), 0};
            agents[I].memory[name].push_back("seen");
        }
        agents[I].memory.erase("b");
    }

    struct alignas(32) Sum { float total; cunest::set<short> parts; };
    struct Grid {
        char name;
        cunest::map<int2, Sum> cells;
        cunest::map<cunest::string, Grid> inner;
    };
    __global__ void fill(Grid& grid) {
        Sum& sum = grid.inner["a"].cells[{1, -2}];
        sum.total += 1.5f;
        sum.parts.insert(4);
    }
    struct Hidden { cunest::set<cunest::tuple<char, cunest::string>> keys; };
    __global__ void unused(Hidden*) {}
    """
    return cn.Module(source, types=[Tag, Agent])


def counted(module, nest, keys, kernel="count"):
    with cn.to_device(np.asarray(keys, np.uint64)) as given:
        module.kernels[kernel].forall(len(keys))(nest, given, len(keys))


@pytest.mark.parametrize("size", [0, 3, 8, 9, 5000])
def test_kernels_go_on_from_an_upload_and_from_a_pickle(module, size):
    start = {2**64 - 1 - 7 * key: key for key in range(size)}
    keys = [*start, 0, 0, 2**64 - 1, *range(size)]
    expected = Counter(start)
    with cn.to_device(start, dict[cn.u64, cn.u64]) as nest:
        counted(module, nest, keys)
        expected.update(keys)
        assert list(nest.to_host())[:size] == list(start)
        counted(module, nest, keys[::3], "forget")
        for key in keys[::3]:
            del expected[key]
        with pickle.loads(pickle.dumps(nest)) as copy:
            for each in (nest, copy):
                counted(module, each, keys)
                assert each.to_host() == {
                    key: expected[key] + n for key, n in Counter(keys).items()
                }
                assert each.leaks() == []
                validate(each)


def test_a_pickle_has_no_index(module):
    start = dict.fromkeys(range(1000), 0)
    with cn.to_device(start, dict[cn.u64, cn.u64]) as nest:
        before = pickle.dumps(nest)
        counted(module, nest, [5000], "forget")
        assert nest.stats().live_bytes > 24 * len(start)
        assert len(pickle.dumps(nest)) == len(before) < 18 * len(start)


def test_forall_covers_a_maps_slots_as_they_are_when_it_runs(module):
    with cn.zeros(dict[cn.u64, cn.u64]) as nest:
        counted(module, nest, range(3000))
        counted(module, nest, range(0, 3000, 2), "forget")
        module.kernels.add_keys.forall(nest.root)(nest)
        assert nest.to_host() == {key: key + 1 for key in range(1, 3000, 2)}


def test_the_host_and_kernels_hash_a_struct_alike(module):
    tags = [
        Tag(colour, "é" * length, (-1, length, 3), (length % 2 == 0, -(2**40) * length))
        for colour in Colour
        for length in range(20)
    ]
    with cn.to_device({tags[0]: 10}, dict[Tag, cn.i32]) as nest, cn.to_device(tags) as given:
        for tag in tags[1::2]:
            nest.root[tag] = 10
        module.kernels.tag.forall(len(tags))(nest, given)
        expected = {tag: 11 if at % 2 or not at else 1 for at, tag in enumerate(tags)}
        assert nest.to_host() == expected
        assert {tag: nest.root[tag] for tag in tags} == expected


def test_inserting_and_erasing_for_ever_keeps_memory_flat(module):
    with cn.zeros(dict[cn.u64, cn.u64]) as nest:
        sizes = []
        for turn in range(60):
            counted(module, nest, range(turn * 2000, (turn + 1) * 2000))
            counted(module, nest, range(max(0, turn * 2000 - 100), turn * 2000 + 1900), "forget")
            sizes.append(nest.stats().live_bytes)
        assert len(nest.root) == 100
        assert max(sizes[20:]) <= max(sizes[:20])


def test_small_maps_are_small(module):
    count, most = 100_000, 200 * 2**20 // 10**6
    with cn.zeros(dict[cn.i32, cn.i32], count) as filled:
        module.kernels.threes.forall(count)(filled)
        maps = [dict.fromkeys(range(3), i) for i in range(count)]
        assert filled.to_host() == maps
        with cn.to_device(maps, list[dict[cn.i32, cn.i32]]) as uploaded:
            assert uploaded.stats().reserved_bytes < most * count
        assert filled.stats().live_bytes < most * count


def test_a_million_small_maps_that_a_kernel_fills_reserve_under_200_mib(module):
    with cn.zeros(dict[cn.i32, cn.i32], 10**6) as filled:
        module.kernels.threes.forall(10**6)(filled)
        assert filled.stats().reserved_bytes < 200 << 20
        assert filled.root[-1].items() == dict.fromkeys(range(3), 10**6 - 1).items()


@pytest.mark.parametrize("shape", ["a key per thread", "strided", "drawn at random"])
@pytest.mark.parametrize("distinct", [1 << 16, 13 * 2**20 // 16 + 300])
def test_a_map_takes_at_most_four_times_its_pairs_bytes_where_it_is_emptiest(
    module, monkeypatch, distinct, shape
):
    monkeypatch.setenv("CUNEST_CPU_WARPS", "gather")
    keys = np.arange(distinct, dtype=np.uint64)
    if shape == "drawn at random":
        keys = np.random.default_rng(0).choice(keys, max(8 * distinct, 1 << 21))
    with cn.zeros(dict[cn.u64, cn.u64]) as nest, cn.to_device(keys) as given:
        if shape == "strided":
            module.kernels.count_strided[64, 256](nest, given, len(keys))
        else:
            module.kernels.count.forall(len(keys))(nest, given, len(keys))
        assert len(nest.root) == np.count_nonzero(np.bincount(keys.view(np.int64)))
        assert nest.stats().live_bytes <= 4 * 16 * len(nest.root)


@pytest.mark.parametrize("spare", [0, 256 << 20])
@pytest.mark.parametrize("distinct", [220_000, 430_000, 1_500_000])
def test_a_map_that_heads_for_a_key_per_thread_stays_small_and_whole(
    module, monkeypatch, distinct, spare
):
    monkeypatch.setenv("CUNEST_CPU_WARPS", "gather")
    keys = np.arange(1_500_000) % distinct
    with cn.zeros(dict[cn.u64, cn.u64]) as nest:
        nest.reserve(spare)
        counted(module, nest, keys)
        stats = nest.stats()
        assert stats.live_bytes < (spare // 2 or 6 * 16 * distinct)
        assert stats.reserved_bytes < spare + (1 << 20) or not spare
        nest.root[2**40] = 7
        del nest.root[1]
        counted(module, nest, range(2**41, 2**41 + 100_000))
        expected = dict(enumerate(np.bincount(keys).tolist())) | {2**40: 7}
        del expected[1]
        assert nest.to_host() == expected | dict.fromkeys(range(2**41, 2**41 + 100_000), 1)
        assert nest.leaks() == []


def test_a_launch_of_new_keys_outgrows_fewer_indexes_than_many_short_ones(module, monkeypatch):
    monkeypatch.setenv("CUNEST_CPU_WARPS", "gather")
    keys = np.arange(1_500_000)
    with cn.zeros(dict[cn.u64, cn.u64]) as once, cn.zeros(dict[cn.u64, cn.u64]) as piecemeal:
        counted(module, once, keys)
        for piece in np.split(keys, 100):
            counted(module, piecemeal, piece)
        assert len(once.root) == len(piecemeal.root) == len(keys)
        assert once.stats().live_bytes < 0.9 * piecemeal.stats().live_bytes


def test_a_map_guesses_nothing_from_entries_that_came_before_the_launch(module, monkeypatch):
    monkeypatch.setenv("CUNEST_CPU_WARPS", "gather")
    start, sizes = dict.fromkeys(range(175_000), 0), []
    for threads in (64, 1 << 21):
        with cn.to_device(start, dict[cn.u64, cn.u64]) as nest:
            with cn.to_device(np.arange(2**40, 2**40 + 64, dtype=np.uint64)) as given:
                module.kernels.count[threads // 64, 64](nest, given, 64)
            sizes.append(nest.stats().live_bytes)
    assert sizes[0] == sizes[1]


@needs_cpu
def test_a_guess_that_does_not_fit_the_device_loses_no_key():
    code = """
        import probes
        probes.library().set_cpu_memory(160 << 20)
        import cunest as cn
        put = cn.Module(
            "__global__ void put(cunest::map<size_t, size_t>& map) {"
            "    const size_t i = blockIdx.x * blockDim.x + threadIdx.x;"
            "    if (i < 1750000) map[i] = i; }"
        ).kernels.put
        with cn.zeros(dict[cn.u64, cn.u64]) as nest:
            put.forall(1 << 22)(nest)
            assert (len(nest.root), nest.stats().failed_allocations) == (1_750_000, 0)
    """
    run_isolated(code, {"CUNEST_CPU_WARPS": "gather"})


def test_remove_if_frees_the_maps_of_its_items(module):
    agents = [Agent(at % 3 == 0, {"old": ["x"]} if at % 2 else {}, set()) for at in range(40)]
    with cn.to_device(agents) as nest:
        module.kernels.meet.forall(len(agents))(nest)
        expected = [agent for agent in nest.to_host() if not agent.dead]
        nest.root.remove_if("dead")
        assert nest.to_host() == expected
        assert expected[-1].met == set(range(38))
        assert nest.leaks() == []
        validate(nest)


def test_maps_in_cpp_structs_are_dicts(module):
    with cn.zeros(module.structs.Grid) as nest:
        module.kernels.fill[1, 1](nest)
        with cn.to_device(nest.to_host()) as again:
            module.kernels.fill[1, 1](again)
            ((cell, held),) = again.to_host().inner["a"].cells.items()
            assert (cell.x, cell.y, held.total, held.parts) == (1, -2, 3, {4})
            assert again.root.inner["a"].cells[1, -2].total == 3
    with cn.to_device(module.structs.Hidden({(1, "a")})) as hidden:
        module.kernels.unused[1, 1](hidden)
        assert hidden.to_host().keys == {(1, "a")}


def test_a_map_of_other_types_is_refused_at_the_launch(module):
    for wrong, words in [({1: 2}, "expected unsigned long long"), ({1}, "got cunest::set")]:
        with cn.to_device(wrong) as nest, pytest.raises(cn.ArgumentError, match=words):
            module.kernels.add_keys[1, 1](nest)


def test_a_dict_that_was_taken_for_a_table_is_refused_with_the_cause(module):
    pytest.importorskip("pyarrow")
    columns, words = {"a": [1, 2], "b": [3, 4]}, "uploaded as a table, unless"
    with cn.to_device(columns) as table, pytest.raises(cn.ArgumentError, match=words):
        module.kernels.add_keys[1, 1](table)


@pytest.mark.parametrize("key", ["float", "int*", "Padded"])
def test_a_bad_key_in_cpp_says_what_to_use(key):
    source = f"""
    struct Padded {{ char a; int b; }};
    using Key = {key};
    __global__ void k(cunest::set<Key>& keys) {{ keys.insert(Key{{}}); }}
    """
    with pytest.raises(cn.CompileError, match=r"cunest: a (key is an integer|pointer cannot be)"):
        cn.Module(source)


@needs_cpu
@pytest.mark.parametrize(
    ("call", "words"),
    [("m.at(1)", "not in the map"), ("for (int k = 0;; ++k) m[k]", "use find_or_insert")],
)
def test_a_call_that_has_no_answer_ends_the_kernel(call, words):
    printed = run_isolated(f"""
        import cunest as cn
        module = cn.Module("__global__ void k(cunest::map<int, cunest::string>& m) {{ {call}; }}")
        nest = cn.zeros(dict[cn.i32, str], limit=1 << 20)
        try:
            module.kernels.k[1, 1](nest)
            nest.synchronize()
        except cn.Error as error:
            print(error)
    """)
    assert words in printed
