// The standard library's maps and sets with <cunest/host.cuh>.
#include <cunest/host.cuh>

// These come second: host.cuh declares the unordered containers by itself.
#include <strings.h>

#include <random>
#include <unordered_map>
#include <unordered_set>

#include "cases.hpp"

namespace {

using cunest::data_error;
using cunest::pointer_error;
using cunest::detail::BagSegment;
using cunest::detail::MapTable;
using Numbers = cunest::map<int, long>;
using Words = cunest::map<cunest::string, int>;
using Lists = cunest::map<int, cunest::vector<int>>;

enum class Colour : char { kRed, kGreen };

// It has no `<`.
struct Cell {
    short row, column;
    bool operator==(const Cell& other) const { return row == other.row && column == other.column; }
};

struct CellHash {
    size_t operator()(const Cell& cell) const { return cell.row * 31 + cell.column; }
};

struct NoCase {
    bool operator()(const std::string& a, const std::string& b) const {
        return strcasecmp(a.c_str(), b.c_str()) < 0;
    }
};

struct Samples {
    int length;
    float* values;

    template <class Visit>
    void cunest_fields(Visit& visit) {
        visit(values, length);
    }
};

struct alignas(64) Wide {
    explicit Wide(int value) : value(value) {}
    bool operator==(const Wide& other) const { return value == other.value; }
    int value;
};

template <class T>
T read(const T* on_device) {
    T value;
    cudaMemcpy(&value, on_device, sizeof value, cudaMemcpyDeviceToHost);
    return value;
}

template <class T>
void write(T* on_device, T value) {
    cudaMemcpy(on_device, &value, sizeof value, cudaMemcpyHostToDevice);
}

template <class Map>
MapTable** handle_of(Map* map) {
    return reinterpret_cast<MapTable**>(map);
}

template <class Host>
bool comes_back(const Host& value) {
    const auto nest = cunest::to_device(value);
    Host same = value;
    nest.copy_to(same);
    return nest.to_host() == value && same == value;
}

__device__ int thread() { return blockIdx.x * blockDim.x + threadIdx.x; }

__global__ void count(Numbers* counts, int keys) {
    atomicAdd(reinterpret_cast<unsigned long long*>(&(*counts)[thread() % keys]), 1ull);
}

__global__ void erase_multiples(Numbers* numbers, int of) { numbers->erase(thread() * of); }
__global__ void list_keys(const Numbers* numbers, int* keys) {
    for (const auto& entry : *numbers) *keys++ = entry.key;
}

__global__ void put(Words* words, char first, int value) {
    const char word[] = {first, 'x', 0};
    (*words)[word] = value;
}
__global__ void drop(Words* words, char first) {
    const char word[] = {first, 'x', 0};
    words->erase(word);
}

__global__ void append(Lists* lists, int key, int item) { (*lists)[key].push_back(item); }

// Each key of one set is looked up in another, which holds it only if both sides lay it out alike.
template <class Set>
__global__ void move_keys(Set* from, Set* to) {
    for (const auto& key : *from) {
        if (from->contains(key)) to->insert(key);
    }
}

template <class Host>
bool kernels_find(const Host& keys) {
    auto from = cunest::to_device(keys), to = cunest::zeros<Host>();
    move_keys<<<1, 1>>>(from.get(), to.get());
    return to.to_host() == keys && comes_back(keys);
}

CASE(standard_maps_and_sets_come_back) {
    CHECK(comes_back(std::map<int, double>()));
    CHECK(comes_back(std::map<char, bool>{{'a', true}, {'b', false}, {0, true}}));
    CHECK(comes_back(std::map<int, Wide, std::greater<>>{{1, Wide(2)}, {3, Wide(4)}}));
    CHECK(comes_back(std::map<int, std::monostate>{{1, {}}, {2, {}}}));
    CHECK(comes_back(std::unordered_map<std::string, std::string>{{"", "a"}, {"b", ""}}));
    CHECK(comes_back(std::set<std::string>{std::string(300'000, 'x'), std::string("a\0b", 3)}));

    using Leaf = std::variant<int, std::set<short>, std::optional<std::map<int, std::string>>>;
    using Tree = std::vector<std::map<std::string, std::unordered_map<long, std::vector<Leaf>>>>;
    const Leaf named = std::map<int, std::string>{{7, "seven"}};
    CHECK(comes_back(Tree{{}, {{"a", {{1, {5, std::set<short>{2, 3}, named}}, {2, {}}}}}}));

    std::unordered_map<long, std::string> large;
    for (long i = 0; i < 100'000; ++i) large[i * i] = std::to_string(i);
    CHECK(comes_back(large));
    std::vector<std::set<int>> many(20'000);
    for (int i = 0; i < 50'000; ++i) many[i % 19'999].insert(i);
    CHECK(comes_back(many));
    CHECK(cunest::to_device(many.data(), many.size()).to_host() == many);
}

CASE(kernels_find_every_kind_of_key) {
    using Text = std::string;
    CHECK(kernels_find(std::set<char>{'a', 0, -1}));
    CHECK(kernels_find(std::unordered_set<unsigned long long>{0, 1, ~0ull}));
    CHECK(kernels_find(std::set<Colour>{Colour::kRed, Colour::kGreen}));
    CHECK(kernels_find(std::unordered_set<Cell, CellHash>{{1, 2}, {2, 1}}));
    CHECK(kernels_find(std::set<std::pair<char, long>>{{1, 2}, {2, 1}}));
    CHECK(kernels_find(std::set<std::array<short, 3>>{{1, 2, 3}, {3, 2, 1}}));
    CHECK(kernels_find(std::set<std::array<Text, 2>>{{"a", "bc"}, {"ab", "c"}}));
    CHECK(kernels_find(std::set<std::tuple<Text, Colour, std::pair<int, Text>>>{
        {"a", Colour::kRed, {1, "b"}}, {"a", Colour::kRed, {1, ""}}}));
}

CASE(entries_keep_the_order_of_the_host) {
    std::unordered_map<int, long> numbers;
    for (int i = 0; i < 100; ++i) numbers[i * 7919 % 1000] = i;
    std::vector<int> keys;
    for (const auto& entry : numbers) keys.push_back(entry.first);
    auto nest = cunest::to_device(numbers);
    auto listed = cunest::zeros<int>(100);
    list_keys<<<1, 1>>>(nest.get(), listed.get());
    CHECK(std::equal(keys.begin(), keys.end(), listed.to_host().begin()));
}

__global__ void fill(cunest::map<Cell, cunest::set<cunest::tuple<int, cunest::string>>>& cells) {
    cells[{short(threadIdx.x % 2), 5}].insert({int(threadIdx.x), "x"});
}

CASE(a_kernel_fills_an_empty_map) {
    auto plain = cunest::zeros<Numbers>();
    CHECK(plain.to_host().empty());
    count<<<40, 250>>>(plain.get(), 5000);
    std::map<int, long> expected;
    for (int i = 0; i < 5000; ++i) expected[i] = 2;
    CHECK(plain.to_host() == expected && cunest::heap_stats().live_blocks == 0);

    auto launched = cunest::zeros<std::unordered_map<int, long>>();
    launched.launch(count, 40, 250, launched, 5000);
    CHECK(launched.to_host() == std::unordered_map<int, long>(expected.begin(), expected.end()));

    auto cells =
        cunest::zeros<cunest::map<Cell, cunest::set<cunest::tuple<int, cunest::string>>>>();
    cells.launch(fill, 1, 3, cells);
    const auto found = cells.to_host();
    using Pairs = std::set<std::tuple<int, std::string>>;
    CHECK(found.size() == 2 && found.at({0, 5}) == Pairs{{0, "x"}, {2, "x"}});
}

CASE(inserts_and_erases_come_back) {
    // The larger table and its segments are blocks of whole slabs.
    for (const int keys : {30, 60'000}) {
        std::map<int, long> expected{{-1, 7}, {0, 7}, {1, 7}};
        std::unordered_map<int, long> host(expected.begin(), expected.end());
        const long* const stays = &host[1];
        auto nest = cunest::to_device(host);
        for (const int step : {3, 2}) {
            count<<<keys / 30, 30>>>(nest.get(), keys);
            erase_multiples<<<keys / 30, 30>>>(nest.get(), step);
            for (int i = 0; i < keys; ++i) i % step ? ++expected[i] : expected.erase(i);
            nest.copy_to(host);
            CHECK(host == nest.to_host() && &host[1] == stays);
            CHECK(std::map<int, long>(host.begin(), host.end()) == expected);
        }
        CHECK(read(read(read(handle_of(nest.get()))).newest).older != nullptr);
    }
}

CASE(copy_to_keeps_the_blocks_of_values_that_stay) {
    using Host = std::map<int, std::vector<int>>;
    auto nest = cunest::to_device(Host{{1, {1}}, {2, {2, 2}}});
    append<<<1, 1>>>(nest.get(), 3, 3);
    Host host{{0, {9}}, {2, {0, 0}}};
    const int* const block = host[2].data();
    nest.copy_to(host);
    const Host expected{{1, {1}}, {2, {2, 2}}, {3, {3}}};
    CHECK(host == expected && host[2].data() == block);

    append<<<1, 1>>>(nest.get(), 4, 4);
    append<<<1, 1>>>(nest.get(), 3, 4);
    CHECK(throws<data_error>("use to_host()", [&] { nest.copy_to(host); }) && host == expected);
}

using Tracks = cunest::tuple<cunest::map<int, Samples>, Samples*>;

__global__ void choose(Tracks* tracks, int key) {
    auto& [all, chosen] = *tracks;
    chosen = &all[key];
    if (chosen->length) ++chosen->values[0];
}

CASE(pointers_in_and_to_values_are_followed) {
    float values[] = {1, 2, 3};
    std::map<int, Samples> host{{1, {3, values}}, {2, {1, values + 2}}};
    auto alone = cunest::to_device(host);
    values[2] = 0;
    alone.copy_to(host);
    CHECK(values[2] == 3 && host[2].values == values + 2);

    auto nest = cunest::to_device(std::tuple(host, static_cast<Samples*>(nullptr)));
    choose<<<1, 1>>>(nest.get(), 2);
    const auto copy = nest.to_host();
    const auto& [all, chosen] = *copy;
    CHECK(chosen == &all.at(2) && chosen->values == all.at(1).values + 2 && *chosen->values == 4);

    host.erase(1);
    CHECK(throws<data_error>("other keys", [&] { alone.copy_to(host); }) && host.size() == 1);
}

CASE(keys_that_only_one_side_finds_equal_are_refused) {
    using Host = std::map<std::string, int, NoCase>;
    Host host{{"ax", 1}, {"bx", 2}};
    const Host before = host;
    auto nest = cunest::to_device(host);
    put<<<1, 1>>>(nest.get(), 'b', 3);
    put<<<1, 1>>>(nest.get(), 'A', 4);
    CHECK(throws<data_error>("finds equal", [&] { nest.to_host(); }));
    CHECK(throws<data_error>("finds equal", [&] { nest.copy_to(host); }) && host == before);
    drop<<<1, 1>>>(nest.get(), 'a');
    nest.copy_to(host);
    CHECK(host == Host{{"Ax", 4}, {"bx", 3}});

    struct Never {
        bool operator()(int, int) const { return false; }
    };
    std::unordered_set<int, std::hash<int>, Never> twice{1, 2};
    CHECK(cunest::to_device(twice).to_host().size() == 2);
    twice.insert(1);
    CHECK(throws<data_error>("the same on a device", [&] { cunest::to_device(twice); }));
}

CASE(copy_to_keeps_a_comparator_that_has_no_default) {
    std::map<int, long, bool (*)(int, int)> host([](int a, int b) { return a > b; });
    auto nest = cunest::to_device(host);
    count<<<1, 3>>>(nest.get(), 3);
    nest.copy_to(host);
    CHECK(host.size() == 3 && host.begin()->first == 2);
    CHECK(throws<cunest::argument_error>("use copy_to", [&] { nest.to_host(); }));
}

__global__ void adopt(Numbers* numbers, Numbers** local) {
    *local = new Numbers();
    (**local)[5] = 6;
    *reinterpret_cast<void**>(numbers) = *reinterpret_cast<void**>(*local);
}
__global__ void disown(Numbers* numbers, Numbers** local) {
    *reinterpret_cast<void**>(numbers) = nullptr;
    delete *local;
}

CASE(a_map_in_the_heap_of_the_process_is_followed) {
    auto nest = cunest::zeros<Numbers>();
    auto local = cunest::zeros<size_t>();
    adopt<<<1, 1>>>(nest.get(), reinterpret_cast<Numbers**>(local.get()));
    CHECK(nest.to_host() == std::map<int, long>{{5, 6}});
    disown<<<1, 1>>>(nest.get(), reinterpret_cast<Numbers**>(local.get()));
}

CASE(an_overwritten_map_is_a_pointer_error) {
    std::map<int, long> host{{0, 0}, {1, 1}};
    auto nest = cunest::to_device(host), other = cunest::to_device(host);
    count<<<1, 100>>>(nest.get(), 100);
    const auto expected = nest.to_host();
    MapTable **const handle = handle_of(nest.get()), *const table = read(handle);
    BagSegment* const segment = read(table).newest;
    const auto refuses = [&](auto* place, auto value, const char* words) {
        const auto good = read(place);
        write(place, decltype(good)(value));
        const bool refused = throws<pointer_error>(words, [&] { nest.to_host(); }) &&
                             throws<pointer_error>(words, [&] { nest.copy_to(host); });
        return write(place, good), refused && host.size() == 2;
    };
    auto* const states = reinterpret_cast<unsigned char*>(table + 1);
    CHECK(refuses(handle, &host, "not in any nest"));
    CHECK(refuses(handle, read(handle_of(other.get())), "another nest"));
    CHECK(refuses(handle, segment, "a container: the map's"));
    CHECK(refuses(&table->bits, 40, "impossible size"));
    CHECK(refuses(&table->newest, nullptr, "a container: the map's"));
    CHECK(refuses(&segment->older, segment, "do not add up"));
    CHECK(refuses(&segment->capacity, 1 << 30, "has room for"));
    CHECK(refuses(states, 9, "overwritten"));
    CHECK(refuses(states, cunest::detail::kErased, "overwritten"));
    CHECK(refuses(reinterpret_cast<int*>(segment + 1), 0, "a key twice"));

    std::mt19937_64 random(3);
    for (int i = 0; i < 500; ++i) {
        auto* const word = i % 3 ? reinterpret_cast<size_t*>(table) + random() % 6
                                 : reinterpret_cast<size_t*>(segment) + random() % 4;
        const size_t good = read(word);
        write(word, good ^ size_t(1) << random() % 64);
        try {
            CHECK(nest.to_host() == expected);
        } catch (const pointer_error&) {
        }
        write(word, good);
    }
    CHECK(nest.to_host() == expected);
}

}  // namespace
