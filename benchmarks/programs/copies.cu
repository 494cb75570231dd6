// Deep copies, beside one cudaMalloc for each pointer and beside flattening by hand.
#include <cstring>
#include <cunest/host.cuh>
#include <memory>

#include "timing.cuh"

struct Row {
    int length;
    float* values;
};

template <class Visit>
void cunest_fields(Row& row, Visit& visit) {
    visit(row.values, row.length);
}

struct Node {
    long value;
    Node *left, *right;
};

template <class Visit>
void cunest_fields(Node& node, Visit& visit) {
    visit(node.left), visit(node.right);
}

__global__ void increment(Row* rows, int count) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    for (int j = 0; i < count && j < rows[i].length; ++j) ++rows[i].values[j];
}

// Each has 1 to 127 floats in a block of its own. Every round trip adds 1 to them all.
struct Rows : std::vector<Row> {
    explicit Rows(int count) {
        for (int i = 0; i < count; ++i) {
            const int length = 1 + i * 2654435761u % 127;
            push_back({length, new float[length]});
            std::fill_n(back().values, length, float(i % 1000));
        }
    }
    ~Rows() {
        for (Row& row : *this) delete[] row.values;
    }

    void verify(const Row* found) const {
        bool right = true;
        for (size_t i = 0; i < size(); ++i) {
            for (int j = 0; j < (*this)[i].length; ++j)
                right &= found[i].values[j] == i % 1000 + trips;
        }
        require(right, "the rows");
    }

    int trips = 0;
};

struct PerPointer {
    void up(const Rows& rows) {
        twins = rows;
        for (Row& row : twins) {
            const float* values = row.values;
            cudaMalloc(&row.values, row.length * sizeof(float));
            cudaMemcpy(row.values, values, row.length * sizeof(float), cudaMemcpyHostToDevice);
        }
        cudaMalloc(&root, rows.size() * sizeof(Row));
        cudaMemcpy(root, twins.data(), rows.size() * sizeof(Row), cudaMemcpyHostToDevice);
    }
    void down(Rows& rows) {
        cudaMemcpy(twins.data(), root, rows.size() * sizeof(Row), cudaMemcpyDeviceToHost);
        for (size_t i = 0; i < rows.size(); ++i) {
            cudaMemcpy(rows[i].values, twins[i].values, rows[i].length * sizeof(float),
                       cudaMemcpyDeviceToHost);
        }
    }
    ~PerPointer() {
        for (Row& row : twins) cudaFree(row.values);
        cudaFree(root);
    }

    std::vector<Row> twins;
    Row* root = nullptr;
};

struct Flattened {
    void up(const Rows& rows) {
        for (const Row& row : rows) total += row.length;
        cudaMalloc(&values, total * sizeof(float));
        cudaMalloc(&root, rows.size() * sizeof(Row));
        const std::unique_ptr<float[]> flat(new float[total]);
        std::vector<Row> twins = rows;
        size_t at = 0;
        for (Row& row : twins) {
            std::memcpy(&flat[at], row.values, row.length * sizeof(float));
            row.values = values + at, at += row.length;
        }
        cudaMemcpy(values, flat.get(), total * sizeof(float), cudaMemcpyHostToDevice);
        cudaMemcpy(root, twins.data(), rows.size() * sizeof(Row), cudaMemcpyHostToDevice);
    }
    void down(Rows& rows) {
        const std::unique_ptr<float[]> flat(new float[total]);
        cudaMemcpy(flat.get(), values, total * sizeof(float), cudaMemcpyDeviceToHost);
        size_t at = 0;
        for (Row& row : rows)
            std::memcpy(row.values, &flat[at], row.length * sizeof(float)), at += row.length;
    }
    ~Flattened() { cudaFree(values), cudaFree(root); }

    size_t total = 0;
    float* values = nullptr;
    Row* root = nullptr;
};

struct Nested {
    void up(const Rows& rows) {
        nest = cunest::to_device(rows.data(), rows.size()), root = nest.get();
    }
    void down(Rows& rows) { nest.copy_to(rows.data()); }

    cunest::nest<Row> nest;
    Row* root = nullptr;
};

template <class Way>
void round_trips(const char* name, Rows& rows, int repeats) {
    std::vector<double> ups, downs;
    for (int trip = repeats ? -1 : 0; trip < std::max(repeats, 1); ++trip) {
        Way way;
        const double up = milliseconds([&] { way.up(rows); });
        increment<<<rows.size() / 256 + 1, 256>>>(way.root, rows.size());
        require(++rows.trips, "the kernel");
        const double down = milliseconds([&] { way.down(rows); });
        rows.verify(rows.data());
        if (trip >= 0) ups.push_back(up), downs.push_back(down);
    }
    std::printf("%8zu rows, %-26s up %8.2f ms, back %8.2f ms\n", rows.size(), name, median(ups),
                median(downs));
}

void new_copies(const Rows& rows) {
    const auto nest = cunest::to_device(rows.data(), rows.size());
    rows.verify(nest.to_host().begin());
    const double time = warm_median([&] { return milliseconds([&] { nest.to_host(); }); });
    std::printf("%8zu rows, %-26s %15s back %8.2f ms\n", rows.size(), "cunest, to_host", "", time);
}

Node* plant(long first, long end) {
    if (first == end) return nullptr;
    const long middle = (first + end) / 2;
    return new Node{middle, plant(first, middle), plant(middle + 1, end)};
}

long sum(const Node* node) { return node ? node->value + sum(node->left) + sum(node->right) : 0; }

void tree(long count) {
    const Node* root = plant(0, count);
    cunest::nest<Node> nest;
    const double up = warm_median(
        [&] {
            nest = {};
            return milliseconds([&] { nest = cunest::to_device(*root); });
        },
        3);
    require(sum(&*nest.to_host()) == count * (count - 1) / 2, "the tree");
    const double down = warm_median([&] { return milliseconds([&] { nest.to_host(); }); }, 3);
    std::printf("%8ld nodes, %-25s up %8.2f ms, back %8.2f ms\n", count, "cunest, to_host", up,
                down);
}

int main() {
    for (int count : {100000 / kScale, 1000000 / kScale}) {
        Rows rows(count);
        const int repeats = count < int(1000000 / kScale) ? 5 : 3;
        round_trips<Nested>("cunest, copy_to", rows, repeats);
        new_copies(rows);
        round_trips<Flattened>("flattened by hand", rows, repeats);
        if (repeats == 5) round_trips<PerPointer>("one cudaMalloc for each", rows, 0);
    }
    tree(100000 / kScale), tree(1000000 / kScale);
}
