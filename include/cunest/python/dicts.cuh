// Dicts and sets.
#pragma once

#include "compare.cuh"

namespace cunest::python {

// Calls `action` with a key as the map takes it, and whether that still equals `key`.
template <class K, class Key, class Action>
__device__ auto with_key(const Key& key, Action action) {
    if constexpr (kKindOf<K> == kText && !kSame<Key, Unknown>) {
        return action(string_view(key), true);
    } else if constexpr (kSame<Value<K>, Key>) {
        return action(stored(writable(key)), true);
    } else {
        Value<K> converted = to<K>(key);
        return action(stored(converted), python::equal(converted, key));
    }
}

// A value, or a set's own key. Null if it is not there.
template <class Dict, class Key>
PY_CALL_IF_LONG auto* find(const Dict& entries, const Key& key) {
    using Found = Value<PartOf<Dict, kCountOf<Dict> - 1>>;
    if constexpr (kSame<PartOf<Dict>, Unknown> || kKindOf<Key> == kNone) {
        return static_cast<Found*>(nullptr);
    } else if constexpr (kKindOf<Key> == kUnion) {
        return with_member(key, [&](auto& inner) { return find(entries, inner); });
    } else {
        return with_key<PartOf<Dict>>(key, [&](auto&& given, bool is_same) {
            return is_same ? (Found*)entries.find(given) : nullptr;
        });
    }
}

template <class Dict, class Key>
__device__ auto& lookup(const Dict& entries, const Key& key, Here here) {
    auto* value = find(entries, key);
    if (value == nullptr) raise(here, "KeyError", "the key is not there");
    return *value;
}

// These take a key as the map does, so that a string and a view of one share their code.
template <class K, class V, class Given>
PY_CALL_IF_LONG V* find_or_insert(map<K, V>& entries, const Given& given) {
    return entries.find_or_insert(given);
}
template <class K, class V, class Given>
PY_CALL_IF_LONG bool try_insert(map<K, V>& entries, const Given& given, V& value) {
    return entries.insert(given, cunest::move(value));
}

// A new key's value is zero bytes. Any number of threads may call this and the next three at once.
template <class K, class V, class Key>
__device__ Value<V>& entry(map<K, V>& entries, const Key& key) {
    V* value = with_key<K>(key, [&](auto&& given, bool) { return find_or_insert(entries, given); });
    need_memory(value != nullptr);
    return value_at(*value);
}

// Whether the key was new. If not, `value` is left as it is.
template <class K, class V, class Key>
__device__ bool insert_new(map<K, V>& entries, const Key& key, Value<V>& value) {
    return with_key<K>(
        key, [&](auto&& given, bool) { return try_insert(entries, given, stored(value)); });
}

template <class K, class V, class Key, class Source>
__device__ void set_default(map<K, V>& entries, const Key& key, Source&& source) {
    if (find(entries, key) != nullptr) return;
    Value<V> value = to<V>(static_cast<Source&&>(source));
    if (!insert_new(entries, key, value)) entry(entries, key);
}

// Threads that replace one value would free its containers twice, or mix its words. They take
// turns, by a lock that its address picks. Nothing under the lock waits for another such thread.
static __device__ u32 value_locks[1024];

template <class K, class V, class Key, class Source>
PY_CALL_IF_LONG void set_item(map<K, V>& entries, const Key& key, Source&& source) {
    Value<V> value = to<V>(static_cast<Source&&>(source));
    if (insert_new(entries, key, value)) return;
    Value<V>& place = entry(entries, key);
#ifdef CUNEST_CPU_HOOKS
    // The last store of a number wins, which is no race.
    if constexpr (kKindOf<V> == kNumber)
        return void(CUNEST_CPU_ATOMIC(&place, 0, 1, place = value));
#endif
    if (kKindOf<V> == kNumber || detail::unless_local(&entries) == nullptr) {
        place = cunest::move(value);
        return;
    }
    u32* lock = value_locks + u64(&place) / 8 % 1024;
    for (u32 round = 0; atomicCAS(lock, 0u, 1u) != 0; ++round) heap::pause(round);
    heap::fence();  // the last holder's value is read whole
    place = cunest::move(value);
    heap::fence();  // and this one is written before the lock is free
    atomicExch(lock, 0u);
}

template <class K, class Key>
PY_CALL_IF_LONG void add(set<K>& keys, const Key& key) {
    need_memory(with_key<K>(
        key, [&](auto&& given, bool) { return keys.insert(given) || keys.contains(given); }));
}

template <class Dict, class Key>
PY_CALL_IF_LONG void discard(Dict& entries, const Key& key) {
    if constexpr (kKindOf<Key> == kUnion) {
        with_member(key, [&](auto& inner) { discard(entries, inner); });
    } else if constexpr (!kSame<PartOf<Dict>, Unknown> && kKindOf<Key> != kNone) {
        with_key<PartOf<Dict>>(
            key, [&](auto&& given, bool is_same) { return is_same && entries.erase(given); });
    }
}

template <class Dict, class Key>
__device__ void remove(Dict& entries, const Key& key, Here here) {
    lookup(entries, key, here);
    discard(entries, key);
}

template <class K, class V, class Key>
__device__ Value<V> pop_key(map<K, V>& entries, const Key& key, Here here) {
    Value<V> value = cunest::move(lookup(entries, key, here));
    discard(entries, key);
    return value;
}

// The first slot from `at` on that has an entry, or -1. The loop began with `size` entries.
template <class Dict>
__device__ Int next_slot(const Dict& entries, Int at, Int size, Here here) {
    if (Int(entries.size()) != size)
        raise(here, "RuntimeError", "it changed size during iteration");
    for (const Int end = entries.slots(); at < end; ++at) {
        if (entries.slot(at) != nullptr) return at;
    }
    return -1;
}

template <class K, class V>
__device__ auto& key_in(const map<K, V>& entries, Int at) {
    return writable(value_at(entries.slot(at)->key));
}
template <class K>
__device__ auto& key_in(const set<K>& keys, Int at) {
    return writable(value_at(*keys.slot(at)));
}
template <class K, class V>
__device__ auto& value_in(const map<K, V>& entries, Int at) {
    return value_at(writable(entries).slot(at)->value);
}

template <class K>
__device__ Value<K> pop_any(set<K>& keys, Here here) {
    if (keys.empty()) raise(here, "KeyError", "pop from an empty set");
    Value<K> key = to<K>(*keys.begin());
    discard(keys, key);
    return key;
}

// The keys that are only in `a`, in both, and only in `b`, each if it is wanted.
template <class Set, bool kOnlyA, bool kBoth, bool kOnlyB, class A, class B>
PY_CALL Set combined(const A& a, const B& b) {
    Set made;
    if constexpr (!kSame<PartOf<A>, Unknown>) {
        for (auto& key : a) {
            if (find(b, value_at(key)) ? kBoth : kOnlyA) add(made, value_at(key));
        }
    }
    if constexpr (kOnlyB && !kSame<PartOf<B>, Unknown>) {
        for (auto& key : b) {
            if (!find(a, value_at(key))) add(made, value_at(key));
        }
    }
    return made;
}

}  // namespace cunest::python
