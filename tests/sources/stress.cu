// Threads swap blocks through a table of slots, so that most are freed by another thread or kernel
// than the one that allocated them. Each block carries a pattern that an overlap would spoil.
using Word = unsigned long long;

enum Count { kOperations, kNulls, kSpoiled, kCounts };

// A slot holds a block's address / 16, its size as mantissa and exponent, and a salt.
__device__ char* address_in(Word slot) { return reinterpret_cast<char*>(slot >> 20 << 4); }
__device__ size_t size_in(Word slot) { return size_t(slot & 511) << (slot >> 9 & 31); }

__device__ unsigned next(Word& state) {
    state = state * 6364136223846793005ull + 1442695040888963407ull;
    return unsigned((state ^ state >> 29) >> 24);
}

// Mostly small, now and then a run of slabs.
__device__ Word random_size(Word& state, unsigned largest_exponent) {
    const unsigned r = next(state), mantissa = (r >> 12 & 511) >> (r >> 21) % 6;
    const unsigned exponent = r % 2048 == 0 ? next(state) % (largest_exponent + 1)
                              : r % 16 == 0 ? r / 16 % 6
                                            : 0;
    return mantissa | exponent << 9 | (r >> 26) << 14;
}

// A few bytes spread over the block, the first and the last among them.
template <class Visit>
__device__ void for_marks(Word slot, Visit visit) {
    const size_t size = size_in(slot), step = size / 5 + 1;
    const unsigned tag = unsigned(slot * 0x9e3779b97f4a7c15ull >> 40);
    for (size_t at = 0; at < size; at += step) visit(at, char(tag + at * 37));
    if (size) visit(size - 1, char(tag + (size - 1) * 37));
}

__device__ Word marked(void* p, Word size) {
    const Word slot = Word(p) >> 4 << 20 | size;
    for_marks(slot, [&](size_t at, char mark) { static_cast<char*>(p)[at] = mark; });
    return slot;
}

__device__ unsigned spoiled(Word slot, const volatile char* p, size_t kept = ~size_t(0)) {
    unsigned wrong = Word(p) % 16 != 0;
    for_marks(slot, [&](size_t at, char mark) { wrong += at < kept && p[at] != mark; });
    return wrong;
}

__device__ Word swap_slot(Word* slot, Word value) {
    __threadfence();
    const Word old = atomicExch(slot, value);
    __threadfence();
    return old;
}

// `greed` in 16 steps allocate into an empty slot; so it sets how full the table becomes.
__global__ void stir(cunest::vector<uint64_t>& table, unsigned rounds, unsigned greed,
                     unsigned largest_exponent, Word seed) {
    Word* counts = reinterpret_cast<Word*>(table.data());
    Word* slots = counts + kCounts;
    Word state = seed * 0x9e3779b97f4a7c15ull +
                 (blockIdx.x * blockDim.x + threadIdx.x) * 0xd1342543de82ef95ull;
    unsigned operations = 0, nulls = 0, wrong = 0;
    for (unsigned round = 0; round < rounds; ++round) {
        Word* slot = slots + next(state) % (table.size() - kCounts);
        Word held = swap_slot(slot, 0);
        const Word size = random_size(state, largest_exponent);
        const unsigned choice = next(state) % 16;
        if (held && choice % 4 == 0) {
            void* p = realloc(address_in(held), size_in(size));
            wrong += p ? spoiled(held, static_cast<char*>(p), size_in(size))
                       : spoiled(held, address_in(held));
            if (p) held = marked(p, size);
            nulls += !p;
            ++operations;
        } else {
            if (held) {
                wrong += spoiled(held, address_in(held));
                free(address_in(held));
                ++operations;
                held = 0;
            }
            if (choice < greed) {
                void* p =
                    choice % 2 ? malloc(size_in(size)) : new (cunest::nothrow) char[size_in(size)];
                if (p) held = marked(p, size);
                nulls += !p;
                ++operations;
            }
        }
        if (const Word other = held ? swap_slot(slot, held) : 0) {
            wrong += spoiled(other, address_in(other));
            free(address_in(other));
            ++operations;
        }
    }
    atomicAdd(counts + kOperations, Word(operations));
    atomicAdd(counts + kNulls, Word(nulls));
    atomicAdd(counts + kSpoiled, Word(wrong));
}

__global__ void empty(cunest::vector<uint64_t>& table) {
    const size_t i = kCounts + size_t(blockIdx.x) * blockDim.x + threadIdx.x;
    if (i >= table.size() || !table[i]) return;
    if (spoiled(table[i], address_in(table[i])))
        atomicAdd(reinterpret_cast<Word*>(&table[kSpoiled]), 1ull);
    free(address_in(table[i]));
    table[i] = 0;
}
