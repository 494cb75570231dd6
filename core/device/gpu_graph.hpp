// Builds a chain of nodes in a CUDA graph. The caller has the GPU's context current.
#pragma once

#include <cstring>
#include <functional>

#include "driver.hpp"

namespace cunest::core {

class NodeChain {
public:
    using Check = std::function<void(const char* call, int status)>;

    NodeChain(const Driver& driver, void* context, void* graph, Check check)
        : cu_(driver), context_(context), graph_(graph), check_(check) {}

    void store(u64 address, u32 word) {
        const struct {  // CUDA_MEMSET_NODE_PARAMS
            u64 target, pitch;
            u32 value, element_size;
            u64 width, height;
        } set{address, 4, word, 4, 1, 1};
        void* node;
        check_("cuGraphAddMemsetNode",
               cu_.cuGraphAddMemsetNode(&node, graph_, last_.data(), last_.size(), &set, context_));
        last_ = {node};
    }

    void launch(const Kernel& kernel, const LaunchConfig& config) {
        if (!config.covers.address) return void(last_ = {add(kernel, config, last_)});
        // The kernel of grid.cu runs first, but needs the handle of the node that it changes.
        void* node = add(kernel, config, {});
        struct {  // CUlaunchAttributeValue
            int is_updatable = 1;
            void* handle = nullptr;
            char rest[48] = {};
        } value;
        constexpr int kDeviceUpdatable = 13;
        if (cu_.cuGraphKernelNodeSetAttribute(node, kDeviceUpdatable, &value) || !value.handle) {
            throw Error(Error::kOther,
                        "forall over a view needs a driver for CUDA 12.4 or later; pass len(view)");
        }
        const struct {
            void* handle;
            u64 container;
            u32 kind, threads;
        } params{value.handle, config.covers.address, config.covers.kind, config.block.x};
        void* sizer = add(*config.covers.sizer,
                          {{1, 1, 1}, {1, 1, 1}, 0, 0, 0, &params, sizeof params}, last_);
        check_("cuGraphAddDependencies", cu_.cuGraphAddDependencies(graph_, &sizer, &node, 1));
        last_ = {node};
    }

private:
    void* add(const Kernel& kernel, const LaunchConfig& c, const std::vector<void*>& after) {
        const void* extra[] = {(void*)1, c.params, (void*)2, &c.param_bytes, nullptr};
        const struct {  // CUDA_KERNEL_NODE_PARAMS
            const void* function;
            cpu::Index grid, block;
            u32 shared;
            const void *pointers, *extra, *unused[2];
        } launch{kernel.handle,
                 c.grid,
                 c.block,
                 c.shared + c.padding,
                 nullptr,
                 c.param_bytes ? extra : nullptr,
                 {}};
        void* node;
        check_("cuGraphAddKernelNode",
               cu_.cuGraphAddKernelNode_v2(&node, graph_, after.data(), after.size(), &launch));
        return node;
    }

    const Driver& cu_;
    void *const context_, *const graph_;
    const Check check_;
    std::vector<void*> last_;
};

}  // namespace cunest::core
