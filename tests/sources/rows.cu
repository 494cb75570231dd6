// Kernels for tests/include/test_rows.py, which defines Hit and Event.

__device__ int me() { return blockIdx.x * blockDim.x + threadIdx.x; }

// Row i counts up from i.
template <class T>
__device__ void count_up(cunest::rows<T>& out, const int* lengths) {
    if (me() >= out.size()) return;
    auto row = out.writer(me());
    for (int k = 0; k < lengths[me()]; ++k) {
        if (row.size() != k) __trap();
        row.push_back(T(me() + k));
    }
}

__global__ void write_u8(cunest::rows<unsigned char>& out, const int* n) { count_up(out, n); }
__global__ void write_i16(cunest::rows<short>& out, const int* n) { count_up(out, n); }
__global__ void write_i32(cunest::rows<int>& out, const int* n) { count_up(out, n); }
__global__ void write_f64(cunest::rows<double>& out, const int* n) { count_up(out, n); }

// A sum that depends on the order, by iterating and again by indexing.
__global__ void digest(const cunest::rows<int>& in, long long* out) {
    if (me() >= in.size()) return;
    const auto& row = in[me()];
    long long iterated = 0, indexed = 0, place = 0;
    for (int item : row) iterated += ++place * item;
    for (size_t k = 0; k < row.size(); ++k) indexed += (k + 1) * row[k];
    out[me()] = iterated == indexed && place == row.size() && row.empty() == !place ? iterated : -1;
}

__global__ void keep_even(cunest::rows<int>& rows) {
    if (me() >= rows.size()) return;
    auto kept = rows.writer(me());
    for (int item : rows[me()]) {
        if (item % 2 == 0) kept.push_back(item);
    }
}

__global__ void sum_row(const cunest::rows<int>::row& row, long long* out) {
    for (int item : row) *out += item;
}

__global__ void describe(Event& event, int count) {
    auto words = event.words.writer(me());
    auto hits = event.hits.writer(me());
    auto pairs = event.pairs.writer(me());
    cunest::string word;
    for (int k = 0; k < count * me(); ++k) {
        word.push_back('a' + k % 26);
        words.push_back(word);
        hits.emplace_back(k, 0.5f * k, cunest::vector<int>(k % 3, me()));
        const short pair[2] = {short(me()), short(k)};
        pairs.push_back(pair);
    }
}

__global__ void copy_event(Event& to, const Event& from) { to = cunest::clone(from); }
__global__ void move_event(Event& to, Event& from) { to = cunest::move(from); }
__global__ void drop_event(Event& event) { Event dropped = cunest::move(event); }

__global__ void build_locally(cunest::rows<int>& out) {
    cunest::rows<int> local(2);
    local.writer(1).push_back(7);
    local.resize(3);
    local[2].assign(local[1]);
    local[0] = cunest::move(local[1]);
    out = cunest::move(local);
}

// Each thread goes on pushing after memory has run out.
__global__ void overfill(cunest::rows<int>& out, int count, int* accepted) {
    auto row = out.writer(me());
    bool failed = false;
    for (int k = 0; k < count; ++k) {
        const bool pushed = row.push_back(k);
        if (pushed && failed) __trap();
        failed = !pushed;
        accepted[me()] += pushed;
    }
}

struct alignas(64) Wide {
    int values[48];
};

struct Table {
    int id;
    cunest::rows<Wide> rows;
};

__global__ void write_wide(Table& table, int count) {
    auto row = table.rows.writer(0);
    for (int k = 0; k < count; ++k) row.push_back(Wide{{k}});
}

__global__ void poke(cunest::rows<int>& rows, int row, int word, unsigned long long value) {
    auto* slot = reinterpret_cast<unsigned long long**>(&rows[row]);
    (word < 0 ? reinterpret_cast<unsigned long long&>(*slot) : (*slot)[word]) = value;
}

__global__ void read_at(const cunest::rows<int>& rows, int row, int k, int* out) {
    *out = rows[row][k];
}

__global__ void write_at(cunest::rows<int>& rows, int row) { rows.writer(row).push_back(1); }
