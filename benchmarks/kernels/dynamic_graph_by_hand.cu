// Follows dynamic_graph.cu, and uses its `chain_changes`. It rebuilds the
// compressed rows: count, prefix sum, fill.

struct Compressed {
    const long long* offsets;
    const int* targets;
    int vertices;
};

// Whether a change from `link` on deletes, or else inserts, the edge to `target`.
__device__ bool in_chain(const Batch& batch, int link, int target, bool deletes) {
    for (; link != 0; link = batch.next[link - 1]) {
        if (batch.edges(link - 1, 1) == target && (link <= batch.deletions) == deletes) return true;
    }
    return false;
}

template <class Visit>
__device__ void for_each_target(Compressed old, int v, const Batch& batch, int chain, Visit visit) {
    for (long long k = old.offsets[v], end = old.offsets[v + 1]; k < end; ++k) {
        const int target = old.targets[k];
        if (!in_chain(batch, chain, target, true) && !in_chain(batch, chain, target, false))
            visit(target);
    }
    for (int link = chain; link != 0; link = batch.next[link - 1]) {
        const int target = batch.edges(link - 1, 1);
        if (link > batch.deletions && !in_chain(batch, batch.next[link - 1], target, false))
            visit(target);
    }
}

__global__ void count(long long* offsets, Compressed old, const Batch& batch, const int* chains) {
    const int v = blockIdx.x * blockDim.x + threadIdx.x;
    if (v >= old.vertices) return;
    long long degree = old.offsets[v + 1] - old.offsets[v];
    if (chains[v] != 0) {
        degree = 0;
        for_each_target(old, v, batch, chains[v], [&](int) { ++degree; });
    }
    offsets[v + 1] = degree;
}

// Eight threads for each vertex, so that the copies of unchanged rows coalesce.
__global__ void fill(int* __restrict__ targets, const long long* offsets, Compressed old,
                     const Batch& batch, const int* chains) {
    const int thread = blockIdx.x * blockDim.x + threadIdx.x, v = thread / 8;
    if (v >= old.vertices) return;
    targets += offsets[v];
    if (chains[v] == 0) {
        const long long first = old.offsets[v], degree = old.offsets[v + 1] - first;
        for (int k = thread % 8; k < degree; k += 8) targets[k] = old.targets[first + k];
    } else if (thread % 8 == 0) {
        for_each_target(old, v, batch, chains[v], [&](int target) { *targets++ = target; });
    }
}
