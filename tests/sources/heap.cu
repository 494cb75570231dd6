using Slots = cunest::vector<uint64_t>;

__device__ size_t thread_number() { return size_t(blockIdx.x) * blockDim.x + threadIdx.x; }

// Size 0 stands for a mix of the powers of two from 16 to 4096.
__device__ size_t size_for(size_t i, size_t size) {
    return size ? size : 16 << (i * 2654435761u >> 7) % 9;
}

__global__ void fill(Slots& slots, size_t size) {
    const size_t i = thread_number();
    if (i < slots.size() && !slots[i]) slots[i] = uint64_t(malloc(size_for(i, size)));
}

__global__ void fill_sizes(Slots& slots, const Slots& sizes) {
    const size_t i = thread_number();
    if (i >= slots.size()) return;
    char* p = static_cast<char*>(malloc(sizes[i]));
    if (p && sizes[i]) p[0] = p[sizes[i] - 1] = char(i);
    slots[i] = uint64_t(p);
}

// Frees all but one in `keep`; all for 0.
__global__ void thin(Slots& slots, size_t keep) {
    const size_t i = thread_number();
    if (i >= slots.size() || (keep && i % keep == 0)) return;
    free(reinterpret_cast<void*>(slots[i]));
    slots[i] = 0;
}

__device__ void* volatile last_leak;

__global__ void leak(size_t size) { last_leak = malloc(size); }

__global__ void leak_beside(Slots&, Slots&, size_t size) { last_leak = malloc(size); }

__global__ void churn(Slots& nulls, unsigned rounds, size_t size) {
    for (unsigned round = 0; round < rounds; ++round) {
        void* p = malloc(size);
        if (!p) atomicAdd(reinterpret_cast<unsigned long long*>(&nulls[0]), 1ull);
        free(p);
    }
}

// Takes one block through `sizes`. Each result is the address, or 1 if the contents were lost.
__global__ void resize(Slots& results, const Slots& sizes) {
    unsigned char* p = nullptr;
    size_t size = 0;
    for (size_t step = 0; step < sizes.size(); ++step) {
        unsigned char* q = static_cast<unsigned char*>(realloc(p, sizes[step]));
        results[step] = uint64_t(q);
        if (q) p = q;
        const size_t kept = q && sizes[step] < size ? sizes[step] : size;
        for (size_t i = 0; i < kept; i += 1 + i / 64) {
            if (p[i] != i % 251) results[step] = 1;
        }
        if (q) size = sizes[step];
        for (size_t i = 0; i < size; i += 1 + i / 64) p[i] = i % 251;
    }
}

struct alignas(256) Aligned {
    int value = 7;
};

struct Counted {
    uint64_t* destroyed = nullptr;
    __device__ virtual ~Counted() { ++*destroyed; }
};

// Slot 0 counts destructor calls, and the rest get a block from each entry point.
__global__ void every_way_in(Slots& slots) {
    int* typed;
    void* untyped;
    cudaMalloc(&typed, 31);
    cudaMalloc(&untyped, 33);
    Counted* one = new Counted;
    Counted* many = new Counted[3];
    one->destroyed = many[0].destroyed = many[1].destroyed = many[2].destroyed = &slots[0];
    void* blocks[] = {malloc(1),
                      calloc(3, 7),
                      realloc(nullptr, 5),
                      typed,
                      untyped,
                      new int,
                      new int[9],
                      new (cunest::nothrow) double,
                      new (cunest::nothrow) double[5],
                      new Aligned,
                      new Aligned[3],
                      new (cunest::nothrow) Aligned,
                      new (cunest::nothrow) Aligned[2],
                      one,
                      many};
    for (int i = 0; i < 15; ++i) slots[i + 1] = uint64_t(blocks[i]);
}

template <class T>
__device__ T* as(uint64_t slot) {
    return reinterpret_cast<T*>(slot);
}

__global__ void every_way_out(Slots& slots) {
    for (int i = 1; i <= 3; ++i) free(as<void>(slots[i]));
    cudaFree(as<int>(slots[4]));
    cudaFree(as<void>(slots[5]));
    delete as<int>(slots[6]);
    delete[] as<int>(slots[7]);
    delete as<double>(slots[8]);
    delete[] as<double>(slots[9]);
    delete as<Aligned>(slots[10]);
    delete[] as<Aligned>(slots[11]);
    delete as<Aligned>(slots[12]);
    delete[] as<Aligned>(slots[13]);
    delete as<Counted>(slots[14]);
    delete[] as<Counted>(slots[15]);
}

// Slot 0 gets the number of non-zero bytes in blocks that were dirtied, freed and got from calloc.
__global__ void zeroed_again(Slots& slots, size_t size, unsigned rounds) {
    for (unsigned round = 0; round < rounds; ++round) {
        char* p = static_cast<char*>(calloc(size, 1));
        for (size_t i = 0; i < size; ++i) slots[0] += p[i] != 0;
        for (size_t i = 0; i < size; ++i) static_cast<volatile char*>(p)[i] = 1;
        free(p);
    }
}

__global__ void ask_too_much(Slots& slots) {
    void* p;
    slots[0] = uint64_t(calloc(slots[0], slots[0]));
    slots[1] = uint64_t(malloc(slots[1]));
    slots[2] = uint64_t(new (cunest::nothrow) char[slots[2]]);
    slots[3] = cudaMalloc(&p, slots[3]) != cudaErrorMemoryAllocation;
}

__global__ void clear_rows(cunest::vector<cunest::vector<int>>& rows, size_t size) {
    const size_t i = thread_number();
    if (i >= rows.size()) return;
    if (size) {
        rows[i].resize(size);
    } else {
        rows[i] = cunest::vector<int>();
    }
}

// Lanes outgrow their vectors at different times, and come back to the heap while others sleep in
// it.
__global__ void grow_unevenly(cunest::vector<cunest::vector<int>>& rows) {
    const unsigned i = thread_number(), odds = 1 + i % 7;
    cunest::vector<int> row;
    for (unsigned step = 0; __any_sync(~0u, step < 20000); step += 50) {
        for (unsigned k = step; k < step + 50; ++k) {
            if (((k * 2654435761u + i) >> 9) % odds == 0) row.push_back(k);
        }
    }
    rows[i] = cunest::move(row);
}

__global__ void misuse(Slots& slots, int how, size_t size) {
    char* p = static_cast<char*>(size ? malloc(size) : slots.data());
    if (how == 0) free(p);
    if (how == 1) p += 16;
    if (how == 2) p = reinterpret_cast<char*>(slots[0]);
    if (how == 3) slots[0] = uint64_t(new char[slots[0]]);
    if (how == 4) free(p);
    if (how == 4) p = static_cast<char*>(realloc(*static_cast<char* volatile*>(&p), 8));
    free(*static_cast<char* volatile*>(&p));
}
