// The nests of cunest/host.cuh. Plain launches may use one at any time, so it is always ready for a
// kernel, and is idle only once the whole device is.
#include "download.hpp"
#include "errors.hpp"
#include "heaps.hpp"
#include "upload.hpp"

namespace cunest::core {
namespace {

nest_stats stats_of(Nest& nest) {
    const Totals live = nest.context.arena.totals(nest.heap.owner);
    return {live.blocks, live.bytes, nest.bytes_in_use(), nest.heap.failed_allocations()};
}

void check_shape(const program::Shape& shape, const Kernel& kernel) {
    const auto refuse = [](const std::string& what, u64 asked, u64 least, u64 most) {
        if (least <= asked && asked <= most) return;
        throw Error(Error::kArgument, "launch: " + what + " must be from " + with_commas(least) +
                                          " to " + with_commas(most) + ", got " +
                                          with_commas(asked));
    };
    const u64 plane = std::min<u64>(u64(shape.block[0]) * shape.block[1], 1ull << 31);
    refuse("the threads of a block", plane * shape.block[2], 1, kernel.max_threads);
    refuse("the block's z", shape.block[2], 1, 64);
    refuse("the grid's x", shape.grid[0], 0, 0x7fffffff);
    refuse("the grid's y", shape.grid[1], 1, 65535);
    refuse("the grid's z", shape.grid[2], 1, 65535);
    refuse("the shared bytes", shape.shared, 0, kernel.max_dynamic_shared);
}

class ProgramNest final : public program::Nest {
public:
    explicit ProgramNest(ProgramHeap& heap)
        : heap_(heap), nest_(heap.context.open_nest(std::nullopt)) {}

    ~ProgramNest() override {
        if (heap_.context.inherited || ProgramHeap::is_exiting()) return;
        try {
            if (nest_->is_captured()) heap_.context.device.synchronize_all();
            if (heap_.on_cpu) mark_freed();
        } catch (const std::exception&) {
            heap_.report();  // the device has faulted, and runs nothing more
        }
        // Nothing else will tell of it.
        if (nest_->heap.has_failure()) complain("a kernel of a nest could not allocate memory");
        nest_->close();
        try {
            heap_.context.release_when_done(*nest_);
        } catch (const std::exception&) {
            // The growth thread releases it.
        }
    }

    void fill(const program::Items& host) {
        const Hold hold(nest_->lock);
        const u64 address =
            host.address ? upload(*nest_, host, heap_.on_cpu) : upload_zeros(*nest_, host);
        root = {reinterpret_cast<void*>(address), host.count, host.type};
        nest_->before_capture();
    }

    void launch(const void* kernel, const program::Shape& shape, void** arguments) override {
        translating_errors([&] {
            check_open();
            const auto function = heap_.function(kernel);
            check_shape(shape, function->kernel);
            const auto& [grid, block, shared, stream] = shape;
            LaunchConfig config{{grid[0], grid[1], grid[2]}, {block[0], block[1], block[2]}};
            config.shared = u32(shared), config.stream = stream, config.arguments = arguments;
            Launch launch{config, {nest_.get()}, nest_.get()};
            ProgramHeap::current();  // a library may have been loaded since
            heap_.before_launch();
            heap_.module->launch(*function, launch);
        });
    }

    program::Copy* download(program::Use use) override {
        return while_idle([&] { return new Download(*nest_, heap_.nest, root, use); });
    }

    void copy_to(const program::Items& host) override {
        while_idle([&] {
            if (host.count != root.count) {
                throw Error(Error::kData, "copy_to: the nest has " + with_commas(root.count) +
                                              " elements, and the host " + with_commas(host.count));
            }
            Download copy(*nest_, heap_.nest, root, program::Use::kCopyToValue);
            copy_to_value(copy, host, heap_.on_cpu);
        });
    }

    nest_stats stats() override {
        return while_idle([&] { return stats_of(*nest_); });
    }

    void reserve(u64 bytes) override {
        while_idle([&] { nest_->reserve(bytes); });
    }

private:
    void check_open() const {
        if (!heap_.context.inherited) return;
        throw Error(Error::kClosed,
                    "this nest ended with cudaDeviceReset, or belongs to the parent of a fork");
    }

    template <class Call>
    std::invoke_result_t<Call> while_idle(Call call) {
        return translating_errors([&] {
            check_open();
            heap_.context.device.synchronize_all();
            heap_.report();
            const Hold hold = nest_->hold_idle();
            return call();
        });
    }

    // So that `cunest check` knows a later access for a use after free.
    void mark_freed() {
        Arena& arena = heap_.context.arena;
        for (const auto& [first, count] : nest_->heap.runs()) {
            for (u32 slab = first; slab < first + count; ++slab) {
                arena.device.store(arena.entry_of(slab), heap::make_state(heap::kSpare, 0), 0);
            }
        }
    }

    ProgramHeap& heap_;
    const std::shared_ptr<core::Nest> nest_;
};

}  // namespace
}  // namespace cunest::core

namespace cunest::program {

using core::ProgramHeap;

Nest* Nest::open(const Items& host) {
    return core::translating_errors([&] {
        auto nest = std::make_unique<core::ProgramNest>(ProgramHeap::current());
        nest->fill(host);
        return nest.release();
    });
}

nest_stats process_heap_stats() {
    return core::translating_errors([] {
        ProgramHeap& heap = ProgramHeap::current();
        heap.context.device.synchronize_all();
        heap.report();
        return core::stats_of(heap.nest);
    });
}

}  // namespace cunest::program
