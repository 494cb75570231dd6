// <cunest/host.cuh>
#include <cunest/host.cuh>
#include <numeric>
#include <random>
#include <thread>

#include "cases.hpp"

namespace {

struct Row {
    int length;
    float* values;

    template <class Visit>
    friend void cunest_fields(Row& row, Visit& visit) {
        visit(row.values, row.length);
    }
};

struct Node {
    long value;
    Node *left, *right;
};

template <class Visit>
void cunest_fields(Node& node, Visit& visit) {
    visit(node.left), visit(node.right);
}

struct Rows {
    explicit Rows(int count, int longest = 9) : data(count) {
        for (int i = 0; i < count; ++i) {
            data[i].resize(i % (longest + 1));
            std::iota(data[i].begin(), data[i].end(), float(i));
            rows.push_back({int(data[i].size()), data[i].data()});
        }
    }

    bool are(const Row* found, float factor) const {
        for (size_t i = 0; i < rows.size(); ++i) {
            if (found[i].length != int(data[i].size())) return false;
            for (int j = 0; j < found[i].length; ++j) {
                if (found[i].values[j] != factor * float(i + j)) return false;
            }
        }
        return true;
    }

    std::vector<std::vector<float>> data;
    std::vector<Row> rows;
};

__device__ size_t thread_number() { return size_t(blockIdx.x) * blockDim.x + threadIdx.x; }

__global__ void scale(Row* rows, size_t count, float factor) {
    if (thread_number() >= count) return;
    Row& row = rows[thread_number()];
    for (int j = 0; j < row.length; ++j) row.values[j] *= factor;
}

__global__ void make_rows(Row* rows, int longest) {
    const size_t i = thread_number();
    rows[i] = {int(i % (longest + 1)), new float[i % (longest + 1)]};
    for (int j = 0; j < rows[i].length; ++j) rows[i].values[j] = i + j;
}

__global__ void set_row(Row* row, int length, float* values) { *row = {length, values}; }
__global__ void set_length(Row& row, int length) { row.length = length; }
__global__ void free_values(Row* row) { free(row->values); }
__global__ void free_each(void** blocks) { free(blocks[thread_number()]); }
__global__ void ask_for(Row* row, size_t bytes) { row->values = (float*)malloc(bytes); }
__global__ void new_row(Row* row, size_t count) { row->values = new float[count]; }
__global__ void point_left_at_right(Node* node) { node->left = node->right; }

__global__ void add_up_list(Node* list) {
    for (Node* node = list->left; node; node = node->left) list->value += node->value;
}

template <class T>
T read(const T* address) {
    T value;
    CHECK(!cudaMemcpy(&value, address, sizeof value, cudaMemcpyDeviceToHost));
    return value;
}

}  // namespace

void free_in_another_file(void** blocks, int count) {
    free_each<<<count / 256, 256>>>(blocks);
    CHECK(!cudaDeviceSynchronize());
}

unsigned long long live_heap_blocks() { return cunest::heap_stats().live_blocks; }

CASE(rows_go_up_and_come_back) {
    // Few and many rows, and rows that are longer than a packed span.
    for (const auto& [count, longest] : {std::pair(1, 0), {1000, 9}, {100000, 40}, {300, 299}}) {
        Rows host(count, longest);
        if (count == 300)
            host.data[7].resize(300000), std::iota(host.data[7].begin(), host.data[7].end(), 7.f);
        if (count == 300) host.rows[7] = {300000, host.data[7].data()};
        auto nest = cunest::to_device(host.rows.data(), count);
        scale<<<count / 128 + 1, 128>>>(nest.get(), count, 2);
        const auto copy = nest.to_host();
        CHECK(copy.size() == size_t(count) && host.are(copy.begin(), 2));
        CHECK(host.are(host.rows.data(), 1));
        nest.copy_to(host.rows.data());
        CHECK(host.are(host.rows.data(), 2));
        for (int i = 0; i < count; ++i) CHECK(host.rows[i].values == host.data[i].data());
    }
}

CASE(a_copy_outlives_its_nest) {
    const Rows host(500);
    const auto copy = cunest::to_device(host.rows.data(), 500).to_host();
    const auto other = cunest::zeros<float>(1 << 20);
    CHECK(host.are(copy.begin(), 1) && other.to_host()[12345] == 0);
}

CASE(a_launch_decides_whose_the_blocks_are) {
    const Rows expected(512, 20000);
    auto nest = cunest::zeros<Row>(512);
    nest.launch(make_rows, 2, 256, nest, 20000);
    CHECK(nest.stats().live_blocks == 513 && cunest::heap_stats().live_blocks == 0);
    CHECK(expected.are(nest.to_host().begin(), 1));

    cudaStream_t stream;
    cudaStreamCreate(&stream);
    nest.launch(make_rows, dim3(2), dim3(256), 1000, stream, nest.get(), short(20000));
    CHECK(nest.stats().live_blocks == 1025);
    // No size of shared memory makes a plain launch take a nest's blocks.
    for (unsigned shared = 0; shared < 1200; ++shared) make_rows<<<1, 1, shared>>>(nest.get(), 5);
    make_rows<<<2, 256>>>(nest.get(), 20000);
    CHECK(nest.stats().live_blocks == 1025 && cunest::heap_stats().live_blocks == 1712);
    CHECK(expected.are(nest.to_host().begin(), 1));
}

CASE(a_bad_launch_is_refused) {
    auto nest = cunest::zeros<Row>();
    using cunest::argument_error;
    CHECK(throws<argument_error>("threads of a block",
                                 [&] { nest.launch(set_length, 1, 2000, nest, 1); }));
    CHECK(throws<argument_error>("shared",
                                 [&] { nest.launch(set_length, 1, 1, 1 << 20, 0, nest, 1); }));
    nest.launch(set_length, 0, 1, nest, 1);
    CHECK(nest.to_host()->length == 0);
}

CASE(a_list_a_million_deep) {
    std::vector<Node> list(1000000);
    for (size_t i = 0; i < list.size(); ++i) list[i] = {long(i), &list[i] + 1, nullptr};
    list.back().left = nullptr;
    auto nest = cunest::to_device(list[0]);
    CHECK(nest.stats().live_blocks == list.size());
    const auto copy = nest.to_host();
    long next = 0;
    for (const Node* node = &*copy; node; node = node->left) CHECK(node->value == next++);
    CHECK(next == 1000000);
    list[100].left = nullptr;
    nest = cunest::to_device(list[0]);
    add_up_list<<<1, 1>>>(nest.get());
    nest.copy_to(list[0]);
    CHECK(list[0].value == 5050 && list[0].left == &list[1]);
}

// Random edges give sharing and cycles, as separate objects and as pointers into an array.
CASE(random_graphs_keep_their_shape) {
    std::mt19937 random(1);
    for (int round = 0; round < 60; ++round) {
        const size_t count = round < 2 ? 40000 : 1 + random() % 200;
        std::vector<Node> nodes(count);
        const auto any = [&] { return random() % 8 ? &nodes[random() % count] : nullptr; };
        for (size_t i = 0; i < count; ++i) nodes[i] = {long(i), any(), any()};
        const bool as_array = round % 2;
        auto nest = cunest::to_device(nodes.data(), as_array ? count : 1);
        const auto copy = nest.to_host();

        std::vector<const Node*> twins(count), pending = {&copy[0]};
        for (size_t i = 1; as_array && i < count; ++i) pending.push_back(&copy[i]);
        size_t met = 0;
        while (!pending.empty()) {
            const Node* twin = pending.back();
            pending.pop_back();
            const Node& node = nodes.at(twin->value);
            const Node* known = std::exchange(twins[twin->value], twin);
            CHECK(!known || known == twin);
            if (known) continue;
            ++met;
            for (auto side : {&Node::left, &Node::right}) {
                CHECK(!(twin->*side) == !(node.*side));
                if (node.*side)
                    CHECK((twin->*side)->value == (node.*side)->value),
                        pending.push_back(twin->*side);
            }
        }
        CHECK(nest.stats().live_blocks == (as_array ? 1 : met));

        const std::vector<Node> before = nodes;
        for (Node& node : nodes) node.value = -1;
        nest.copy_to(nodes.data());
        for (size_t i = 0; i < count; ++i) {
            CHECK(nodes[i].value == (twins[i] ? long(i) : -1));
            CHECK(nodes[i].left == before[i].left && nodes[i].right == before[i].right);
        }
    }
}

namespace {

struct alignas(64) Wide {
    double value;
};

struct Everything {
    const char* name;
    char* note;
    int rows, cols;
    int** table;
    int* lengths;
    short** ragged;
    Row in_place[2];
    std::array<Node*, 2> nodes;
    Wide* wide;
    float* found;
    void* untouched;
};

template <class Visit>
void cunest_fields(Everything& e, Visit& visit) {
    visit(e.name), visit(e.note);
    visit(e.table, e.rows, e.cols);
    visit(e.lengths, e.rows), visit(e.ragged, e.rows);
    for (int i = 0; i < e.rows; ++i) visit(e.ragged[i], e.lengths[i]);
    visit(e.in_place), visit(e.nodes), visit(e.wide);
    visit(e.found, cunest::whole_block);
}

__global__ void take_wide(char small, Wide* out, Wide wide) { out->value = small + wide.value; }

__global__ void touch(Everything& e, bool finds) {
    e.note[0] = e.name[1];
    Node** nodes = reinterpret_cast<Node**>(&e.nodes);
    e.table[1][2] += e.ragged[1][1] + e.in_place[1].values[0] + nodes[0]->value;
    e.wide->value = size_t(e.wide) % 64 + (nodes[0] == nodes[1]) + !e.found;
    if (finds) e.found = new float[3]{1, 2, 3};
}

}  // namespace

CASE(an_argument_may_have_any_alignment) {
    auto nest = cunest::zeros<Wide>();
    nest.launch(take_wide, 1, 1, 2, nest, Wide{0.5});
    CHECK(nest.to_host()->value == 2.5);
}

CASE(every_form_of_visit) {
    char note[] = "note";
    int cells[6] = {0, 1, 2, 3, 4, 5}, *table[] = {cells, cells + 3}, lengths[] = {0, 2};
    short pair[] = {10, 20}, *ragged[] = {reinterpret_cast<short*>(8), pair};
    float hundred = 100;
    Node node{1000, nullptr, nullptr};
    Wide wide{};
    Everything e{"name",         note,    2,        3,
                 table,          lengths, ragged,   {{0, nullptr}, {1, &hundred}},
                 {&node, &node}, &wide,   &hundred, &wide};

    auto nest = cunest::to_device(e);
    nest.launch(touch, 1, 1, nest, false);
    nest.copy_to(e);
    CHECK(std::string(note) == "aote" && cells[5] == 1125 && wide.value == 2);
    CHECK(e.table == table && table[1] == cells + 3 && ragged[1] == pair && e.found == &hundred);

    nest.launch(touch, 1, 1, nest, true);
    const auto copy = nest.to_host();
    CHECK(std::string(copy->name) == "name" && copy->table[1][2] == 2245 && !copy->ragged[0]);
    CHECK(copy->found[2] == 3 && copy->nodes[0] == copy->nodes[1] && copy->untouched == &wide);
    CHECK(size_t(copy->wide) % 64 == 0);
    CHECK(throws<cunest::data_error>("whole_block", [&] { nest.copy_to(e); }));
}

namespace library {
struct Restricted {
    int* __restrict__ values;
    Restricted* __restrict__ next;
};
}  // namespace library

template <class Visit>
void cunest_fields(library::Restricted& self, Visit& visit) {
    visit(self.values, 2), visit(self.next);
}

namespace {

struct Table {
    int columns;
    int** rows;

    template <class Visit>
    void cunest_fields(Visit& visit) {
        visit(rows, 2, columns);
    }
};

struct Flipping {
    int current;
    int* buffers[2];

    template <class Visit>
    void cunest_fields(Visit& visit) {
        visit(buffers[current], 1);
    }
};

__global__ void flip(Flipping* f) { f->buffers[f->current = 1] = f->buffers[0]; }
__global__ void set_last_cell(Table* table) { table->rows[1][3] = -8; }

}  // namespace

CASE(fields_are_found_however_they_are_declared) {
    int values[] = {1, 2};
    library::Restricted last{values, nullptr}, first{nullptr, &last};
    const auto copy = cunest::to_device(first).to_host();
    CHECK(copy->next != &last && copy->next->values != values && copy->next->values[1] == 2);
    const std::vector<std::pair<int, char>> pairs = {{1, 'a'}, {2, 'b'}};
    CHECK(cunest::to_device(pairs).to_host() == pairs);
}

CASE(a_pointer_that_is_visited_twice_gets_the_greater_count) {
    for (const auto& [first, second] : {std::pair(1, 4), {4, 1}, {0, 4}, {4, 0}}) {
        int top[] = {1, 2, 3, 4}, bottom[] = {5, 6, 7, 8}, *rows[] = {top, bottom};
        std::vector<Table> views = {{first, rows}, {second, rows}};
        const auto nest = cunest::to_device(views.data(), 2);
        CHECK(nest.to_host()[0].rows[1][3] == 8);
        nest.launch(set_last_cell, 1, 1, nest);
        nest.copy_to(views);
        CHECK(bottom[3] == -8 && rows[1] == bottom);
    }
}

CASE(copy_to_refuses_another_pointer_in_the_same_turn) {
    int one = 1, two = 2;
    Flipping host{0, {&one, &two}};
    auto nest = cunest::to_device(host);
    flip<<<1, 1>>>(nest.get());
    CHECK(throws<cunest::data_error>("another pointer", [&] { nest.copy_to(host); }));
    CHECK(host.buffers[0] == &one && host.buffers[1] == &two);
}

CASE(lengths_around_the_largest_packed_block_come_back) {
    for (size_t length = (256 << 10) - 2; length < (256 << 10) + 3; ++length) {
        const std::vector<std::string> texts = {std::string(length, 'a' + length % 7),
                                                std::string(length, 'z')};
        CHECK(cunest::to_device(texts).to_host() == texts);
        const std::vector<char> bytes(length, 1 + length % 7);
        CHECK(cunest::to_device(bytes).to_host() == bytes);
    }
}

CASE(slices_of_one_buffer_stay_slices) {
    std::vector<float> buffer(200000, 1);
    Row rows[] = {{150000, &buffer[0]}, {100000, &buffer[100000]}, {1, &buffer[120000]}};
    auto nest = cunest::to_device(rows);
    for (int i = 0; i < 3; ++i) scale<<<1, 1>>>(nest.get() + i, 1, 2);
    nest.copy_to(rows);
    CHECK(buffer[0] == 2 && buffer[100000] == 4 && buffer[120000] == 8 && buffer[199999] == 2);
}

CASE(copy_to_changes_nothing_if_a_shape_differs) {
    Rows host(100);
    auto nest = cunest::to_device(host.rows.data(), 100);
    scale<<<1, 100>>>(nest.get(), 100, 2);
    set_row<<<1, 1>>>(nest.get() + 99, 8, read(nest.get() + 99).values);
    using cunest::data_error;
    CHECK(throws<data_error>("9 elements on the host, and to 8",
                             [&] { nest.copy_to(host.rows.data()); }));
    CHECK(throws<data_error>("100 elements", [&] { nest.copy_to(host.rows[0]); }));
    CHECK(host.are(host.rows.data(), 1));

    Node leaves[2] = {{1}, {2}}, root{0, &leaves[0], &leaves[1]};
    auto tree = cunest::to_device(root);
    point_left_at_right<<<1, 1>>>(tree.get());
    CHECK(throws<data_error>("share", [&] { tree.copy_to(root); }));
    CHECK(leaves[0].value == 1);
}

CASE(scribbled_pointers_are_never_followed) {
    Rows host(5);
    auto nest = cunest::to_device(host.rows[4]), other = cunest::to_device(host.rows[4]);
    float *const good = read(nest.get()).values, *elsewhere;
    cudaMalloc(&elsewhere, 64);
    const auto refuses = [&](int length, float* values, const char* words) {
        set_row<<<1, 1>>>(nest.get(), length, values);
        return throws<cunest::pointer_error>(words, [&] { nest.to_host(); }) &&
               throws<cunest::pointer_error>("nests.cu:", [&] { nest.copy_to(host.rows[4]); });
    };
    CHECK(refuses(4, host.rows[4].values, "not in any nest"));
    CHECK(refuses(4, elsewhere, "not in any nest"));
    CHECK(refuses(4, read(other.get()).values, "another nest"));
    CHECK(refuses(5, good, "room for 4"));
    CHECK(refuses(4, good + 1, "room for 3"));
    CHECK(refuses(-1, good, "count is -1"));
    CHECK(refuses(1, reinterpret_cast<float*>(size_t(good) + 1), "aligned"));
    std::mt19937_64 random(2);
    for (int i = 0; i < 200; ++i) {
        const size_t flipped = size_t(good) ^ (random() | 256) >> (i % 56) << 8;
        CHECK(refuses(4, reinterpret_cast<float*>(flipped), ""));
    }
    set_row<<<1, 1>>>(nest.get(), 4, good);
    free_values<<<1, 1>>>(nest.get());
    CHECK(refuses(4, good, "freed"));
    CHECK(host.are(host.rows.data(), 1));
    cudaFree(elsewhere);
}

namespace {

struct Careless {
    float* values;

    template <class Visit>
    friend void cunest_fields(Careless& self, Visit& visit) {
        float* copy = self.values;
        visit(copy, 1);
    }
};

}  // namespace

CASE(a_bad_host_value_is_refused) {
    float *on_device, one = 1;
    cudaMalloc(&on_device, 64);
    using cunest::pointer_error;
    const auto refuses = [](Row row, const char* words) {
        return throws<pointer_error>(words, [&] { cunest::to_device(row); });
    };
    CHECK(refuses({4, on_device}, "the host cannot read"));
    CHECK(refuses({4, reinterpret_cast<float*>(64)}, "the host cannot read 0x40"));
    CHECK(refuses({-4, &one}, "count is -4"));
    CHECK(throws<cunest::argument_error>("null", [] { cunest::to_device((Row*)nullptr, 3); }));
    CHECK(throws<cunest::argument_error>("member itself",
                                         [&] { cunest::to_device(Careless{&one}); }));
    CHECK(throws<cunest::argument_error>("member itself",
                                         [&] { cunest::zeros<Careless>().to_host(); }));
    CHECK(cunest::to_device((Row*)nullptr, 0).to_host().size() == 0);
    cudaFree(on_device);
}

namespace {

__global__ void grow_words(cunest::vector<cunest::vector<cunest::string>>& lines) {
    auto& line = lines[threadIdx.x];
    for (auto& word : line) word += "!";
    line.emplace_back("end");
}

__global__ void count_up(cunest::vector<int>* lists) {
    for (unsigned i = 0; i < threadIdx.x; ++i) lists[threadIdx.x].push_back(i);
}

__global__ void negate(cunest::vector<cunest::vector<int>>& lists) { lists[1][99999] *= -1; }

}  // namespace

CASE(standard_containers_become_cunests) {
    using Lines = std::vector<std::vector<std::string>>;
    const std::string longer(1000, 'x');
    auto lines = cunest::to_device(Lines{{"a", "", longer}, {}});
    lines.launch(grow_words, 1, 2, lines);
    CHECK(lines.to_host() == Lines{{"a!", "!", longer + "!", "end"}, {"end"}});
    CHECK(cunest::to_device(std::string("a\0b", 3)).to_host().size() == 3);

    auto lists = cunest::zeros<std::vector<int>>(3);
    count_up<<<1, 3>>>(lists.get());
    CHECK(lists.to_host() == std::vector<std::vector<int>>{{}, {0}, {0, 1}});
    CHECK(cunest::heap_stats().live_blocks == 0);

    std::vector<std::vector<int>> large = {{1}, std::vector<int>(100000, 7)};
    auto nest = cunest::to_device(large);
    nest.launch(negate, 1, 1, nest);
    nest.copy_to(large);
    CHECK(large[1][99999] == -7 && large[1][0] == 7 && nest.to_host() == large);
    large[0].push_back(2);
    CHECK(throws<cunest::data_error>("container", [&] { nest.copy_to(large); }));
}

CASE(pointers_into_a_vector_follow_it) {
    Node outside{9, nullptr, nullptr};
    std::vector<Node> nodes(3);
    for (int i = 0; i < 3; ++i) nodes[i] = {i, &nodes[(i + 1) % 3], &outside};
    outside.left = &nodes[2];
    const auto copy = cunest::to_device(nodes).to_host();
    const std::vector<Node>& found = *copy;
    CHECK(found.size() == 3 && found[2].left == &found[0] && found[0].right->left == &found[2]);
}

CASE(exhaustion_leaves_the_nest_usable) {
    using cunest::out_of_memory;
    CHECK(throws<out_of_memory>("bytes", [] { cunest::zeros<char>(200'000'000'000); }));
    CHECK(throws<out_of_memory>("bytes", [] { cunest::zeros<double>(~size_t(0) / 2); }));
    auto nest = cunest::zeros<Row>();
    CHECK(throws<out_of_memory>("bytes", [&] { nest.reserve(200'000'000'000); }));
    nest.launch(ask_for, 1, 1, nest, 200'000'000'000);
    CHECK(throws<out_of_memory>("could not allocate 200,000,000,000", [&] { nest.to_host(); }));
    nest.reserve(32 << 20);
    const auto reserved = nest.stats().reserved_bytes;
    nest.launch(ask_for, 1, 1, nest, 16 << 20);
    const cunest::nest_stats stats = nest.stats();
    CHECK(stats.live_bytes == sizeof(Row) + (16 << 20) && stats.failed_allocations == 1);
    CHECK(reserved >= 32 << 20 && stats.reserved_bytes == reserved);
}

// says: heap-exhausted: thread (0, 0, 0) of block (0, 0, 0) ran out of memory in `new`
CASE(a_fault_is_an_exception) {
    auto nest = cunest::zeros<Row>();
    new_row<<<1, 1>>>(nest.get(), 50'000'000'000);
    CHECK(throws<cunest::kernel_error>("heap-exhausted", [&] { nest.to_host(); }));
}

CASE(a_nest_that_has_ended_says_so) {
    auto nest = cunest::zeros<Row>();
    auto moved = std::move(nest);
    CHECK(!nest.get() && throws<cunest::closed_error>("moved", [&] { nest.stats(); }));
    CHECK(!cudaDeviceReset());
    CHECK(throws<cunest::closed_error>("cudaDeviceReset", [&] { moved.to_host(); }));
    moved = cunest::zeros<Row>(2);
    CHECK(moved.to_host().size() == 2);
}

namespace {

int visits_left = -1;

struct Fragile {
    Row row;
    Fragile* next;

    template <class Visit>
    friend void cunest_fields(Fragile& self, Visit& visit) {
        if (visits_left-- == 0) throw std::logic_error("halfway");
        visit(self.row), visit(self.next);
    }
};

}  // namespace

// A nest that leaked would keep the lowest addresses, which the next one gets.
CASE(exceptions_halfway_leak_nothing) {
    Rows host(40, 39);
    std::vector<Fragile> ring(40);
    for (int i = 0; i < 40; ++i) ring[i] = {host.rows[i], &ring[(i + 1) % 40]};
    const auto round_trip = [&] {
        auto nest = cunest::to_device(ring[0]);
        nest.to_host();
        nest.copy_to(ring[0]);
        return nest.get();
    };
    const Fragile* const first = round_trip();
    const long blocks = live_host_blocks();
    int failures = 0;
    for (bool by_new : {false, true}) {
        for (int after = 0;; after += by_new ? 1 : 7, ++failures) {
            by_new ? fail_new_after(after) : void(visits_left = after);
            bool failed = true;
            try {
                round_trip(), failed = false;
            } catch (const std::exception&) {
            }
            fail_new_after(-1), visits_left = -1;
            if (!failed) break;
            CHECK(round_trip() == first && host.are(host.rows.data(), 1));
        }
    }
    // The growth thread may hold the last nest for one more round.
    for (int i = 0; i < 5000 && live_host_blocks() > blocks + 4; ++i) {
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    CHECK(failures > 50 && live_host_blocks() <= blocks + 4);
}

CASE(eight_threads_have_nests_of_their_own) {
    const Rows expected(256, 300);
    const auto shared = cunest::to_device(expected.rows.data(), 256);
    std::vector<std::thread> threads;
    for (int t = 0; t < 8; ++t) {
        threads.emplace_back([&, t] {
            cudaStream_t stream;
            cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
            for (int round = 0; round < 10; ++round) {
                auto nest = cunest::zeros<Row>(256);
                nest.launch(make_rows, 1, 256, 0, stream, nest, 300);
                scale<<<1, 256, 0, stream>>>(nest.get(), 256, t);
                CHECK(expected.are(nest.to_host().begin(), t) && nest.stats().live_blocks == 257);
                CHECK(expected.are(shared.to_host().begin(), 1));
            }
            cudaStreamDestroy(stream);
        });
    }
    for (std::thread& thread : threads) thread.join();
    CHECK(cunest::heap_stats().live_blocks == 0);
}
