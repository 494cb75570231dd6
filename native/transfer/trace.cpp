#include "trace.hpp"

namespace cunest::transfer {
namespace {

class Tracer {
public:
    Tracer(Reader& reader, Reach reach) : reader_(reader), reach_(reach) {}

    Trace run(const Node& node, u64 address, u64 count) {
        if (reach_ != Reach::kOwned) add_block_around(address);
        scan_items(node, address, count, nullptr);
        while (!jobs_.empty()) {
            const Job job = jobs_.back();
            jobs_.pop_back();
            scan_items(*job.item, job.address, job.count, nullptr);
        }
        return std::move(trace_);
    }

private:
    struct Job {
        const Node* item;
        u64 address, count;
    };

    static bool is_new(bool& seen) { return !std::exchange(seen, true); }

    void add_block(u64 address, u64 size) {
        if (is_new(seen_.of_block(address - reader_.base)))
            trace_.blocks.push_back({address, size});
    }

    void add_block_around(u64 address) {
        const heap::Block block = reader_.find(address);
        if (block.status == heap::Block::kLive) add_block(reader_.base + block.start, block.size);
    }

    void scan_items(const Node& item, u64 address, u64 count, const char* owner) {
        if (item.flat) return;
        std::unique_ptr<char[]> spare;
        for (u64 i = 0; i < count; ++i, address += item.size) {
            pulse_.beat();
            scan(item, reader_.bytes_at(address, item.size, spare), address, owner);
        }
    }

    void scan(const Node& node, const char* at, u64 address, const char* owner) {
        if (node.flat) return;
        if (node.kind == Kind::kStruct) {
            if (node.tracked && reader_.in_arena(address) &&
                !is_new(seen_.of_struct(node, address - reader_.base)))
                return;
            for (const Field& field : node.fields) {
                scan(*field.node, at + field.offset, address + field.offset, at);
            }
        } else if (node.kind == Kind::kFixed) {
            for (u64 offset = 0; offset < node.size; offset += node.item->size) {
                scan(*node.item, at + offset, address + offset, owner);
            }
        } else if (node.kind == Kind::kOpaque) {
            if (reach_ == Reach::kImage) fail("SchemaError", node.text);
        } else if (reach_ != Reach::kOwned || node.kind < Kind::kOne) {
            try {
                follow(node, at, address, owner);
            } catch (const nb::python_error& error) {
                const nb::object errors = nb::module_::import_("cunest.errors");
                if (reach_ == Reach::kImage || !error.matches(errors.attr("PointerError"))) throw;
                // A wrong length does not make its block a leak.
                if (reach_ == Reach::kAll) add_block_around(load<u64>(at));
            }
        }
    }

    void follow(const Node& node, const char* at, u64 address, const char* owner) {
        if (node.kind == Kind::kBag) {
            const std::vector<Items> segments = reader_.segments(node, at);
            for (auto items = segments.rbegin(); items != segments.rend(); ++items) {
                enter(node, *items, {address, items->block}, nullptr);
                address = items->block + offsetof(detail::BagSegment, older);
            }
            return;
        }
        const Items items = reader_.items(node, at, owner);
        if (!items.address) return;
        if (node.item->kind == Kind::kOpaque && reach_ == Reach::kImage) {
            fail("SchemaError", node.item->text);
        }
        if (items.block) return enter(node, items, {address, items.address}, owner);
        if (reach_ != Reach::kImage) return;
        const u64 count = items.count + (node.kind == Kind::kCString);
        const u64 capacity_at = node.kind < Kind::kOne ? address + node.size - 8 : 0;
        trace_.loans.push_back(
            {address, items.address, count * node.item->size, capacity_at, count});
    }

    void enter(const Node& node, const Items& items, Link link, const char* owner) {
        add_block(items.block, items.block_size);
        if (reach_ == Reach::kImage) trace_.links.push_back(link);
        if (node.item->flat || items.count == 0) return;
        // Cycles through pointers end at a tracked struct, and those through containers here.
        if (node.kind < Kind::kOne && node.recursive &&
            !is_new(seen_.of_storage(node, items.address - reader_.base)))
            return;
        if (node.item->counts) return scan_items(*node.item, items.address, items.count, owner);
        jobs_.push_back({node.item, items.address, items.count});
    }

    Reader& reader_;
    const Reach reach_;
    Trace trace_;
    AddressTable<bool> seen_;
    std::vector<Job> jobs_;
    Pulse pulse_;
};

}  // namespace

Trace trace(const Plan& plan, Reader& reader, u64 address, u64 count, Reach reach) {
    return Tracer(reader, reach).run(plan.root(), address, count);
}

}  // namespace cunest::transfer
