#include "maps.hpp"

#include <algorithm>
#include <set>

#include "trace.hpp"

namespace cunest::core {

using namespace detail;

namespace {

static_assert(counters_of(0).tickets == offsetof(MapTable, tickets));
static_assert(counters_of(0).settled == offsetof(MapTable, settled));

template <class T>
T read(Reader& reader, u64 address) {
    std::unique_ptr<char[]> spare;
    return load<T>(reader.bytes_at(address, sizeof(T), spare));
}

void check_capacity(u64 capacity) {
    if (capacity <= most_entries(kMostBits)) return;
    throw Error(Error::kMemory, std::to_string(capacity) + " entries are more than a map can hold");
}

u64 write_block(SpanWriter& writer, const void* start, u64 bytes, u64 size, u64 align) {
    const Spot spot = writer.take(size, align);
    writer.write(spot, static_cast<const char*>(start), bytes);
    writer.finish(spot);
    return spot.address;
}

}  // namespace

void make_plain_table(char* to, u64 segment, u64 count) {
    check_capacity(count);
    store(to, plain_table(reinterpret_cast<BagSegment*>(segment), count, count));
    std::memset(to + sizeof(MapTable), kLive, count);
}

u64 write_plain_table(SpanWriter& writer, u64 segment, u64 count) {
    const Spot spot = writer.take(table_bytes(0, count), alignof(MapTable));
    std::vector<char> spare(spot.host ? 0 : table_bytes(0, count));
    make_plain_table(spot.host ? spot.host : spare.data(), segment, count);
    if (!spot.host) writer.write(spot, spare.data(), spare.size());
    writer.finish(spot);
    return spot.address;
}

MapReader::MapReader(Reader& reader, const Layout& layout, u64 address)
    : reader(reader), entry(*layout.item), address(address), layout_(layout) {
    if (!address) return;
    const Items block = reader.reach(address, false);
    if (block.block != address || block.block_size < sizeof table) {
        refuse("pointer does not lead to its table");
    }
    table = read<MapTable>(reader, address);
    const bool has_slots = table.bits >= kFewestBits && table.bits <= kMostBits;
    if (table.bits && (!has_slots || table.capacity > most_entries(table.bits))) {
        refuse("table has an impossible size");
    }
    if (!table.newest || table_bytes(table.bits, table.capacity) > block.block_size) {
        refuse("table does not fit in its block");
    }
    table.tickets = read<u64>(reader, address + counters_of(table.bits).tickets);
    table.settled = read<u64>(reader, address + counters_of(table.bits).settled);
    segments = reader.segments(layout, reinterpret_cast<const char*>(&table.newest));
    const auto newest = read<BagSegment>(reader, segments.back().block);
    if (newest.before + newest.capacity != table.capacity || size() > table.capacity) {
        refuse("table and segments do not add up");
    }
    segments.back().count = std::min(filled(table.bits, table.tickets, newest), newest.capacity);
}

void MapReader::refuse(const char* problem) const {
    throw Error(Error::kPointer, "the " + layout_.text + "'s " + problem);
}

u8 MapReader::state(u64 position) {
    if (position - first_state_ >= states_.size()) {
        const u64 count = std::min<u64>(table.capacity - position, 4096);
        states_ = {reader.bytes_at(state_at(position), count, spare_states_), count};
        first_state_ = position;
        Interruptible::check();
    }
    const u8 found = states_[position - first_state_];
    if (found > kStale) refuse("table was overwritten");
    return found;
}

std::vector<Extent> MapReader::tables() {
    std::vector<Extent> found;
    std::set<u64> retired;
    for (u64 at = address; at; at = u64(read<MapTable>(reader, at).retired)) {
        const Items block = reader.reach(at, false);
        if (block.block != at || block.block_size < sizeof table ||
            (!found.empty() && !retired.insert(at).second)) {
            refuse("table was overwritten");
        }
        found.push_back({at, block.block_size});
    }
    return found;
}

u64 MapReader::position_of(u64 entry_address) const {
    u64 before = 0;
    for (const Items& items : segments) {
        const u64 offset = entry_address - items.address;
        if (offset < items.count * entry.size && offset % entry.size == 0) {
            return before + offset / entry.size;
        }
        before += items.count;
    }
    refuse("index leads to none of its entries");
}

u64 MapReader::hash_of(std::string_view key) {
    Hasher hasher;
    for (; key.size() >= 8; key.remove_prefix(8)) hasher.add(load<u64>(key.data()), 8);
    for (const char byte : key) hasher.add(u8(byte), 1);
    return hasher.finish();
}

void MapReader::append_key(const Layout& layout, const char* at, std::string& key) {
    if (layout.shape == Shape::kBytes) {
        key.append(at, layout.size);
    } else if (layout.shape == Shape::kSequence) {
        const Items text = reader.items(layout, at, nullptr);
        key.resize(key.size() + 4 + text.count);
        char* to = key.data() + key.size() - text.count;
        store(to - 4, u32(text.count));
        reader.copy(to, text.address, text.count);
    } else if (layout.shape == Shape::kArray) {
        for (u64 i = 0; i < layout.length; ++i)
            append_key(*layout.item, at + i * layout.item->size, key);
    } else {
        for (const Layout::Field& field : layout.fields)
            append_key(*field.layout, at + field.offset, key);
    }
}

std::string MapReader::key_at(u64 entry_address) {
    const Layout& layout = *entry.fields[0].layout;
    std::unique_ptr<char[]> spare;
    std::string key;
    append_key(layout, reader.bytes_at(entry_address, layout.size, spare), key);
    return key;
}

MapReader::Found MapReader::search(std::string_view key) {
    if (table.bits == 0) {
        u64 found = 0;
        each([&](u64 at) { found = !found && key_at(at) == key ? at : found; });
        return {found, 0};
    }
    const u64 hash = hash_of(key), slots = u64(1) << table.bits;
    for (u64 step = 0; step < slots; ++step) {
        const u64 at =
            address + slots_offset(table.bits, 0) + (home_of(hash, table.bits) + step) % slots * 8;
        const u64 slot = read<u64>(reader, at);
        if (slot == 0) return {0, at};
        if (tag_of(slot) != tag_of(hash) || !has_entry(slot)) continue;
        const u64 found = reader.base + offset_in(slot);
        if (state(position_of(found)) == kLive && key_at(found) == key) return {found, at};
    }
    refuse("index was overwritten");
}

MapEdit::MapEdit(Reader& reader, SpanWriter& writer, const Layout& layout, u64 handle)
    : MapReader(reader, layout, read<u64>(reader, handle)), writer_(writer), handle_(handle) {}

u64 MapEdit::address_of(u64 position) const {
    auto items = segments.begin();
    for (; items + 1 != segments.end() && position >= items->count; ++items)
        position -= items->count;
    return items->address + position * entry.size;
}

void MapEdit::write_header(const MapTable& after) {
    write(address, after);
    if (after.bits < kSpreadBits) return;
    write(address + counters_of(after.bits).tickets, after.tickets);
    write(address + counters_of(after.bits).settled, after.settled);
}

void MapEdit::release_owned(u64 entry_address) {
    const Trace owned = trace(entry, reader, entry_address, 1, Reach::kOwned);
    change.freed.insert(change.freed.end(), owned.blocks.begin(), owned.blocks.end());
}

u64 MapEdit::insert(std::string_view key) {
    i64 left = table.bits ? std::min<i64>(tickets_left(table.tickets), table.capacity) : 0;
    for (; left > 0; --left) {
        const u64 position = table.capacity - left, at = address_of(position);
        if (state(position) == kLive || state(position) == kErased) continue;
        if (state(position) == kStale) release_owned(at);
        MapTable after = table;
        after.tickets += left - 1 - tickets_left(table.tickets);
        after.settled = (size() + 1) * kOneLive + position + 1;
        write(search(key).slot_at, slot_of(hash_of(key), at - reader.base));
        write(state_at(position), kLive);
        write_header(after);
        return at;
    }
    return rebuild(key);
}

void MapEdit::erase(std::string_view key) {
    const Found found = search(key);
    MapTable after = table;
    after.settled -= kOneLive;
    if (table.bits) after.erased |= kErasedOtherwise, write(found.slot_at, kTombstone);
    write(state_at(position_of(found.entry)), kErased);
    write_header(after);
    change.others.emplace_back(found.entry, std::string(entry.size, '\0'));
    release_owned(found.entry);
}

// As `lead_growth` in cunest/detail/hash_growth.cuh, and then the insert of `key`.
u64 MapEdit::rebuild(std::optional<std::string_view> key) {
    const u64 had = table.capacity, live = size() + key.has_value();
    u64 first = 0, capacity = had, newest = u64(table.newest);
    for (const Items& items : segments) first += items.count;
    if (address) write(newest + offsetof(BagSegment, count), segments.back().count);

    const bool grows = key && first == had && (had == 0 || is_crowded(size(), had));
    if (grows) capacity = step_for(std::max<u64>(least_after(had), table.wanted));
    check_capacity(capacity);
    MapTable after = plain_table(nullptr, capacity, 0);
    after.bits = bits_for(capacity), after.wanted = table.wanted;
    std::vector<u64> words(table_bytes(after.bits, 0) / 8);
    u8* states = reinterpret_cast<u8*>(words.data()) + sizeof after;
    u64* slots = words.data() + slots_offset(after.bits, 0) / 8;
    const auto place = [&](std::string_view bytes, u64 at) {
        const u64 hash = hash_of(bytes);
        u64 slot = home_of(hash, after.bits);
        while (slots[slot]) slot = (slot + 1) % (u64(1) << after.bits);
        slots[slot] = slot_of(hash, at - reader.base);
    };
    for (u64 i = 0; i < first; ++i) states[i] = state(i) == kErased ? u8(kStale) : state(i);
    each([&](u64 at) { place(key_at(at), at); });

    u64 at = 0;
    if (grows) {
        const BagSegment segment{table.newest, had, capacity - had, 0};
        const u64 prefix = round_up(sizeof segment, entry.align);
        newest = write_block(writer_, &segment, sizeof segment,
                             prefix + segment.capacity * entry.size, entry.align);
        at = newest + prefix;
    } else if (key) {
        if (first == had)
            first = std::find_if(states, states + had, [](u8 s) { return s != kLive; }) - states;
        if (first == had) refuse("table was overwritten");
        at = address_of(first);
        if (states[first] == kStale) release_owned(at);
    }
    if (key) place(*key, at), states[first++] = kLive;
    after.newest = reinterpret_cast<BagSegment*>(newest);
    after.tickets += capacity - first, after.settled = live * kOneLive + first;
    store(reinterpret_cast<char*>(words.data()), after);
    words[counters_of(after.bits).tickets / 8] = after.tickets;
    words[counters_of(after.bits).settled / 8] = after.settled;
    const u64 bytes = 8 * words.size();
    write(handle_, write_block(writer_, words.data(), bytes, bytes, alignof(MapTable)));
    for (const Extent& old : tables()) change.freed.push_back(old);
    return at;
}

}  // namespace cunest::core
