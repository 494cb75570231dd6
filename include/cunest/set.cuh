// A hash set that any number of threads fill at once: a map with no values.
#pragma once

#include "detail/hashed.cuh"

namespace cunest {
namespace detail {

template <class K>
struct SetEntry {
    alignas(kEntryAlign) alignas(K) const K key;
};

template <class K>
struct NoValues {
    __device__ static bool copy(SetEntry<K>*, const SetEntry<K>&) { return true; }
    __device__ static void move(SetEntry<K>*, SetEntry<K>&) {}
    __device__ static void destroy(SetEntry<K>*) {}
    __device__ static void clear(SetEntry<K>*) {}
};

}  // namespace detail

template <class K>
class set : public detail::Hashed<K, detail::SetEntry<K>, detail::NoValues<K>> {
    using Entry = detail::SetEntry<K>;
    using Base = detail::Hashed<K, Entry, detail::NoValues<K>>;
    using Given = typename detail::Key<K>::Given;

public:
    using value_type = K;
    using iterator = typename Base::template Iterator<const K>;
    using const_iterator = iterator;

    __device__ constexpr set() {}

    __device__ set(std::initializer_list<K> keys) {
        for (const K& key : keys) insert(key);
    }

    // True for exactly one of the threads that bring a new key, and false if there is no memory.
    __device__ bool insert(Given key) {
        return this->insert_entry(key, [](Entry*) { return true; }).is_new;
    }

    // The set's own copy of the key, which stays where it is. Null if it is not there.
    __device__ const K* find(Given key) const { return key_of(this->find_entry(key)); }

    // None of the rest may run at the same time as an insert.

    // For one thread to a key. Null where there is none, and from `slots()` on.
    __device__ const K* slot(size_t i) const { return key_of(this->slot_entry(i)); }

    __device__ iterator begin() const { return {this, false}; }
    __device__ iterator end() const { return {this, true}; }

private:
    __device__ static const K* key_of(const Entry* entry) { return entry ? &entry->key : nullptr; }
};

}  // namespace cunest
