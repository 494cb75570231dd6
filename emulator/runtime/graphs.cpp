// CUDA graphs. A launch runs each branch in a stream of its own, so that order.hpp finds the edges
// that are missing.
#include "graphs.hpp"

#include "image.hpp"
#include "order.hpp"

using namespace cunest::cpu;
using namespace cunest::cpu::program;

namespace {

using Nodes = std::vector<cudaGraphNode_t>;

struct Node {
    cudaGraphNode_t handle;
    std::vector<std::size_t> after;  // all are earlier nodes
    Work work;
    const Site* site;
};

using Graph = std::vector<Node>;

// What the next work in a stream, or the work after an event, depends on.
struct Frontier {
    cudaGraph_t graph;
    Nodes after{};
    bool is_origin = false, is_spoiled = false;
};

// Handles are numbers that are never reused. An executable graph is a copy.
struct Graphs {
    std::recursive_mutex lock;
    std::uintptr_t last = 0x1000;
    std::map<const void*, Graph> graphs;
    std::map<cudaStream_t, Frontier> captures;
    std::map<cudaEvent_t, Frontier> events;
    std::map<cudaGraphExec_t, StreamClock> last_launches;
    std::vector<cudaStream_t> spare_streams;
};

std::atomic<bool> has_captured{false};
thread_local const Site* running_node = nullptr;

// The graphs, locked while it lives.
class Locked {
public:
    Graphs* operator->() const { return &all_; }

    template <class Handle>
    Handle new_handle() const {
        return Handle(all_.last += 16);
    }

    Graph* find(const void* handle) const {
        const auto found = all_.graphs.find(handle);
        return found == all_.graphs.end() ? nullptr : &found->second;
    }

    // For work that comes after `clock`. A stream that has other work would put it after that too.
    cudaStream_t take_stream(const StreamClock& clock = {}) const {
        std::vector<cudaStream_t>& spare = all_.spare_streams;
        for (std::size_t i = spare.size(); i--;) {
            const cudaStream_t stream = spare[i];
            if (!is_done_by(stream, clock)) continue;
            spare.erase(spare.begin() + i);
            if (stream_exists(stream)) return stream;
        }
        return new_stream(cudaStreamNonBlocking);
    }

private:
    Graphs& all_ = forever<Graphs>();
    std::lock_guard<std::recursive_mutex> guard_{all_.lock};
};

Graph::iterator position(Graph& graph, cudaGraphNode_t handle) {
    const auto found = std::partition_point(graph.begin(), graph.end(),
                                            [&](const Node& node) { return node.handle < handle; });
    return found != graph.end() && found->handle == handle ? found : graph.end();
}

// Null if the graph, or a node of `after`, is unknown.
cudaGraphNode_t add(cudaGraph_t handle, const Nodes& after, Work work) {
    const Locked all;
    Graph* graph = all.find(handle);
    if (!graph) return nullptr;
    Node node{all.new_handle<cudaGraphNode_t>(), {}, std::move(work), here()};
    for (const cudaGraphNode_t each : after) {
        node.after.push_back(position(*graph, each) - graph->begin());
        if (node.after.back() == graph->size()) return nullptr;
    }
    return graph->emplace_back(std::move(node)).handle;
}

cudaError_t add_node(CUNEST_NODE, Work work, const char* call = __builtin_FUNCTION()) {
    const cudaGraphNode_t made = work ? add(graph, {after, after + count}, work) : nullptr;
    return made ? give(node, made, call) : refuse(cudaErrorInvalidValue);
}

// What `queue` puts in a stream, with its arguments copied now. Empty if that is refused.
Work recorded(const Work& queue) {
    const Locked all;
    const cudaStream_t stream = all.take_stream();
    const cudaGraph_t graph = all.new_handle<cudaGraph_t>();
    const Graph& nodes = all->graphs[graph];
    has_captured = true, all->captures[stream] = {graph};
    Work work = queue(stream) == cudaSuccess && nodes.size() == 1 ? nodes[0].work : nullptr;
    all->captures.erase(stream), all->graphs.erase(graph), all->spare_streams.push_back(stream);
    return work;
}

Work kernel_work(const cudaKernelNodeParams* how) {
    if (!how) return nullptr;
    return recorded([&](cudaStream_t stream) {
        return cudaLaunchKernel(how->func, how->gridDim, how->blockDim, how->kernelParams,
                                how->sharedMemBytes, stream);
    });
}

cudaError_t set_kernel(Graph* graph, cudaGraphNode_t handle, const cudaKernelNodeParams* how) {
    const Work work = kernel_work(how);
    if (!graph || !work || position(*graph, handle) == graph->end()) {
        return refuse(cudaErrorInvalidValue);
    }
    position(*graph, handle)->work = work;
    return cudaSuccess;
}

cudaError_t run(const Graph& graph, cudaStream_t stream) {
    // A node goes on in the stream of one that it follows, if no other has.
    std::vector<cudaStream_t> tails(graph.size());
    std::vector<StreamClock> ends(graph.size());
    const StreamClock before = clock_of(stream);
    cudaError_t error = cudaSuccess;
    for (std::size_t i = 0; i < graph.size() && !error; ++i) {
        for (const std::size_t each : graph[i].after) {
            if (!tails[i]) std::swap(tails[i], tails[each]);
        }
        if (!tails[i]) forget_waits(tails[i] = Locked().take_stream(before));
        stream_waits(tails[i], before);
        for (const std::size_t each : graph[i].after) stream_waits(tails[i], ends[each]);
        const Site* const outer = std::exchange(running_node, graph[i].site);
        error = graph[i].work(tails[i]);
        running_node = outer;
        ends[i] = clock_of(tails[i]);
    }
    for (const cudaStream_t tail : tails) {
        if (tail) stream_waits(stream, clock_of(tail)), Locked()->spare_streams.push_back(tail);
    }
    return error;
}

template <class Handle>
cudaError_t copy_graph(Handle* target, cudaGraph_t graph, const char* call = __builtin_FUNCTION()) {
    const Locked all;
    if (!all.find(graph)) return refuse(cudaErrorInvalidValue);
    const Handle made = all.new_handle<Handle>();
    all->graphs[made] = *all.find(graph);
    return give(target, made, call);
}

cudaError_t destroy(const void* handle) {
    return Locked()->graphs.erase(handle) ? cudaSuccess : refuse(cudaErrorInvalidValue);
}

}  // namespace

namespace cunest::cpu::program {

const Site* queued_at() { return running_node ?: here(); }

bool is_capturing(cudaStream_t stream) {
    return has_captured && !on_device() && Locked()->captures.count(stream);
}

cudaError_t capture(cudaStream_t stream, Work work) {
    const Locked all;
    Frontier& frontier = all->captures[stream];
    frontier.after = {add(frontier.graph, frontier.after, std::move(work))};
    return cudaSuccess;
}

cudaError_t spoil_capture(cudaStream_t stream) {
    const Locked all;
    const cudaGraph_t graph = all->captures[stream].graph;
    for (auto& [each, frontier] : all->captures) frontier.is_spoiled |= frontier.graph == graph;
    return refuse(cudaErrorStreamCaptureUnsupported);
}

bool capture_record(cudaEvent_t event, cudaStream_t stream) {
    if (!has_captured) return false;
    const Locked all;
    all->events.erase(event);
    return is_capturing(stream) && (all->events[event] = all->captures[stream], true);
}

bool capture_wait(cudaStream_t stream, cudaEvent_t event) {
    if (!has_captured) return false;
    const Locked all;
    const auto found = all->events.find(event);
    if (found == all->events.end()) return false;
    Nodes& after =
        all->captures.try_emplace(stream, Frontier{found->second.graph}).first->second.after;
    after.insert(after.end(), found->second.after.begin(), found->second.after.end());
    return true;
}

}  // namespace cunest::cpu::program

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
    if (!stream_exists(stream)) return refuse(cudaErrorInvalidResourceHandle);
    if (stream <= cudaStreamLegacy) return refuse(cudaErrorStreamCaptureUnsupported);
    const Locked all;
    if (is_capturing(stream)) return refuse(cudaErrorIllegalState);
    const cudaGraph_t graph = all.new_handle<cudaGraph_t>();
    has_captured = true, all->graphs[graph], all->captures[stream] = {graph, {}, true};
    return status();
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* target) {
    const Locked all;
    if (!is_capturing(stream)) return refuse(cudaErrorIllegalState);
    const Frontier origin = all->captures[stream];
    if (!origin.is_origin) return refuse(cudaErrorStreamCaptureUnmatched);
    Graph& graph = all->graphs[origin.graph];
    std::vector<bool> is_joined(graph.size());
    for (const cudaGraphNode_t each : origin.after) {
        is_joined[position(graph, each) - graph.begin()] = true;
    }
    for (std::size_t i = graph.size(); i--;) {
        for (const std::size_t each : graph[i].after)
            is_joined[each] = is_joined[each] || is_joined[i];
    }
    const auto drop = [&](auto& frontiers) {
        for (auto at = frontiers.begin(); at != frontiers.end();) {
            at = at->second.graph == origin.graph ? frontiers.erase(at) : std::next(at);
        }
    };
    drop(all->captures), drop(all->events);
    if (origin.is_spoiled || std::count(is_joined.begin(), is_joined.end(), false)) {
        all->graphs.erase(origin.graph), give(target, nullptr);
        return refuse(origin.is_spoiled ? cudaErrorStreamCaptureInvalidated
                                        : cudaErrorStreamCaptureUnjoined);
    }
    return give(target, origin.graph);
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* state) {
    const Locked all;
    if (!is_capturing(stream)) return give(state, cudaStreamCaptureStatusNone);
    return give(state, all->captures[stream].is_spoiled ? cudaStreamCaptureStatusInvalidated
                                                        : cudaStreamCaptureStatusActive);
}

cudaError_t cudaGraphCreate(cudaGraph_t* graph, unsigned flags) {
    if (flags) return refuse(cudaErrorInvalidValue);
    const Locked all;
    const cudaGraph_t made = all.new_handle<cudaGraph_t>();
    return all->graphs[made], give(graph, made);
}

cudaError_t cudaGraphClone(cudaGraph_t* clone, cudaGraph_t graph) {
    return copy_graph(clone, graph);
}
cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return destroy(graph); }

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t made) {
    Locked()->last_launches.erase(made);
    return destroy(made);
}

cudaError_t cudaGraphGetNodes(cudaGraph_t handle, cudaGraphNode_t* nodes, size_t* count) {
    const Locked all;
    const Graph* graph = all.find(handle);
    if (!graph || !count) return refuse(cudaErrorInvalidValue);
    for (size_t i = 0; nodes && i < *count; ++i) {
        give(nodes + i, i < graph->size() ? (*graph)[i].handle : nullptr);
    }
    return give(count, nodes ? std::min(*count, graph->size()) : graph->size());
}

cudaError_t cudaGraphAddEmptyNode(CUNEST_NODE) {
    return add_node(node, graph, after, count, [](cudaStream_t) { return cudaSuccess; });
}

cudaError_t cudaGraphAddKernelNode(CUNEST_NODE, const cudaKernelNodeParams* how) {
    return add_node(node, graph, after, count, kernel_work(how));
}

cudaError_t cudaGraphAddMemcpyNode(CUNEST_NODE, const cudaMemcpy3DParms* how) {
    if (!how) return refuse(cudaErrorInvalidValue);
    return add_node(node, graph, after, count,
                    [how = *how](cudaStream_t stream) { return cudaMemcpy3DAsync(&how, stream); });
}

cudaError_t cudaGraphAddMemcpyNode1D(CUNEST_NODE, void* to, const void* from, size_t bytes,
                                     cudaMemcpyKind kind) {
    return add_node(node, graph, after, count, [=](cudaStream_t stream) {
        return cudaMemcpyAsync(to, from, bytes, kind, stream);
    });
}

cudaError_t cudaGraphAddMemsetNode(CUNEST_NODE, const cudaMemsetParams* how) {
    if (!how || !how->elementSize || 4 % how->elementSize) return refuse(cudaErrorInvalidValue);
    return add_node(node, graph, after, count,
                    [how = *how](cudaStream_t stream) { return fill_items(how, stream); });
}

cudaError_t cudaGraphAddHostNode(CUNEST_NODE, const cudaHostNodeParams* how) {
    if (!how || !how->fn) return refuse(cudaErrorInvalidValue);
    return add_node(node, graph, after, count, [how = *how](cudaStream_t stream) {
        return cudaLaunchHostFunc(stream, how.fn, how.userData);
    });
}

cudaError_t cudaGraphAddChildGraphNode(CUNEST_NODE, cudaGraph_t child) {
    const Locked all;
    if (!all.find(child)) return refuse(cudaErrorInvalidValue);
    return add_node(node, graph, after, count,
                    [nodes = *all.find(child)](cudaStream_t stream) { return run(nodes, stream); });
}

cudaError_t cudaGraphKernelNodeSetParams(cudaGraphNode_t node, const cudaKernelNodeParams* how) {
    const Locked all;
    // Its own graph is older than every copy.
    for (auto& [handle, graph] : all->graphs) {
        if (position(graph, node) != graph.end()) return set_kernel(&graph, node, how);
    }
    return refuse(cudaErrorInvalidValue);
}

cudaError_t cudaGraphExecKernelNodeSetParams(cudaGraphExec_t made, cudaGraphNode_t node,
                                             const cudaKernelNodeParams* how) {
    const Locked all;
    return set_kernel(all.find(made), node, how);
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* made, cudaGraph_t graph,
                                          unsigned long long) {
    return copy_graph(made, graph, "cudaGraphInstantiate");
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* made, cudaGraph_t graph, unsigned long long) {
    return copy_graph(made, graph);
}

cudaError_t cudaGraphExecUpdate(cudaGraphExec_t made, cudaGraph_t graph,
                                cudaGraphExecUpdateResultInfo* info) {
    const Locked all;
    Graph *old = all.find(made), *fresh = all.find(graph);
    if (!old || !fresh) return refuse(cudaErrorInvalidValue);
    if (!std::equal(old->begin(), old->end(), fresh->begin(), fresh->end(),
                    [](const Node& a, const Node& b) { return a.after == b.after; })) {
        give(info, {cudaGraphExecUpdateErrorTopologyChanged, nullptr, nullptr});
        return refuse(cudaErrorGraphExecUpdateFailure);
    }
    for (std::size_t i = 0; i < old->size(); ++i) (*old)[i].work = (*fresh)[i].work;
    return give(info, {cudaGraphExecUpdateSuccess, nullptr, nullptr});
}

cudaError_t cudaGraphUpload(cudaGraphExec_t made, cudaStream_t) {
    return Locked().find(made) ? status() : refuse(cudaErrorInvalidValue);
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t made, cudaStream_t stream) {
    if (const cudaError_t error = status()) return error;
    if (!stream_exists(stream)) return refuse(cudaErrorInvalidResourceHandle);
    if (is_capturing(stream)) return spoil_capture(stream);
    Graph nodes;
    StreamClock earlier;
    if (const Locked all; all.find(made)) {
        nodes = *all.find(made), earlier = all->last_launches[made];
    } else {
        return refuse(cudaErrorInvalidValue);
    }
    // Launches of one executable graph never overlap.
    stream_waits(stream, earlier);
    const cudaError_t error = run(nodes, stream);
    Locked()->last_launches[made] = clock_of(stream);
    return device().sticky ? cudaSuccess : error;
}
