#include "trace.hpp"

#include "maps.hpp"

namespace cunest::core {
namespace {

class Tracer {
public:
    // With `by_field`, blocks are added up there and not listed.
    Tracer(Reader& reader, Reach reach, std::map<FieldOf, u64>* by_field = nullptr)
        : reader_(reader), reach_(reach), by_field_(by_field) {}

    Trace run(const Layout& layout, u64 address, u64 count) {
        if (reach_ != Reach::kOwned) add_block_around(address);
        scan_items(layout, address, count, nullptr);
        while (!jobs_.empty()) {
            const Job job = jobs_.back();
            jobs_.pop_back();
            field_ = job.field;
            scan_items(*job.item, job.address, job.count, nullptr);
        }
        return std::move(trace_);
    }

private:
    struct Job {
        const Layout* item;
        u64 address, count;
        FieldOf field;
    };

    static bool is_new(bool& seen) { return !std::exchange(seen, true); }

    void add_block(u64 address, u64 size) {
        if (!is_new(seen_.of_block(address - reader_.base))) return;
        by_field_ ? void((*by_field_)[field_] += size) : trace_.blocks.push_back({address, size});
    }

    void add_block_around(u64 address) {
        const heap::Block block = reader_.find(address);
        if (block.status == heap::Block::kLive) add_block(reader_.base + block.start, block.size);
    }

    void scan_items(const Layout& item, u64 address, u64 count, const char* owner) {
        if (item.flat) return;
        std::unique_ptr<char[]> spare;
        for (u64 i = 0; i < count; ++i, address += item.size) {
            if (++steps_ % 65536 == 0) Interruptible::check();
            scan(item, reader_.bytes_at(address, item.size, spare), address, owner);
        }
    }

    void scan(const Layout& layout, const char* at, u64 address, const char* owner) {
        if (layout.flat) return;
        if (layout.shape == Shape::kRecord) {
            if (layout.tracked && reader_.in_arena(address) &&
                !is_new(seen_.of_struct(layout, address - reader_.base)))
                return;
            const FieldOf outer = field_;
            for (const Layout::Field& field : layout.fields) {
                field_ = layout.is_struct ? FieldOf{&layout, &field - layout.fields.data()} : outer;
                scan(*field.layout, at + field.offset, address + field.offset, at);
            }
            field_ = outer;
        } else if (layout.shape == Shape::kArray) {
            for (u64 offset = 0; offset < layout.size; offset += layout.item->size) {
                scan(*layout.item, at + offset, address + offset, owner);
            }
        } else if (layout.shape == Shape::kUnion) {
            // An edit may be what repairs a bad tag.
            const bool is_bad =
                load<u8>(at + layout.length) >= layout.fields.size() + layout.has_none;
            if (is_bad && (reach_ == Reach::kOwned || reach_ == Reach::kLinks)) return;
            const int member = layout.member_in(at);
            if (member >= 0) scan(*layout.fields[member].layout, at, address, nullptr);
        } else if (layout.shape == Shape::kOpaque) {
            if (reach_ == Reach::kImage) throw Error(Error::kSchema, layout.text);
            if (reach_ == Reach::kLinks && layout.length)
                trace_.links.push_back({address, load<u64>(at)});
        } else if (reach_ != Reach::kOwned || layout.shape != Shape::kPointer) {
            try {
                follow(layout, at, address, owner);
            } catch (const Error& error) {
                if (reach_ == Reach::kImage || error.kind != Error::kPointer) throw;
                // A wrong length does not make its block a leak.
                if (reach_ == Reach::kAll) add_block_around(load<u64>(at));
            }
        }
    }

    void follow(const Layout& layout, const char* at, u64 address, const char* owner) {
        if (layout.shape == Shape::kMap) return follow_map(layout, load<u64>(at), address);
        if (layout.shape == Shape::kSegments) {
            return enter_chain(layout, reader_.segments(layout, at), address);
        }
        const Items items = reader_.items(layout, at, owner);
        if (!items.address) return;
        if (layout.item->shape == Shape::kOpaque && reach_ == Reach::kImage) {
            throw Error(Error::kSchema, layout.item->text);
        }
        if (items.block) return enter(layout, items, {address, items.address}, owner);
        if (reach_ != Reach::kImage) return;
        const u64 count = items.count + layout.is_pointer(Count::kTerminated);
        const u64 capacity_at =
            layout.shape == Shape::kSequence ? address + Header::capacity_at(layout.length) : 0;
        trace_.loans.push_back(
            {address, items.address, count * layout.item->size, capacity_at, count});
    }

    void follow_map(const Layout& layout, u64 table, u64 address) {
        if (!table) return;
        MapReader map(reader_, layout, table);
        if (reach_ == Reach::kImage) {
            add_block(table, detail::table_bytes(0, map.table.capacity));
            patch_index_out(map);
        } else {
            for (const Extent& block : map.tables()) add_block(block.address, block.size);
        }
        if (reach_ == Reach::kImage || reach_ == Reach::kLinks)
            trace_.links.push_back({address, table});
        enter_chain(layout, map.segments, table + offsetof(detail::MapTable, newest));
    }

    void patch_index_out(const MapReader& map) {
        if (map.table.bits == 0) return;
        const auto plain = detail::plain_table(nullptr, map.table.capacity, map.size());
        for (u64 at = offsetof(detail::MapTable, retired); at < sizeof plain; at += 8) {
            const u64 word = load<u64>(reinterpret_cast<const char*>(&plain) + at);
            trace_.patches.push_back({map.address + at, word});
        }
        const Items& newest = map.segments.back();
        trace_.patches.push_back(
            {newest.block + offsetof(detail::BagSegment, count), newest.count});
    }

    void enter_chain(const Layout& layout, const std::vector<Items>& segments, u64 address) {
        for (auto items = segments.rbegin(); items != segments.rend(); ++items) {
            enter(layout, *items, {address, items->block}, nullptr);
            address = items->block + offsetof(detail::BagSegment, older);
        }
    }

    void enter(const Layout& layout, const Items& items, Link link, const char* owner) {
        add_block(items.block, items.block_size);
        if (reach_ == Reach::kImage || reach_ == Reach::kLinks) trace_.links.push_back(link);
        if (layout.item->flat || items.count == 0) return;
        // Cycles through pointers end at a tracked struct, and those through containers here.
        if (layout.shape != Shape::kPointer && layout.recursive &&
            !is_new(seen_.of_storage(layout, items.address - reader_.base)))
            return;
        if (layout.item->counts) return scan_items(*layout.item, items.address, items.count, owner);
        jobs_.push_back({layout.item, items.address, items.count, field_});
    }

    Reader& reader_;
    const Reach reach_;
    std::map<FieldOf, u64>* const by_field_;
    FieldOf field_;
    Trace trace_;
    AddressTable<bool> seen_;
    std::vector<Job> jobs_;
    u64 steps_ = 0;
};

}  // namespace

Trace trace(const Layout& layout, Reader& reader, u64 address, u64 count, Reach reach) {
    return Tracer(reader, reach).run(layout, address, count);
}

std::map<FieldOf, u64> bytes_by_field(const Layout& layout, Reader& reader, u64 address) {
    std::map<FieldOf, u64> found;
    Tracer(reader, Reach::kAll, &found).run(layout, address, 1);
    return found;
}

}  // namespace cunest::core
