// Every way of writing a struct that reflection must see through.
#include <stdint.h>

#define N 3
#define T float

namespace geo {

enum class Side : short { left = -1, right = 2 };
enum Flags { none, top = 0x80000000u };

template <class Item>
struct Box {
    Item* items;
    int n;
};

struct Unused {
    char tag;
    double weight;
};

struct Hidden {
    int deep;
};

}  // namespace geo

typedef struct {
    int id;
    float3 at;
    float4 colour;
} Particle;
using Alias = Particle;

struct Counted {
    int n;
    T* data;
};

struct Empty {};

class Derived : public Empty, public Counted {
    struct Link {
        geo::Hidden* hidden;
        Link* next;
    };
    Link* first_;
    geo::Side side_;

public:
    static const int limit = 4;
    __device__ geo::Side side() const { return side_; }

    int grid[2][N];
    struct {
        uint8_t from, to;
    };
    geo::Flags flags;
    geo::Box<double> box;
    const char* label;
};

#pragma pack(push, 1)
struct Packed {
    char c;
    double d;
};
#pragma pack(pop)

struct alignas(64) Wide {
    char c;
};

struct Table {
    int rows, cols;
    float** cells;
    Particle* many;
    Particle* one;
    Particle** some;
};

struct Tagged {
    int kind;
    union {
        int i;
        float f;
    } value;
};

struct Bits {
    int whole;
    unsigned low : 3, high : 9;
};

struct Shape {
    int sides;
    __device__ virtual int area() const { return 0; }
};

struct Declared;

struct Handles {
    void* raw;
    Declared* secret;
    int (*callback)(int);
};

struct Owner {
    cunest::vector<Packed> list;
    cunest::bag<geo::Hidden*> bag;
    cunest::string name;
    cunest::ndarray<short, 3> cube;
    cunest::span<const double, 2> window;
    cunest::rows<Packed> found;
};

// Not cunest's, for all its name.
template <class Item>
struct vector {
    Item x, y;
};

// Counts must reach the struct that they name, and no other.
namespace left {
struct Run {
    int n;
    float* data;
};
}  // namespace left
namespace right {
struct Run {
    int n;
    float* data;
};
}  // namespace right
namespace geo {
struct alignas(32) Roomy {
    int n;
};
}  // namespace geo
struct Hiding : Counted {
    int n;
};
struct Bare {
    float* data;
};
struct Sized : Bare {
    int size;
};
struct Leaf : Sized {};
struct Halved : Counted {};

enum class Level : unsigned char { low };
enum class Id : unsigned {};
enum Mask : unsigned long long { every = ~0ull };

struct Family {
    left::Run left;
    right::Run right;
    Hiding hiding;
    Leaf leaf;
    Halved halved;
    Counted counted;
    Level level;
    Id id;
    Mask mask;
    geo::Roomy roomy;
};

struct Guard {
    int* p;
    __device__ ~Guard() {}
};

__constant__ float weights[N] = {1, 2, 3};
static __device__ Particle lone;
namespace geo {
__device__ Box<int> boxed;
}

// It touches nothing, so a device compiler keeps no definition of what it points to.
__global__ void untouched(Derived* derived, Table& table, Owner* __restrict__ owner, Tagged*, Bits*,
                          Shape*, Handles*, vector<float>*, Family*, float2*) {}

__global__ void by_value(char first, Packed packed, Wide wide, float4 four, double* out) {
    out[0] = first, out[1] = packed.c, out[2] = packed.d, out[3] = wide.c, out[4] = four.w;
}

__global__ void guarded(Guard guard) { lone.id = 1; }

namespace {
__global__ void unnamed(int64_t) {}
}  // namespace
static __global__ void twice(int) {}
static __global__ void twice(float, float) {}
extern "C" __global__ void plain(geo::Box<char>* box) {}

__global__ void total(const Derived& derived, double* out) {
    *out = int(derived.side()) + derived.grid[1][2] + derived.to + derived.label[1];
    for (int i = 0; i < derived.n; ++i) *out += derived.data[i];
    for (int i = 0; i < derived.box.n; ++i) *out += derived.box.items[i];
}

__global__ void kind_of(const Tagged* tagged, int* out) {
    Bits bits{0, 5, 300};
    Shape shape;
    *out = (tagged ? tagged->kind : 0) + bits.high + shape.area();
}
