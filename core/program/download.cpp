#include "download.hpp"

#include "core/copy/maps.hpp"
#include "errors.hpp"

namespace cunest::core {

using program::Use;

Download::Download(Nest& nest, Nest& process_heap, const program::Items& items, Use use)
    : context_(nest.context),
      use_(use),
      chunks_(use == Use::kMoveAll || use == Use::kCopyToValue),
      walking_(std::make_unique<Walking>(nest, process_heap, chunks_)) {
    Walking& walk = *walking_;
    Link link = link_to(items);
    link.field = &(root = items.address);
    walk.object = static_cast<char*>(link.field), walk.object_bytes = sizeof root;
    follow(link);
    while (!walk.pending.empty()) {
        const auto [first, count, type] = walk.pending.back();
        walk.pending.pop_back();
        const size_t older = walk.pending.size();
        walk.object_bytes = type->size;
        for (u64 i = 0; i < count; ++i) {
            char* const object = static_cast<char*>(first) + i * type->size;
            walk.object = object;
            type->fields(object, *this);
        }
        std::reverse(walk.pending.begin() + older, walk.pending.end());  // as an upload lays them
    }
    walking_ = nullptr;
}

void Download::follow(const Link& link) {
    Walking& walk = *walking_;
    char* const field = static_cast<char*>(link.field);
    if (u64(field - walk.object) >= walk.object_bytes && !chunks_.holds(field)) refuse_field(link);
    u64 address = load<u64>(field), count = link.count;
    if (link.extent == Link::kEntries) return follow_entries(link, address);
    if (!address && link.extent != Link::kStorage && walk.emptied.empty()) return;
    // Another visit of the same pointer may have a greater count.
    const bool is_repeat = walk.followed.mark(u64(field));
    if (is_repeat) {
        if (link.is_implied()) return;
        address = address ? chunks_.address_of(load<char*>(field)) : walk.emptied[field];
    }
    char* const items =
        address || link.extent == Link::kStorage ? fetch(link, address, count) : nullptr;
    if (items || !is_repeat) store(field, items);
    if (!items && address) walk.emptied[field] = address;
    if (!items) return;
    ++pointers_;
    if (use_ == Use::kMoveSome) fields_.push_back(field);
    if (link.item->fields && walk.seen.is_new(items, count, *link.item)) {
        walk.pending.push_back({items, count, link.item});
    }
}

// The entries stay where they are in the copy, since pointers may lead to them.
void Download::follow_entries(const Link& link, u64 table) try {
    if (!table || maps_.count(table)) return;
    const Type& type = *link.item;
    Layout entry{}, layout{};
    entry.size = type.size, entry.align = type.align;
    layout.shape = Shape::kMap, layout.item = &entry, layout.text = "map";
    SpanReader& reader = walking_->reader_of(table);
    MapReader map(reader, layout, table);
    const u64 first = entries_.size();
    map.each([&](u64 address) {
        if (address & (type.align - 1)) throw Error(Error::kPointer, "the map is not aligned");
        char* const copy = reader.copy_of(address);
        entries_.push_back(copy);
        if (!type.fields) return;
        auto& pending = walking_->pending;
        const bool joins = entries_.size() > first + 1 && entries_.end()[-2] == copy - type.size;
        joins ? void(++pending.back().count) : pending.push_back({copy, 1, &type});
    });
    if (entries_.size() - first != map.size()) {
        throw Error(Error::kPointer, "the map's table was overwritten");
    }
    maps_[table] = {first, map.size(), &type};
} catch (const Error& error) {
    if (error.kind != Error::kPointer) throw;
    refuse(link, error.kind, error.what());
}

program::Addresses Download::entries_of(const void* table, const Type& entry) {
    if (!table) return {};
    const auto found = maps_.find(u64(table));
    if (found == maps_.end() || found->second.type != &entry) {
        throw pointer_error("a container: the map's pointer does not lead to its own table");
    }
    return {entries_.data() + found->second.first, found->second.count};
}

inline char* Download::fetch(const Link& link, u64 address, u64& count) {
    const Type& item = *link.item;
    const bool is_counted = link.extent == Link::kCount || link.extent == Link::kStorage;
    if (is_counted && !count) return nullptr;
    if (!address) {
        refuse(link, Error::kPointer, "a null pointer with a length of " + std::to_string(count));
    }
    SpanReader& reader = walking_->reader_of(address);
    Items found;
    try {
        found = reader.reach(address, false);
    } catch (const Error& error) {
        if (error.kind != Error::kPointer) throw;
        refuse(link, error.kind, error.what());
    }
    if (address & (item.align - 1)) {
        refuse(link, Error::kPointer,
               in_hex(address) + " is not aligned to " + std::to_string(item.align) + " bytes");
    }
    if (link.extent == Link::kStorage && found.block != address) {
        refuse(link, Error::kPointer, "its pointer is not the start of a block");
    }
    const u64 room = found.block + found.block_size - address;
    if (link.extent == Link::kWholeBlock) count = room / item.size;
    const u64 bytes = bytes_of(link, i64(count));
    if (bytes > room) {
        refuse(link, Error::kPointer,
               "its count is " + std::to_string(count) + ", but the block there has room for " +
                   std::to_string(room / item.size));
    }
    // A large array is fetched later, straight into its target.
    const bool may_defer = use_ == Use::kMoveAll || (use_ == Use::kCopyToValue && item.is_floating);
    const bool is_deferred = may_defer && !item.fields && bytes > heap::kLargestPacked;
    char* const items = reader.copy_of(address, !is_deferred);
    if (is_deferred) unfetched_[items] = address;
    if (link.extent == Link::kText && !std::memchr(items, 0, room)) {
        refuse(link, Error::kPointer, "the C string has no NUL before its block ends");
    }
    return items;
}

void Download::read(void* target, const void* source, u64 bytes) {
    // A string is read without its NUL.
    const auto found = bytes >= heap::kLargestPacked ? unfetched_.find(source) : unfetched_.end();
    if (found == unfetched_.end()) {
        return host_copy().copy(static_cast<char*>(target), static_cast<const char*>(source),
                                bytes);
    }
    context_.staging.receive(target, found->second, bytes, context_.device.own_stream);
}

void Download::move(const void* items, u64 count, const Type& type, void* target) {
    if (!count) return;
    const Move move{static_cast<const char*>(items), count * type.size, static_cast<char*>(target)};
    if (use_ == Use::kMoveSome) return moves_.push_back(move);
    translating_errors([&] { read(move.to, move.from, move.bytes); });
}

void Download::fill(const void* items, u64 count, const Type& type) {
    if (!unfetched_.count(items)) return;
    const u64 bytes = count * type.size;
    translating_errors([&] {
        context_.staging.receive(const_cast<void*>(items), unfetched_.at(items), bytes,
                                 context_.device.own_stream);
    });
}

void Download::finish() {
    std::sort(moves_.begin(), moves_.end(),
              [](const Move& a, const Move& b) { return a.from < b.from; });
    for (char* field : std::exchange(fields_, {})) {
        const char* const target = load<const char*>(field);
        auto after =
            std::upper_bound(moves_.begin(), moves_.end(), target,
                             [](const char* at, const Move& move) { return at < move.from; });
        if (after == moves_.begin()) continue;
        const Move& move = *--after;
        if (u64(target - move.from) < move.bytes) store(field, move.to + (target - move.from));
    }
    for (const Move& move : std::exchange(moves_, {})) std::memcpy(move.to, move.from, move.bytes);
}

}  // namespace cunest::core
