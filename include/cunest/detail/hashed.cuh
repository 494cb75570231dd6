// What map and set have in common.
#pragma once

#include "hash_calls.cuh"
#include "hash_keys.cuh"

namespace cunest::detail {

// `Entry` has a `key`, and in a map a `value`. `Rest` copies, moves and destroys that value.
template <class K, class Entry, class Rest>
class Hashed : public Assignable {
public:
    using key_type = K;
    using entry_type = Entry;

    __device__ bool contains(typename Key<K>::Given key) const {
        return find_entry(key) != nullptr;
    }

    // True for exactly one of the threads that erase a key. Not while others insert into this map.
    __device__ bool erase(typename Key<K>::Given key) {
        auto* entry = reinterpret_cast<Entry*>(erase_entry(&table_, Lookup(key)));
        if (entry != nullptr) Rest::clear(entry);
        return entry != nullptr;
    }

    // A hint, which takes effect when the map next grows: then the threads that insert share the
    // work.
    __device__ void reserve(size_t count) {
        if (Table::of(&table_).header == nullptr &&
            (count == 0 || !opaque(&start_map)(&table_, entries())))
            return;
        constexpr u64 kMost = most_entries(kMostBits);
        atomicMax(&Table::of(&table_).header->wanted, u32(count < kMost ? count : kMost));
    }

    // None of the rest may run at the same time as an insert.

    __device__ size_t size() const {
        if (table_ == nullptr) return 0;
        const u64 if_small = heap::load(&table_->settled);  // beside the next load, not after it
        const Table table{table_, heap::load(&table_->bits)};
        return (table.bits < kSpreadBits ? if_small : heap::load(table.settled())) / kOneLive;
    }
    __device__ bool empty() const { return size() == 0; }

    // Every entry is `slot(i)` for one i below this.
    __device__ size_t slots() const { return slots_in(acquired()); }

    __device__ void clear() {
        MapTable* old = table_;
        table_ = nullptr;
        dispose(old);
    }

    // False, and no change, if there is no memory.
    __device__ __attribute__((noinline)) bool assign(const Hashed& other) {
        if (this == &other) return true;
        bool whole = true;
        MapTable* copy = other.rebuilt(heap::nest_for(this), [&](Entry* place, Entry& from) {
            whole &= Element<K>::copy(key_in(place), from.key) & Rest::copy(place, from);
        });
        if (!whole || (copy == nullptr && !other.empty())) return dispose(copy), false;
        MapTable* old = table_;
        table_ = copy;
        return dispose(old), true;
    }

protected:
    template <class Item>
    class Iterator {
    public:
        __device__ Iterator(const Hashed* of, bool is_end)
            : of_(of), table_(of->acquired()), end_(slots_in(table_)), at_(is_end ? end_ : 0) {
            settle();
        }
        __device__ Item& operator*() const { return *operator->(); }
        __device__ Item* operator->() const {
            return reinterpret_cast<Item*>(entry_at(table_, at_));
        }
        __device__ Iterator& operator++() { return ++at_, settle(), *this; }
        __device__ bool operator==(const Iterator& other) const { return at_ == other.at_; }
        __device__ bool operator!=(const Iterator& other) const { return at_ != other.at_; }

    private:
        __device__ void settle() {
            if (table_ != of_->table_) table_ = of_->acquired();
            while (at_ < end_ && !is_live(table_, at_)) ++at_;
        }

        const Hashed* of_;
        MapTable* table_;
        size_t end_, at_;
    };

    __device__ constexpr Hashed() : table_(nullptr) {}
    __device__ Hashed(Hashed&& other) noexcept : table_(nullptr) { table_ = taken_from(other); }
    __device__ ~Hashed() { dispose(table_); }

    // The old entries go last: `other` may be part of one.
    __device__ Hashed& operator=(Hashed&& other) noexcept {
        MapTable *taken = taken_from(other), *old = table_;
        table_ = taken;
        dispose(old);
        return *this;
    }

    // Even a find may build the index.
    __device__ Entry* find_entry(typename Key<K>::Given key) const {
        auto** handle = const_cast<MapTable**>(&table_);
        return reinterpret_cast<Entry*>(detail::find_entry(handle, Lookup(key)));
    }

    // `make_rest(entry)` constructs the value, whole or not, and says which.
    template <class Make>
    __device__ Inserted insert_entry(typename Key<K>::Given key, Make make_rest) {
        return detail::insert_entry(&table_, Lookup(key), [&](char* place) {
            auto* entry = reinterpret_cast<Entry*>(place);
            if (Key<K>::make(key_in(entry), key)) {
                if (make_rest(entry)) return true;
                Rest::clear(entry);
            }
            Element<K>::destroy(key_in(entry));
            return entries().zero(place), false;
        });
    }

    __device__ Entry* slot_entry(size_t i) const {
        MapTable* table = acquired();
        return i < slots_in(table) && is_live(table, i) ? entry_at(table, i) : nullptr;
    }

private:
    struct HashOf {
        __device__ u64 operator()(const char* entry) const {
            return Lookup(reinterpret_cast<const Entry*>(entry)->key).hash;
        }
    };

    struct Lookup {
        // A number is kept in a register: after each fence, memory would be read again.
        typename Nth<!__is_class(K) && !__is_union(K) && kHasConstructor<void, K, const K&>,
                     typename Key<K>::Given, K>::Is key;
        u64 hash;

        __device__ explicit Lookup(typename Key<K>::Given key) : key(key) {
            Hasher hasher;
            Key<K>::hash(hasher, key);
            hash = hasher.finish();
        }

        __device__ static Entries entries() { return Hashed::entries(); }
        __device__ static HashOf hash_of() { return {}; }
        __device__ bool matches(const char* entry) const {
            return Key<K>::equal(reinterpret_cast<const Entry*>(entry)->key, key);
        }
        __device__ static void drop_key(char* entry) {
            Element<K>::destroy(key_in(reinterpret_cast<Entry*>(entry)));
        }
    };

    __device__ static Entries entries() { return {sizeof(Entry), alignof(Entry)}; }
    __device__ static K* key_in(Entry* entry) { return const_cast<K*>(&entry->key); }

    // The table, for plain loads. Another thread's find or erase may just have built it, in memory
    // of which the first-level cache holds an older use. The table that it replaced will do too.
    __device__ MapTable* acquired() const {
        MapTable* table = table_;
        if (table != nullptr) heap::load_acquire(&table->tickets);
        return table;
    }

    __device__ static size_t slots_in(const MapTable* table) {
        return table ? table->newest->before + filled(table) : 0;
    }

    __device__ static bool is_live(MapTable* table, size_t i) {
        return Table{table, 0}.states()[i] == kLive;
    }

    __device__ static Entry* entry_at(const MapTable* table, size_t i) {
        BagSegment* segment = in_global_memory(table->newest);
        while (i < segment->before) segment = in_global_memory(segment->older);
        return reinterpret_cast<Entry*>(entries().at(segment, i - segment->before));
    }

    // A table in `nest` with an entry for each live one here. Null if there is none, or no memory.
    template <class Fill>
    __device__ MapTable* rebuilt(heap::Nest* nest, Fill fill) const {
        MapTable* table = empty() ? nullptr : new_full_table(nest, entries(), size());
        if (table == nullptr) return nullptr;
        auto* place = reinterpret_cast<Entry*>(entries().at(table->newest, 0));
        MapTable* from = acquired();
        for (size_t i = 0, end = slots_in(from); i < end; ++i) {
            if (is_live(from, i)) fill(place++, *entry_at(from, i));
        }
        return table;
    }

    // If a move to another nest finds no memory, `other` keeps its entries.
    __device__ MapTable* taken_from(Hashed& other) {
        MapTable* table = other.table_;
        if (table != nullptr && crosses_nests(this, heap::nest_of(table)))
            return moved_across(other);
        other.table_ = nullptr;
        return table;
    }

    __device__ __attribute__((noinline)) MapTable* moved_across(Hashed& other) {
        MapTable* table = other.rebuilt(heap::nest_of(this), [](Entry* place, Entry& from) {
            Element<K>::move(key_in(place), *key_in(&from));
            Rest::move(place, from);
        });
        if (table != nullptr) other.clear();
        return table;
    }

    __device__ static void dispose(MapTable* table) {
        if (table == nullptr) return;
        u64 count = filled(table);
        for (BagSegment* segment = table->newest; segment != nullptr;) {
            if constexpr (!__has_trivial_destructor(Entry)) {
                for (u64 i = 0; i < count; ++i) {
                    auto* entry = reinterpret_cast<Entry*>(entries().at(segment, i));
                    if (is_live(table, segment->before + i)) Rest::destroy(entry);
                    Element<K>::destroy(key_in(entry));
                }
            }
            BagSegment* older = segment->older;
            release_block(segment);
            segment = older;
            count = older != nullptr ? older->capacity : 0;
        }
        release_tables(table);
    }

    union {
        Entry* entry_type_;  // never used: it is how a cubin's debug information tells the types
        MapTable* table_;
    };
};

}  // namespace cunest::detail
