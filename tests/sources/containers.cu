// Kernels for test_containers.py, which declares the structs and `Op`.
using cunest::bag;
using cunest::string;
using cunest::vector;

__device__ size_t me() { return blockIdx.x * blockDim.x + threadIdx.x; }

__device__ void make(int value, int& out) { out = value; }
__device__ void make(int value, string& out) { out.resize(value % 40, 'a' + value % 26); }
__device__ void make(int value, int (&out)[3]) { out[0] = value, out[1] = -value, out[2] = 7; }

template <class T>
__device__ void run(vector<T>& items, const vector<Step>& steps) {
    for (const Step& step : steps) {
        const size_t size = items.size(), i = size ? step.index % size : 0;
        T value{};
        make(step.value, value);
        switch (step.op) {
            case Op::PUSH:
                items.push_back(cunest::move(value));
                break;
            case Op::INSERT:
                items.insert(items.begin() + i, value);
                break;
            case Op::RESIZE:
                items.resize(step.index);
                break;
            case Op::FILL:
                items.resize(step.index, value);
                break;
            case Op::ASSIGN:
                items.assign(step.index, value);
                break;
            case Op::RESERVE:
                items.reserve(step.index);
                break;
            case Op::SHRINK:
                items.shrink_to_fit();
                break;
            case Op::CLEAR:
                items.clear();
                break;
            case Op::ERASE_TAIL:
                items.erase(items.begin() + i, items.end());
                break;
            case Op::KEEP_TAIL:
                items.assign(items.begin() + i, items.end());
                break;
            case Op::PUSH_OWN:
                if (size) items.push_back(items[i]);
                break;
            case Op::POP:
                if (size) items.pop_back();
                break;
            case Op::ERASE:
                if (size) items.erase(items.begin() + i);
                break;
            case Op::COPY_AND_SWAP: {
                vector<T> copy;
                copy.assign(items);
                items.swap(copy);
            }
        }
    }
}

__global__ void run_steps(Lists& lists, const vector<Step>& steps) {
    if (me() == 0) run(lists.numbers, steps);
    if (me() == 1) run(lists.texts, steps);
    if (me() == 2) run(lists.triples, steps);
}

__global__ void use_strings(vector<string>& out, vector<long long>& facts, const string& a,
                            const string& b) {
    string joined;
    joined.assign(a);
    joined += b;
    joined += '!';
    joined.append(joined);
    out.push_back(cunest::move(joined));
    out.emplace_back(a.c_str());
    out.push_back(a.substr(a.size() / 2, 3));
    out.emplace_back("literal");
    out.back().assign(out.back().c_str() + 3);
    out.back().pop_back();
    const long long found[] = {a == b,
                               a < b,
                               a >= b,
                               a.starts_with(b),
                               a.ends_with(b),
                               (long long)a.find(b),
                               (long long)a.find('a', 1),
                               out[0].c_str()[out[0].size()]};
    facts.assign(found, found + 8);
}

// Lanes of one warp push to different bags, and different numbers of times.
__global__ void fill_bags(vector<bag<int>>& bags, int count) {
    if (me() >= count) return;
    for (int k = 0; k < me() % 4; ++k) bags[(me() + k) % bags.size()].push(me());
}

__global__ void read_bags(vector<bag<int>>& bags, vector<long long>& sums) {
    if (me() >= bags.size()) return;
    const bag<int>& items = bags[me()];
    size_t i = 0;
    for (int item : items) sums[me()] += item + items[i++];
    if (i == items.size()) bags[me()].clear();
}

__global__ void push_texts(bag<string>& texts, int count) {
    if (me() >= count) return;
    string text;
    make(me(), text);
    texts.push(cunest::move(text));
}

__global__ void count_pushes(bag<long long>& items, int* pushed, int each) {
    for (int k = 0; k < each; ++k) {
        if (items.push(me() * each + k)) atomicAdd(pushed, 1);
    }
}

__global__ void push_until_full(vector<long long>& items) {
    while (items.push_back(items.size())) {
    }
}

__global__ void ask_too_much(vector<long long>& items, int* granted) {
    *granted = items.reserve(size_t(1) << 61) + items.resize(~size_t(0));
}

__global__ void move_all(Holder& to, Holder& from) { to = cunest::move(from); }

__global__ void move_through_local(Holder& to, Holder& from) {
    Holder local = cunest::move(from);
    local.words.emplace_back("added");
    to = cunest::move(local);
}

__global__ void promote_first_child(Tree& tree) {
    tree.children = cunest::move(tree.children[0].children);
}

__global__ void transpose(Holder& holder) {
    cunest::ndarray<float, 2> turned;
    turned.resize(holder.grid.shape(1), holder.grid.shape(0));
    for (size_t i = 0; i < holder.grid.shape(0); ++i) {
        for (size_t j = 0; j < holder.grid.shape(1); ++j) turned(j, i) = holder.grid(i, j);
    }
    holder.grid = cunest::move(turned);
}

__global__ void sum_rows(vector<float>& sums, cunest::span<const float, 2> rows) {
    for (auto row : rows) {
        sums.push_back(0);
        for (float value : row) sums.back() += value;
    }
}
