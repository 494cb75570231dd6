// Structs with layouts that no dataclass has.
#pragma pack(push, 1)
struct Odd {
    int id;
    short extra;
    bool dead;
};

struct Tight {
    bool dead;
    int id;
    cunest::vector<cunest::string> words;
};
#pragma pack(pop)

struct alignas(128) Wide {
    int id;
    bool dead;
    cunest::bag<Wide> inner;
};

struct Tiny {
    bool dead;
};

// Larger than the chunks that elements move in.
struct Huge {
    int id;
    int middle[20000];
    bool dead;
};

template <class T>
struct Pair {
    cunest::vector<T> items;
    cunest::bag<T> born;
};

struct Raw {
    bool dead;
    double* data;
};

struct Untyped {
    cunest::vector<Odd> items;
    void* anywhere;
};

__global__ void instantiate(Pair<Odd>*, Pair<Tight>*, Pair<Wide>*, Pair<Tiny>*, Pair<Huge>*,
                            Pair<Raw>*, Untyped*) {}
