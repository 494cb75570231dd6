// One operation for each thread, on a key of one of three maps. See map_stress.py.
using Id = unsigned long long;

enum Outcome : unsigned char { kAbsent, kPresent, kChanged };

// Lengths vary, so that lanes leave the loops over a key at different times.
struct Text {
    char letters[40];
    size_t length = 0;

    __device__ explicit Text(Id id) {
        for (Id rest = id; rest != 0; rest /= 10) letters[length++] = char('0' + rest % 10);
        for (Id dots = id % 19; dots != 0; --dots) letters[length++] = '.';
    }
    __device__ operator cunest::string_view() const { return {letters, length}; }
};

template <class Map, class Key>
__device__ Outcome apply(Map* map, const Key& key, int action, bool adds) {
    if (map == nullptr) return kAbsent;
    if (action == 2) return map->erase(key) ? kChanged : kAbsent;
    if (!adds) return map->contains(key) ? kPresent : kAbsent;
    const bool is_new = map->insert(key, 0);
    Id* count = map->find(key);
    if (count != nullptr) atomicAdd(count, 1ull);
    return is_new ? kChanged : count != nullptr ? kPresent : kAbsent;
}

// Action 0 finds, 1 inserts beside finds of keys that nobody inserts, and 2 erases.
__global__ void step(Maps& maps, const Id* ids, unsigned char* outcomes, size_t count, int action) {
    const size_t i = blockIdx.x * size_t(blockDim.x) + threadIdx.x;
    if (i >= count) return;
    const Id id = ids[i];
    const bool adds = action == 1 && id / 3 % 8 != Id(count % 8);
    if (id % 3 == 0) {
        outcomes[i] = apply(&maps.numbers, id << 40, action, adds);
    } else if (id % 3 == 1) {
        outcomes[i] = apply(&maps.texts, Text(id), action, adds);
    } else {
        auto* inner = adds ? maps.nested.find_or_insert(id % 101) : maps.nested.find(id % 101);
        outcomes[i] = apply(inner, id, action, adds);
    }
}
