// The C++ form of examples/dynamic_graph.py.

using Graph = cunest::vector<cunest::vector<int>>;

// A vector serves one thread at a time, so the changes to each vertex are first put in a chain.
// Links count from 1, and `chains` is all zeros between batches.
__global__ void chain_changes(Batch& batch, int* chains) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < batch.edges.shape(0)) batch.next[i] = atomicExch(&chains[batch.edges(i, 0)], i + 1);
}

__device__ size_t position(const cunest::vector<int>& targets, int target) {
    size_t found = targets.size();
    for (size_t k = 0; k < targets.size(); ++k)
        if (targets[k] == target) found = k;
    return found;
}

// The thread of each chain's last change applies the whole chain.
__global__ void apply_changes(Graph& graph, const Batch& batch, int* chains) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= batch.edges.shape(0) || batch.next[i] != 0) return;
    int source = batch.edges(i, 0), first = chains[source];
    chains[source] = 0;
    cunest::vector<int>& targets = graph[source];
    for (int link = first; link != 0; link = batch.next[link - 1]) {
        if (link > batch.deletions) continue;
        size_t k = position(targets, batch.edges(link - 1, 1));
        if (k == targets.size()) continue;
        targets[k] = targets.back();
        targets.pop_back();
    }
    for (int link = first; link != 0; link = batch.next[link - 1]) {
        int target = batch.edges(link - 1, 1);
        if (link > batch.deletions && position(targets, target) == targets.size())
            targets.push_back(target);
    }
}

__global__ void advance(cunest::bag<int>& reached, const cunest::bag<int>& frontier,
                        const Graph& graph, int* depths, int depth) {
    size_t i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= frontier.size()) return;
    for (int target : graph[frontier[i]])
        if (atomicCAS(&depths[target], -1, depth) == -1) reached.push(target);
}
