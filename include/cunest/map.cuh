// A hash map that any number of threads fill at once: Python's `dict`. It has no capacity to set,
// and entries never move.
#pragma once

#include "detail/hashed.cuh"

namespace cunest {

template <class K, class V>
struct map_entry {
    // Of several alignments, the largest holds.
    alignas(detail::kEntryAlign) alignas(K) const K key;
    V value;
};

namespace detail {

template <class K, class V>
struct MapValues {
    using Entry = map_entry<K, V>;

    __device__ static bool copy(Entry* place, const Entry& from) {
        return Element<V>::copy(&place->value, from.value);
    }
    __device__ static void move(Entry* place, Entry& from) {
        Element<V>::move(&place->value, from.value);
    }
    __device__ static void destroy(Entry* entry) { Element<V>::destroy(&entry->value); }

    __device__ static void clear(Entry* entry) {
        destroy(entry);
        Entries{sizeof(V), 1}.zero(reinterpret_cast<char*>(&entry->value));
    }
};

// What `m[key]` refers to when there is no memory. What is written here is lost.
constexpr u64 kSpareValueBytes = 256;
static __device__ heap::Granule spare_value[kSpareValueBytes / sizeof(heap::Granule)];

}  // namespace detail

template <class K, class V>
class map : public detail::Hashed<K, map_entry<K, V>, detail::MapValues<K, V>> {
    using Entry = map_entry<K, V>;
    using Base = detail::Hashed<K, Entry, detail::MapValues<K, V>>;
    using Given = typename detail::Key<K>::Given;
    using Value = detail::Element<V>;

public:
    using mapped_type = V;
    using value_type = Entry;
    using iterator = typename Base::template Iterator<Entry>;
    using const_iterator = typename Base::template Iterator<const Entry>;

    __device__ constexpr map() {}

    // The value, which is inserted as zero if the key is new. Null if there is no memory.
    __device__ V* find_or_insert(Given key) {
        return value_in(
            this->insert_entry(key, [](Entry* entry) { return Value::make(&entry->value), true; })
                .entry);
    }

    // The same. Without memory, a plain value is a dummy whose contents are lost. Threads with
    // different keys cannot share a dummy container, so then the kernel ends, as it does in `new`.
    __device__ V& operator[](Given key) {
        if (V* value = find_or_insert(key)) return *value;
        if constexpr (detail::kAllBytes<V> && sizeof(V) <= detail::kSpareValueBytes &&
                      alignof(V) <= heap::kGranule) {
            detail::Entries{sizeof(V), 1}.zero(reinterpret_cast<char*>(detail::spare_value));
            return *reinterpret_cast<V*>(detail::spare_value);
        } else {
            heap::fault(heap::kFailedInsert, 0);
        }
    }

    // True for exactly one of the threads that bring a new key. The others leave `value` alone.
    __device__ bool insert(Given key, const V& value) {
        return this
            ->insert_entry(key, [&](Entry* entry) { return Value::copy(&entry->value, value); })
            .is_new;
    }

    __device__ bool insert(Given key, V&& value) {
        return this
            ->insert_entry(key,
                           [&](Entry* entry) { return Value::move(&entry->value, value), true; })
            .is_new;
    }

    // Null if the key is not there.
    __device__ V* find(Given key) { return value_in(this->find_entry(key)); }
    __device__ const V* find(Given key) const { return value_in(this->find_entry(key)); }

    // Checked in every build.
    __device__ V& at(Given key) {
        V* value = find(key);
        if (value == nullptr) heap::fault(heap::kNoKey, 0);
        return *value;
    }
    __device__ const V& at(Given key) const { return const_cast<map*>(this)->at(key); }

    // None of the rest may run at the same time as an insert.

    // For one thread to an entry. Null where there is none, and from `slots()` on.
    __device__ Entry* slot(size_t i) { return this->slot_entry(i); }
    __device__ const Entry* slot(size_t i) const { return this->slot_entry(i); }

    __device__ iterator begin() { return {this, false}; }
    __device__ const_iterator begin() const { return {this, false}; }
    __device__ iterator end() { return {this, true}; }
    __device__ const_iterator end() const { return {this, true}; }

private:
    __device__ static V* value_in(void* entry) {
        return entry != nullptr ? &static_cast<Entry*>(entry)->value : nullptr;
    }
};

}  // namespace cunest
