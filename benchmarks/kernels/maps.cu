// One operation for each thread, on a map and on a table whose size was chosen beforehand.
using Word = unsigned long long;
using Map = cunest::map<Word, Word>;

__device__ size_t thread_index() { return blockIdx.x * size_t(blockDim.x) + threadIdx.x; }

__global__ void add(Map& map, const Word* keys, size_t count) {
    if (const size_t i = thread_index(); i < count) atomicAdd(&map[keys[i]], 1ull);
}

__global__ void find(const Map& map, const Word* keys, Word* found, size_t count) {
    const size_t i = thread_index();
    if (i >= count) return;
    const Word* value = map.find(keys[i]);
    found[i] = value ? *value : 0;
}

__global__ void reserve(Map& map, size_t count) { map.reserve(count); }

// The baseline: linear probing over pairs of words. It cannot grow, and the key 0 means empty.
__device__ Word home(Word key, Word mask) {
    key = (key ^ key >> 32) * 0x9e3779b97f4a7c15ull;
    key = (key ^ key >> 29) * 0x9e3779b97f4a7c15ull;
    return key >> 32 & mask;
}

__global__ void add_presized(Word* pairs, Word mask, const Word* keys, size_t count) {
    const size_t i = thread_index();
    if (i >= count) return;
    const Word key = keys[i];
    for (Word at = home(key, mask);; at = (at + 1) & mask) {
        Word held = *static_cast<volatile Word*>(pairs + 2 * at);
        if (held == 0) held = atomicCAS(pairs + 2 * at, 0ull, key);
        if (held == 0 || held == key) return void(atomicAdd(pairs + 2 * at + 1, 1ull));
    }
}

__global__ void find_presized(const Word* pairs, Word mask, const Word* keys, Word* found,
                              size_t count) {
    const size_t i = thread_index();
    if (i >= count) return;
    const Word key = keys[i];
    Word at = home(key, mask);
    while (pairs[2 * at] != key && pairs[2 * at] != 0) at = (at + 1) & mask;
    found[i] = pairs[2 * at + 1];
}
