// The C++ form of examples/neighbours.py.

// Points in the order of their cells' keys. The cells are cubes a little wider than the radius.
struct Grid {
    const float* points;
    const long long* keys;
    const int* ids;
    long long side;
    double radius;
    int size;

    __device__ int first_from(long long key) const {
        int low = 0;
        for (int high = size; low < high;) {
            int middle = low + (high - low) / 2;
            if (keys[middle] < key)
                low = middle + 1;
            else
                high = middle;
        }
        return low;
    }

    // The 27 cells around a point are nine runs of three.
    template <class Visit>
    __device__ void for_each_neighbour(int i, Visit visit) const {
        double x = points[3 * i], y = points[3 * i + 1], z = points[3 * i + 2];
        for (int run = 0; run < 9; ++run) {
            long long middle = keys[i] + ((run / 3 - 1) * side + run % 3 - 1) * side;
            for (int j = first_from(middle - 1), end = first_from(middle + 2); j < end; ++j) {
                const float* other = points + 3 * j;
                double dx = other[0] - x, dy = other[1] - y, dz = other[2] - z;
                if (dx * dx + dy * dy + dz * dz <= radius * radius && j != i) visit(ids[j]);
            }
        }
    }
};

__global__ void find_neighbours(cunest::vector<cunest::vector<int>>& lists, Grid grid) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= grid.size) return;
    grid.for_each_neighbour(i, [&](int id) { lists[grid.ids[i]].push_back(id); });
}
