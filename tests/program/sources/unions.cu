// Optionals, variants, tuples and complex numbers with <cunest/host.cuh>.
#include <cunest/host.cuh>

// These come second: host.cuh declares std::complex by itself.
#include <complex>
#include <random>

#include "cases.hpp"

namespace {

using cunest::data_error;
using cunest::optional;
using cunest::pointer_error;
using cunest::variant;

struct Span {
    int length;
    float* values;

    template <class Visit>
    void cunest_fields(Visit& visit) {
        visit(values, length);
    }
};

// None of its functions is for the device.
struct Celsius {
    Celsius() : degrees(-273) {}
    explicit Celsius(double degrees) : degrees(degrees) {}
    bool operator==(const Celsius& other) const { return degrees == other.degrees; }
    double degrees;
};

struct NoDefault {
    explicit NoDefault(int value) : value(value) {}
    bool operator==(const NoDefault& other) const { return value == other.value; }
    int value;
};

struct Num {
    double value;
};
struct Add;
using Expr = variant<Num*, Add*>;
struct Add {
    Expr left, right;

    template <class Visit>
    void cunest_fields(Visit& visit) {
        visit(left), visit(right);
    }
};

struct Reading {
    optional<int> count;
    variant<long, Span, const char*> payload;
    cunest::tuple<char, Span, optional<Num*>> extra;
    cunest::complex<double> phase;
};

template <class Visit>
void cunest_fields(Reading& self, Visit& visit) {
    visit(self.count), visit(self.payload), visit(self.extra), visit(self.phase);
}

__host__ __device__ double evaluate(const Expr& expr) {
    if (const Add* add = expr.get_if<Add>()) return evaluate(add->left) + evaluate(add->right);
    return expr.get<Num>().value;
}

void destroy(Expr& expr) {
    if (Add* add = expr.get_if<Add>()) destroy(add->left), destroy(add->right);
    cunest::visit([](auto& member) { delete &member; }, expr);
}

__global__ void fold_right(Expr* expr) {
    Add& add = expr->get<Add>();
    add.right = Num{evaluate(add.right)};
}

__global__ void double_all(Reading* readings) {
    Reading& reading = readings[threadIdx.x];
    reading.count = reading.count ? optional<int>() : optional<int>(7);
    if (long* number = reading.payload.get_if<long>()) *number *= 2;
    if (Span* span = reading.payload.get_if<Span>()) span->values[1] *= 2;
    auto& [letter, span, num] = reading.extra;
    ++letter, span.values[0] *= 2;
    if (num) (*num)->value *= 2;
    reading.phase *= cunest::complex<double>(0, 2);
}

template <class T>
__global__ void assign(T* to, T value) {
    *to = value;
}

__global__ void set_byte(unsigned char* at, unsigned char value) { *at = value; }

void scribble(const void* object, size_t offset, unsigned char value) {
    set_byte<<<1, 1>>>((unsigned char*)object + offset, value);
}

}  // namespace

CASE(the_host_uses_optionals_variants_and_tuples) {
    optional<Celsius> warm, same;
    CHECK(!warm && warm == cunest::nullopt && warm.value_or(Celsius(1)).degrees == 1);
    warm.emplace(21.5), same = Celsius(21.5);
    CHECK(warm == same && warm == Celsius(21.5) && warm.value().degrees == 21.5);
    warm = cunest::nullopt;
    CHECK(warm != same);

    variant<cunest::monostate, int, Celsius, float[2]> value = 3, other;
    CHECK(value.get<int>() == 3 && value != other);
    value = Celsius(4), other.emplace<Celsius>(4.0);
    const auto name =
        cunest::overloaded{[](const Celsius& c) { return std::to_string(int(c.degrees)); },
                           [](const auto&) { return std::string("other"); }};
    CHECK(value == other && cunest::visit(name, value) == "4");
    value.emplace<float[2]>(1, 2);
    CHECK(cunest::visit(name, value) == "other" && value.get<float[2]>()[1] == 2);

    CHECK(variant<Celsius, int>().get<Celsius>().degrees == -273);
    CHECK(optional<Celsius[2]>().emplace(1.0)[1].degrees == -273);

    const cunest::tuple<int, Celsius> a{1, Celsius(2)}, b{1, Celsius(3)};
    CHECK(a == a && a != b && cunest::get<1>(b).degrees == 3);

    const cunest::complex<double> z(1, 2), found = exp(z) / conj(z) + abs(z) * arg(z);
    const std::complex<double> w(1, 2), expected = exp(w) / conj(w) + abs(w) * arg(w);
    CHECK(abs(std::complex(found.real(), found.imag()) - expected) < 1e-12);
}

CASE(only_live_members_are_followed) {
    float first[] = {1, 2}, second[] = {3}, third[] = {9};
    Num num{5};
    Reading host[3] = {{4, Span{2, first}, {'a', {1, second}, &num}, {1, 1}},
                       {{}, "text", {'b', {1, first}, {}}, 2},
                       {{}, Span{2, (float*)8}, {'c', {1, third}, (Num*)8}, 0}};
    // What is left of the old members would be bad pointers.
    host[2].payload = 21L, cunest::get<2>(host[2].extra).reset();

    auto nest = cunest::to_device(host);
    double_all<<<1, 3>>>(nest.get());
    const auto are_doubled = [](const Reading* r) {
        return !r[0].count && r[1].count == 7 && r[0].payload.get<Span>().values[1] == 4 &&
               r[1].payload.get<const char*>() == std::string("text") &&
               r[2].payload.get<long>() == 42 && r[0].extra.item_0 == 'b' &&
               r[0].extra.item_1.values[0] == 6 && (*r[0].extra.item_2)->value == 10 &&
               r[1].extra.item_1.values == r[0].payload.get<Span>().values &&
               r[2].extra.item_1.values[0] == 18 && !r[2].extra.item_2 &&
               r[0].phase == cunest::complex<double>(-2, 2);
    };
    const auto copy = nest.to_host();
    CHECK(are_doubled(copy.begin()) && first[1] == 2 && *copy[0].extra.item_2 != &num);
    nest.copy_to(host);
    CHECK(are_doubled(host) && first[1] == 4 && num.value == 10 && third[0] == 18);
}

CASE(a_union_that_contains_itself_is_built_with_new) {
    Expr sum = Num{0};
    for (int i = 1; i <= 10; ++i) sum = Add{Num{double(i)}, sum};
    CHECK(evaluate(sum) == 55 && cunest::heap_stats().live_blocks == 0);

    auto nest = cunest::to_device(sum);
    CHECK(nest.stats().live_blocks == 22);
    fold_right<<<1, 1>>>(nest.get());
    const auto copy = nest.to_host();
    CHECK(copy->get<Add>().right.get<Num>().value == 45 && evaluate(*copy) == 55);
    CHECK(nest.stats().live_blocks == 23 && cunest::heap_stats().live_blocks == 0);
    CHECK(throws<data_error>("live member differs", [&] { nest.copy_to(sum); }));
    destroy(sum);
}

CASE(pointer_members_keep_sharing_and_cycles) {
    struct Named : Expr {};
    Num leaf{1};
    Add inner{&leaf, {}}, outer{&inner, &leaf};
    inner.right = &outer;
    Named root;
    root.emplace<Add*>(&outer);

    auto nest = cunest::to_device(root);
    const auto copy = nest.to_host();
    const Add &top = copy->get<Add>(), &below = top.left.get<Add>();
    CHECK(&top != &outer && below.right.get_if<Add>() == &top && below.left == top.right);
    CHECK(nest.stats().live_blocks == 4);
    leaf.value = 2;
    nest.copy_to(root);
    CHECK(leaf.value == 1 && inner.right.get_if<Add>() == &outer);
    CHECK(!cunest::zeros<Expr>().to_host()->get_if<Num>());

    const std::vector<std::variant<Num*, Add*>> standard = {&leaf, &outer};
    const auto items = cunest::to_device(standard).to_host();
    CHECK(std::get<1>(items->at(1))->right.get_if<Num>() == std::get<0>(items->at(0)));
}

CASE(a_scribbled_tag_is_a_pointer_error) {
    const auto refuses = [](auto& nest, auto& host, const char* words) {
        return throws<pointer_error>(words, [&] { nest.to_host(); }) &&
               throws<pointer_error>(words, [&] { nest.copy_to(host); });
    };
    optional<int> one = 1;
    auto root = cunest::to_device(one);
    scribble(root.get(), sizeof(int), 2);
    CHECK(refuses(root, one, "its tag is 2, but must be below 2") && one == 1);

    // More than a packed block, which otherwise goes straight to its target.
    std::vector<cunest::tuple<int, variant<int, float>[1]>> many(100000);
    auto items = cunest::to_device(many.data(), many.size());
    scribble(items.get() + 99999, 2 * sizeof(int), 255);
    CHECK(refuses(items, many, "its tag is 255"));

    Reading reading{};
    auto field = cunest::to_device(reading);
    scribble(field.get(), offsetof(Reading, payload) + sizeof(Span), 3);
    CHECK(refuses(field, reading, "unions.cu:"));

    // A good tag that makes a number a pointer.
    reading.payload = 64L;
    field = cunest::to_device(reading);
    scribble(field.get(), offsetof(Reading, payload) + sizeof(Span), 2);
    CHECK(refuses(field, reading, "not in any nest"));

    std::vector<std::variant<int, std::string>> standard = {1, "two"};
    auto converted = cunest::to_device(standard.data(), 2);
    scribble(converted.get() + 1, sizeof(cunest::string), 2);
    CHECK(refuses(converted, standard, "its tag is 2"));

    reinterpret_cast<unsigned char*>(&one)[sizeof(int)] = 9;
    CHECK(throws<pointer_error>("its tag is 9", [&] { cunest::to_device(one); }));
}

CASE(copy_to_changes_a_live_member_only_if_neither_has_pointers) {
    using Choice = variant<int, double, Num*, Num*, Span>;
    Num num{1};
    const auto choice = [&](int index) {
        const Choice all[] = {1, 2.5, &num, {}, Span{}};
        Choice made = all[index];
        if (index == 3) made.emplace<3>(&num);
        return made;
    };
    for (int from = 0; from < 5; ++from) {
        for (int to = 0; to < 5; ++to) {
            cunest::tuple<int, Choice> host{0, choice(from)};
            auto nest = cunest::to_device(cunest::tuple<int, Choice>{1, choice(to)});
            const bool fits = from == to || (from < 2 && to < 2);
            CHECK(fits != throws<data_error>("live member differs", [&] { nest.copy_to(host); }));
            CHECK(host.item_0 == fits && int(host.item_1.index()) == (fits ? to : from));
        }
    }
}

namespace {

using Cell = std::variant<std::monostate, int, std::string, std::vector<float>>;
using Record = std::tuple<std::optional<std::string>, Cell, std::optional<short>,
                          std::complex<double>, std::monostate>;
using DeviceCell = variant<cunest::monostate, int, cunest::string, cunest::vector<float>>;
using DeviceRecord = cunest::tuple<optional<cunest::string>, DeviceCell, optional<short>,
                                   cunest::complex<double>, cunest::monostate>;

// Every union gets its next member.
__global__ void advance(cunest::vector<DeviceRecord>& records) {
    const size_t i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= records.size()) return;
    auto& [name, cell, small, z, nothing] = records[i];
    if (name) {
        small = short(name->size()), name.reset();
    } else {
        name = "new", small.reset();
    }
    if (cell.index() == 0) {
        cell = int(i);
    } else if (cell.index() == 1) {
        cell = "was a number";
    } else if (cell.index() == 2) {
        cell.emplace<cunest::vector<float>>(cell.get<cunest::string>().size(), 0.5f);
    } else {
        cell = cunest::nullopt;
    }
    z = z * z;
}

void advance_on_host(Record& record, int i) {
    auto& [name, cell, small, z, nothing] = record;
    small = name ? std::optional(short(name->size())) : std::nullopt;
    name = name ? std::nullopt : std::optional<std::string>("new");
    const size_t length = cell.index() == 2 ? std::get<2>(cell).size() : 0;
    const Cell next[] = {i, "was a number", std::vector<float>(length, 0.5f), {}};
    cell = next[cell.index()];
    z = z * z;
}

std::vector<Record> random_records(size_t count) {
    std::mt19937 random(3);
    std::vector<Record> records(count);
    for (auto& [name, cell, small, z, nothing] : records) {
        if (random() % 2) name = std::string(random() % 40, 'n');
        if (random() % 2) small = short(random() % 100);
        const Cell cells[] = {{},
                              int(random() % 100),
                              std::string(random() % 40, 'c'),
                              std::vector<float>(random() % 9, 2)};
        cell = cells[random() % 4];
        // Small, so that its powers are exact with and without fused multiply-adds.
        z = {double(random() % 10), double(random() % 10)};
    }
    return records;
}

// No union with a container changes its member.
__global__ void retouch(DeviceRecord* records) {
    auto& [name, cell, small, z, nothing] = records[threadIdx.x];
    if (name && name->size()) (*name)[0] = '!';
    if (cell.index() == 0) cell = 5;
    small = small ? optional<short>() : optional<short>(1);
    z = conj(z);
}

__global__ void turn(cunest::vector<cunest::complex<double>>& numbers) {
    for (auto& z : numbers) z *= cunest::complex<double>(0, 1);
}

}  // namespace

CASE(standard_unions_and_tuples_become_cunests) {
    for (size_t count : {0, 1, 5000}) {
        std::vector<Record> records = random_records(count);
        cunest::nest<cunest::vector<DeviceRecord>, std::vector<Record>> nest =
            cunest::to_device(records);
        for (int round = 0; round < 4; ++round) {
            CHECK(nest.to_host() == records);
            nest.launch(advance, count / 128 + 1, 128, nest);
            for (size_t i = 0; i < count; ++i) advance_on_host(records[i], int(i));
        }
    }
}

CASE(standard_values_are_roots_too) {
    const auto returns = [](const auto& value) {
        return cunest::to_device(value).to_host() == value;
    };
    CHECK(returns(std::optional<int>()) && returns(std::optional<bool>(false)));
    CHECK(returns(std::optional<std::optional<std::string>>(std::in_place)));
    CHECK(returns(std::variant<NoDefault, int, int>(std::in_place_index<2>, 4)));
    CHECK(returns(std::tuple(std::monostate(), 'a', std::tuple(std::string("b")), NoDefault(3))));
    // A std::pair keeps its type, and is not trivially copyable.
    CHECK(returns(std::vector<std::optional<std::pair<int, char>>>{{}, std::pair(1, 'a')}));
    CHECK(returns(std::complex<float>(1, 2)) && returns(std::monostate()));

    CHECK(cunest::zeros<Record>().to_host() == Record());
    CHECK(cunest::zeros<Cell>(3).to_host() == std::vector<Cell>(3));
    CHECK(cunest::zeros<DeviceCell>().to_host() == Cell());
    CHECK(*cunest::zeros<optional<int>>().to_host() == cunest::nullopt);

    auto nest = cunest::zeros<std::optional<double>>();
    assign<<<1, 1>>>(nest.get(), optional<double>(1.5));
    CHECK(nest.to_host() == std::optional(1.5));
}

// Arrays of this size with no tags or pointers are fetched late.
CASE(large_arrays_of_standard_values_come_back) {
    std::vector<std::tuple<char, double>> pairs;
    std::vector<std::complex<double>> numbers, turned;
    for (int i = 0; i < 50000; ++i) {
        pairs.emplace_back(char(i), i);
        numbers.emplace_back(i, 1), turned.emplace_back(-1, i);
    }
    CHECK(cunest::to_device(pairs).to_host() == pairs);
    CHECK(cunest::to_device(pairs.data(), pairs.size()).to_host() == pairs);
    auto nest = cunest::to_device(numbers);
    nest.launch(turn, 1, 1, nest);
    nest.copy_to(numbers);
    CHECK(numbers == turned && nest.to_host() == turned);
}

CASE(copy_to_writes_standard_values_in_place) {
    std::vector<Record> records = random_records(200), expected = records;
    for (auto& [name, cell, small, z, nothing] : expected) {
        if (name && name->size()) name->front() = '!';
        if (cell.index() == 0) cell = 5;
        small = small ? std::nullopt : std::optional<short>(1);
        z = std::conj(z);
    }
    auto nest = cunest::to_device(records.data(), 200);
    retouch<<<1, 200>>>(nest.get());
    nest.copy_to(records);
    CHECK(records == expected);

    auto whole = cunest::to_device(random_records(200));
    whole.copy_to(records);
    CHECK(records == random_records(200));
    whole.launch(advance, 1, 200, whole);
    CHECK(throws<data_error>("live member differs", [&] { whole.copy_to(records); }));
    CHECK(records == random_records(200));
}

CASE(pointers_in_standard_values_follow_the_items_of_a_vector) {
    std::tuple<std::optional<Num*>, std::vector<Num>, Span> value;
    auto& [chosen, nums, span] = value;
    float one = 1;
    nums = {{1}, {2}}, chosen = &nums[1], span = {1, &one};
    const auto copy = cunest::to_device(value).to_host();
    CHECK(std::get<0>(*copy) == &std::get<1>(*copy)[1] && std::get<1>(*copy)[1].value == 2);
    CHECK(std::get<2>(*copy).values != &one && *std::get<2>(*copy).values == 1);
}
