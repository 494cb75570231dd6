// The calls of optional, variant, tuple and complex. Each failed check records its line.
#define CHECK(condition) \
    if (!(condition)) failed.push_back(__LINE__)

using Lines = cunest::vector<int>;
using cunest::optional;
using cunest::string;
using cunest::variant;

struct Pair {
    int a;
    float b;
};

struct Counted {
    int* alive;
    __device__ explicit Counted(int* alive) : alive(alive) { ++*alive; }
    __device__ Counted(const Counted& other) : alive(other.alive) { ++*alive; }
    __device__ ~Counted() { --*alive; }
};

struct Seven {
    int value = 7;
};

struct Leaf {
    double value;
};
struct Fork {
    variant<Leaf*, Fork*> left, right;
};

__device__ double sum(const variant<Leaf*, Fork*>& tree) {
    return cunest::visit(
        cunest::overloaded{[](const Leaf& leaf) { return leaf.value; },
                           [](const Fork& fork) { return sum(fork.left) + sum(fork.right); }},
        tree);
}

static_assert(__is_trivially_copyable(optional<int>) && sizeof(optional<int>) == 8, "");
static_assert(__is_trivially_copyable(variant<Pair, float[3]>), "");
static_assert(sizeof(cunest::tuple<char, char, double>) == 16, "");

__global__ void optionals(Lines& failed) {
    optional<float> x;
    CHECK(!x && x == cunest::nullopt && x.value_or(2) == 2 && x != 0.0f);
    x = 1.5;
    CHECK(x.has_value() && *x == 1.5f && x.value() == 1.5f && x == 1.5f);
    optional<float> y = x;
    CHECK(x == y);
    x = cunest::nullopt;
    CHECK(!x && x != y);
    y = {};
    CHECK(!y && x == y);
    optional<bool> no = false;
    optional<bool> same = no;
    CHECK(no && !*no && same && !*same);

    optional<string> name = "abc";
    name->push_back('d');
    CHECK(*name == "abcd" && name == "abcd" && name.value_or("x") == "abcd");
    name.emplace(name->substr(1));
    optional<string> copy = cunest::clone(name);
    name.reset();
    CHECK(!name && *copy == "bcd");
    name = *copy;
    CHECK(name == copy && name->data() != copy->data());

    optional<cunest::vector<int>> numbers;
    numbers.emplace().push_back(3);
    cunest::vector<optional<cunest::vector<int>>> rows(2);
    rows.push_back(numbers);
    rows.push_back(cunest::move(numbers));
    CHECK(!rows[1] && (*rows[2])[0] == 3 && rows[2] == rows[3]);

    optional<float[3]> point;
    point.emplace(1, 2, 3.5);
    const float other[3] = {4, 5, 6};
    CHECK((*point)[2] == 3.5f && point.emplace(other)[1] == 5);

    int alive = 0;
    {
        optional<Counted> counted;
        counted.emplace(&alive);
        counted.emplace(&alive);
        CHECK(alive == 1);
    }
    CHECK(alive == 0);
}

__global__ void variants(Lines& failed) {
    variant<long long, double, string, Pair> v;
    CHECK(v.index() == 0 && *v.get_if<long long>() == 0 && !v.get_if<double>());
    v = 2.5f;
    CHECK(v.holds<double>() && v.get<double>() == 2.5);
    v = 3;
    CHECK(v.index() == 0 && *v.get_if<0>() == 3);
    v = "text";
    v.get<string>() += "!";
    auto copy = cunest::clone(v);
    v.emplace<Pair>(1, 2.0f);
    CHECK(v.get_if<Pair>()->b == 2 && copy.get<string>() == "text!");
    v = copy.get<string>();
    CHECK(cunest::visit([](auto& member) { return sizeof member; }, v) == sizeof(string));
    v = cunest::move(v.get<string>());
    CHECK(v.get<string>() == "text!");

    variant<cunest::monostate, int, int> twice = 1, other;
    CHECK(twice.index() == 1 && twice != other);
    twice.emplace<2>(5);
    CHECK(!twice.get_if<1>() && *twice.get_if<2>() == 5);
    twice = cunest::nullopt;
    CHECK(twice == other);
    CHECK((variant<Seven, int>().get<Seven>().value == 7));

    variant<Leaf*, Fork*> one = Leaf{1}, tree;
    CHECK(tree.index() == 0 && !tree.get_if<Leaf>());
    tree.emplace<Fork>(one, one);
    tree.get<Fork>().right = Leaf{2};
    one.get<Leaf>().value = 10;
    CHECK(sum(tree) == 12 && tree.get<Fork>().left == one);
    delete tree.get<Fork>().right.get_if<Leaf>();
    delete tree.get_if<Fork>();
    delete one.get_if<Leaf>();
}

__global__ void tuples(Lines& failed) {
    cunest::tuple<int, string, float[2]> a{1, "one", {0.5f, 1.5f}};
    auto b = cunest::clone(a);
    CHECK(a == b && cunest::get<1>(b) == "one" && cunest::get<2>(b)[1] == 1.5f);
    auto& [number, name, pair] = a;
    name += "!";
    CHECK(a != b && number == 1 && pair[0] == 0.5f);
    CHECK(cunest::get<1>(cunest::tuple{1, 2.5}) == 2.5);
}

__global__ void arithmetic(const cunest::complex<double>* a, const cunest::complex<double>* b,
                           cunest::complex<double>* out) {
    const auto x = a[threadIdx.x], y = b[threadIdx.x];
    auto z = cunest::complex<double>(cunest::complex<float>(x));
    z *= 2;
    const cunest::complex<double> results[] = {x + y,  x - y,   x * y,   x / y,  2 * x - 1, -x / 4,
                                               abs(x), norm(x), conj(x), arg(x), exp(x),    z};
    for (int i = 0; i < 12; ++i) out[12 * threadIdx.x + i] = results[i];
}
