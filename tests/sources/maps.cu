// The calls of map and set, by one thread. Each failed check records its line.
#define CHECK(condition) \
    if (!(condition)) failed.push_back(__LINE__)

using Lines = cunest::vector<int>;
using cunest::map;
using cunest::set;
using cunest::string;

struct Counted {
    int* alive = nullptr;
    Counted() = default;
    __device__ explicit Counted(int* alive) : alive(alive) { ++*alive; }
    __device__ Counted(const Counted& other) : alive(other.alive) { ++*alive; }
    __device__ ~Counted() { --*alive; }
};

struct Trie {
    map<char, Trie> children;
    int words;
};

__global__ void numbers(Lines& failed) {
    map<long long, int> m;
    CHECK(m.empty() && !m.find(0) && !m.erase(0) && m.slots() == 0 && m.begin() == m.end());
    int& first = m[0];
    for (long long key = 1; key < 3000; ++key) CHECK(m.insert(key << 40, int(key)));
    first = 7;
    CHECK(m.size() == 3000 && m.at(0) == 7 && !m.insert(0, 8) && m[-1] == 0 && m.contains(-1));
    int expected = 0;
    for (auto& [key, value] : m) CHECK(key == -1 || key >> 40 == expected++);
    for (long long key = 1; key < 3000; key += 2) CHECK(m.erase(key << 40) && !m.erase(key << 40));
    size_t found = 0;
    for (size_t i = 0; i < m.slots() + 9; ++i) found += m.slot(i) != nullptr;
    CHECK(found == m.size() && found == 1501 && !m.find(1ll << 40) && *m.find(2ll << 40) == 2);
    CHECK(m[1ll << 40] == 0 && &m[0] == &first);

    const size_t room = m.slots();
    for (long long key = 1; key < 50'000; ++key) CHECK(m.insert(key, 1) && m.erase(key));
    CHECK(m.size() == 1502 && m.slots() < 2 * room);
    m.clear();
    m.reserve(1000);
    for (int key = 0; key < 1000; ++key) m[key] = key;
    CHECK(m.size() == 1000 && m.slots() == 1000 && m.at(999) == 999);

    // A copy has no index, so the first erase replaces the table under the loop.
    auto copy = cunest::clone(m);
    for (auto& [key, value] : copy) CHECK(key % 2 == 0 && copy.erase(key + 1));
    CHECK(copy.size() == 500);
}

__global__ void strings(Lines& failed) {
    map<string, cunest::vector<string>> m;
    m["a"].push_back("x");
    m[""].push_back("empty");
    m[cunest::string_view("a long key, of many words").substr(0, 1)].push_back("y");
    CHECK(m.size() == 2 && m.at("a").size() == 2 && m.at("")[0] == "empty");
    auto copy = cunest::clone(m);
    CHECK(m.erase("a") && !m.contains("a") && copy.at("a")[1] == "y" && m["a"].empty());
    string key;
    for (int i = 0; i < 300; ++i) {
        key += char('a' + i % 26);
        CHECK(copy.insert(key, m.at("")) == (i != 0));
        if (i % 3) CHECK(copy.erase(key));
    }
    m.assign(copy);
    CHECK(m.size() == 101 && m.at("abcd")[0] == "empty" && !m.contains("abc"));
    copy = cunest::move(m);
    CHECK(m.empty() && copy.size() == 101);
}

__global__ void other_keys(Lines& failed) {
    map<int[3], float> cells;
    cells[{1, 2, 3}] = 1;
    cells[{3, 2, 1}] += 2;
    CHECK((cells.size() == 2 && cells.at({3, 2, 1}) == 2 && !cells.find({1, 2, 4})));
    set<cunest::tuple<char, string, long long>> mixed;
    CHECK((mixed.insert({1, "a", -1}) && mixed.insert({1, "", -1}) && !mixed.insert({1, "a", -1})));
    set<int2> pairs{{1, 2}, {2, 1}, {1, 2}};
    CHECK((pairs.size() == 2 && pairs.find({2, 1})->x == 2));
    set<bool> flags{true};
    for (bool flag : flags) CHECK(flag && !flags.contains(false));
}

__global__ void owners(Lines& failed) {
    int alive = 0;
    {
        map<int, Counted> m;
        for (int key = 0; key < 20; ++key) m.insert(key % 10, Counted(&alive));
        CHECK(alive == 10 && m.erase(3) && alive == 9);
    }
    CHECK(alive == 0);

    Trie root{};
    for (const char* word : {"to", "tea", "ten", "to"}) {
        Trie* node = &root;
        for (char c : cunest::string_view(word)) node = &node->children[c];
        ++node->words;
    }
    root.children = cunest::move(root.children['t'].children);
    CHECK(root.children.at('o').words == 2 && root.children.at('e').children.size() == 2);
}
