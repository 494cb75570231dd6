// Maps and sets in an idle nest. cunest/map_layout.hpp has the invariants.
//
// A key is given as the bytes that its hash is taken of: see cunest/map_index.hpp.
#pragma once

#include <cunest/map_index.hpp>

#include "reader.hpp"
#include "spans.hpp"

namespace cunest::core {

// The table of a new map whose one segment has `count` entries: `table_bytes(0, count)` at `to`.
void make_plain_table(char* to, u64 segment, u64 count);
// The same in a new block. Returns its address, which is the map's bytes.
u64 write_plain_table(SpanWriter& writer, u64 segment, u64 count);

// A map, checked, by its table's address. Each method throws as `Reader` does.
class MapReader {
public:
    MapReader(Reader& reader, const Layout& layout, u64 address);

    // Calls `visit(address)` for each live entry, in order.
    template <class Visit>
    void each(Visit visit) {
        u64 position = 0;
        for (const Items& items : segments) {
            for (u64 i = 0; i < items.count; ++i, ++position) {
                if (state(position) == detail::kLive) visit(items.address + i * entry.size);
            }
        }
    }

    u64 size() const { return table.settled / detail::kOneLive; }
    // The entry's address, or 0. With no index it looks at every entry.
    u64 find(std::string_view key) { return search(key).entry; }
    // The table's block, and then those of the tables that it has replaced.
    std::vector<Extent> tables();

    Reader& reader;
    const Layout& entry;
    const u64 address;            // of the table, or 0
    detail::MapTable table{};     // with its counters, wherever they lie
    std::vector<Items> segments;  // the oldest first, each with its whole entries

protected:
    struct Found {
        u64 entry;
        u64 slot_at;  // the address of its slot, or of the empty one that ends the search
    };

    Found search(std::string_view key);
    u8 state(u64 position);
    u64 state_at(u64 position) const { return address + sizeof table + position; }
    u64 position_of(u64 entry_address) const;
    std::string key_at(u64 entry_address);
    static u64 hash_of(std::string_view key);
    [[noreturn]] void refuse(const char* problem) const;

private:
    void append_key(const Layout& layout, const char* at, std::string& key);

    const Layout& layout_;
    std::string_view states_;  // those from `first_state_` on
    u64 first_state_ = 0;
    std::unique_ptr<char[]> spare_states_;
};

// One change to the map at `handle`. New blocks go to `writer`; nothing else is written until the
// caller gives `change` to its `apply`.
class MapEdit : MapReader {
public:
    MapEdit(Reader& reader, SpanWriter& writer, const Layout& layout, u64 handle);

    // For a key that is not there. Returns the address that the caller must write the entry to.
    u64 insert(std::string_view key);
    // For a key that is there. It frees the containers of the entry.
    void erase(std::string_view key);
    // For a map that has entries and no index.
    void index() { rebuild({}); }

    Change change{};

private:
    u64 rebuild(std::optional<std::string_view> key);
    u64 address_of(u64 position) const;
    void write_header(const detail::MapTable& after);
    void release_owned(u64 entry_address);

    template <class T>
    void write(u64 to, const T& value) {
        change.others.emplace_back(
            to, std::string(reinterpret_cast<const char*>(&value), sizeof value));
    }

    SpanWriter& writer_;
    const u64 handle_;
};

}  // namespace cunest::core
