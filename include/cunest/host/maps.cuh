// The standard library's maps and sets on the host, as `cunest::map` and `cunest::set` on the
// device.
#pragma once

#include <map>
#include <set>

#include "keys.cuh"

// A program that has these includes them. Other files need not wait for their headers.
#if defined(__GLIBCXX__) && !defined(_GLIBCXX_DEBUG)
namespace std {
_GLIBCXX_BEGIN_NAMESPACE_VERSION
template <class, class, class, class, class>
class unordered_map;
template <class, class, class, class, class>
class unordered_multimap;
template <class, class, class, class>
class unordered_set;
template <class, class, class, class>
class unordered_multiset;
_GLIBCXX_END_NAMESPACE_VERSION
}  // namespace std
#else
#include <unordered_map>
#include <unordered_set>
#endif

namespace cunest::program {

// A key, and in a map a value.
template <class Items>
struct alignas(alignof(Items) > detail::kEntryAlign ? alignof(Items) : detail::kEntryAlign) Entry
    : Items {};

template <class Entry>
struct MapHandle {
    // In a `Copy`, the device's own pointer.
    HostMap* map;

    friend void cunest_fields(MapHandle& self, Visitor& visit) {
        visit.follow_entries(self.map, type_of<Entry>());
    }
};

// What a set has in place of a map's values.
struct NoValue {};

template <class Compare, class... Ts>
inline constexpr bool kIsStandard =
    ((std::is_same_v<Compare, std::less<Ts>> || std::is_same_v<Compare, std::greater<Ts>> ||
      std::is_same_v<Compare, std::equal_to<Ts>>) ||
     ...);

// `Compare` is the order of the keys, or their equality if there is a `Hash`.
template <class Host, class K, class V, class Compare, class Hash = void>
struct MapForms {
    using Key = KeyForms<K>;
    using Value = Forms<V>;
    static constexpr bool kIsMap = !std::is_same_v<V, NoValue>;
    // Whether two keys are equal on the host exactly if they are on a device.
    static constexpr bool kIsExact = Key::kIsExact && kIsStandard<Compare, K, void>;

    using Device = std::conditional_t<kIsMap, map<typename Key::Device, OnDevice<V>>,
                                      set<typename Key::Device>>;
    using Item = Entry<std::conditional_t<kIsMap, tuple<typename Key::Copied, program::Copied<V>>,
                                          tuple<typename Key::Copied>>>;
    using Copied = MapHandle<Item>;
    static constexpr bool kSameBytes = false;
    static constexpr bool has_plain_pointers() { return Value::has_plain_pointers(); }
    static constexpr bool is_valid() {
        constexpr bool value = std::is_same_v<V, std::decay_t<V>>;
        static_assert(value,
                      "cunest: a map's value cannot be const or a C array; use a plain value or a "
                      "std::array");
        return Key::is_valid() && Value::is_valid() && value;
    }

    static void lower(const Host& from, Copied& to, StandIns& stand_ins) {
        std::shared_ptr<HostMap> made(to.map = new StandIn(from));
        stand_ins.push_back(std::move(made));
    }

    static Host shell(const Copied&) {
        if constexpr (kCanBeMade<Compare> && (std::is_void_v<Hash> || kCanBeMade<Hash>)) {
            return Host();
        } else {
            throw argument_error(
                "a new map or set cannot be made, since its comparator or hash is a function "
                "pointer or has no default; use copy_to with one that has them");
        }
    }

    static void raise(const Copied& from, Host& to, Copy& copy) {
        const Addresses entries = copy.entries_of(from.map, type_of<Item>());
        if constexpr (!std::is_void_v<Hash>) to.reserve(entries.count);
        for (u64 i = 0; i < entries.count; ++i) {
            const Item& entry = *static_cast<const Item*>(entries.first[i]);
            raise_value(entry, add(to, Key::raise(entry.item_0, copy), entry), copy);
        }
    }

    static void update(const Copied& from, Host& to) {
        static_cast<StandIn*>(from.map)->update(to);
    }

private:
    using Element = typename Host::value_type;

    // The default of a function pointer or a std::function cannot be called.
    template <class Function>
    static constexpr bool kCanBeMade = std::is_default_constructible_v<Function> &&
                                       !std::is_convertible_v<std::nullptr_t, Function>;

    static const K& key_of(const Element& element) {
        if constexpr (kIsMap) {
            return element.first;
        } else {
            return element;
        }
    }

    // The element whose key a device would take for `key`, or null.
    static const Element* find(const Host& in, const K& key) {
        const auto found = in.find(key);
        if (found == in.end()) return nullptr;
        return kIsExact || bytes_of_key(key_of(*found)) == bytes_of_key(key) ? &*found : nullptr;
    }

    // Its value is a shell.
    static auto& add(Host& to, K key, [[maybe_unused]] const Item& entry) {
        const size_t size = to.size();
        typename Host::iterator added;
        if constexpr (kIsMap) {
            added = to.emplace_hint(to.end(), std::move(key), Value::shell(entry.item_1));
        } else {
            added = to.emplace_hint(to.end(), std::move(key));
        }
        if (to.size() == size) refuse_equal_keys(kIsExact);
        return *added;
    }

    template <class Added>
    static void raise_value([[maybe_unused]] const Item& entry, [[maybe_unused]] Added& added,
                            [[maybe_unused]] Copy& copy) {
        if constexpr (kIsMap && Value::kSameBytes) {
            // Pointers to the value follow it.
            copy.move(__builtin_addressof(entry.item_1), 1, type_of<program::Copied<V>>(),
                      __builtin_addressof(added.second));
        } else if constexpr (kIsMap) {
            Value::raise(entry.item_1, added.second, copy);
        }
    }

    class StandIn final : public HostMap {
    public:
        explicit StandIn(const Host& host) : host_(host) {}

        Items entries() override {
            static_assert(sizeof(Item) == sizeof(typename Device::entry_type) &&
                          alignof(Item) == alignof(typename Device::entry_type));
            if (!entries_ && !host_.empty()) lower_entries();
            return {entries_, host_.size(), &type_of<Item>()};
        }

        Kept& match(const void* table, Copy& copy) override {
            const Addresses entries = copy.entries_of(table, type_of<Item>());
            match_.reset(new Match{empty_like(host_, entries.count), {}, {}});
            auto& [all, elements, kept] = *match_;
            const u64 most = kIsMap ? std::min<u64>(entries.count, host_.size()) : 0;
            auto* ours = zeroed_items<program::Copied<V>>(most, stand_ins_);
            auto* theirs = zeroed_items<program::Copied<V>>(most, stand_ins_);
            for (u64 i = 0; i < entries.count; ++i) {
                const Item& entry = *static_cast<const Item*>(entries.first[i]);
                auto& added = add(all, Key::raise(entry.item_0, copy), entry);
                const Element* old = find(host_, key_of(added));
                if (!old) {
                    if (!has_plain_pointers()) raise_value(entry, added, copy);
                    continue;
                }
                const size_t at = elements.size();
                // Only a comparator that is no equivalence finds more than the host has.
                if (at == host_.size()) refuse_equal_keys(false);
                if constexpr (kIsMap) {
                    Value::lower(old->second, ours[at], stand_ins_);
                    std::memcpy((void*)(theirs + at), __builtin_addressof(entry.item_1),
                                sizeof *theirs);
                }
                elements.push_back(const_cast<Element*>(old));
            }
            const u64 count = elements.size();
            if (has_plain_pointers() && (count != entries.count || count != host_.size())) {
                throw data_error(
                    "a map has other keys on the device, and its values have pointers; copy_to "
                    "keeps the host's blocks, so use to_host()");
            }
            const Type* type = &type_of<program::Copied<V>>();
            if (kIsMap) kept = {{ours, count, type}, {theirs, count, type}};
            return match_->kept;
        }

        void update(Host& to) {
            auto& [all, elements, kept] = *match_;
            if constexpr (kIsMap) {
                const auto* values = static_cast<program::Copied<V>*>(kept.host.address);
                for (Element* element : elements) Value::update(*values++, element->second);
            }
            for (auto at = to.begin(); at != to.end() && to.size() > elements.size();) {
                at = find(all, key_of(*at)) ? std::next(at) : to.erase(at);
            }
            if (all.size() > elements.size()) to.merge(all);
        }

    private:
        struct Match {
            Host all;  // the device's keys, with the values of those that are new
            std::vector<Element*> elements;  // the host's, in the order of `kept`
            Kept kept;
        };

        static Host empty_like(const Host& host, [[maybe_unused]] u64 room) {
            if constexpr (std::is_void_v<Hash>) {
                return Host(host.key_comp(), host.get_allocator());
            } else {
                return Host(room, host.hash_function(), host.key_eq(), host.get_allocator());
            }
        }

        void lower_entries() {
            std::vector<std::string> keys;
            Item* entry = entries_ = zeroed_items<Item>(host_.size(), stand_ins_);
            for (const Element& element : host_) {
                if (!kIsExact) keys.push_back(bytes_of_key(key_of(element)));
                Key::lower(key_of(element), entry->item_0, stand_ins_);
                if constexpr (kIsMap) Value::lower(element.second, entry->item_1, stand_ins_);
                ++entry;
            }
            if (!kIsExact) require_distinct(keys.data(), keys.size());
        }

        const Host& host_;
        StandIns stand_ins_;
        Item* entries_ = nullptr;
        std::unique_ptr<Match> match_;
    };
};

template <class K, class V, class Less, class Allocator>
struct Forms<std::map<K, V, Less, Allocator>>
    : MapForms<std::map<K, V, Less, Allocator>, K, V, Less> {};
template <class K, class Less, class Allocator>
struct Forms<std::set<K, Less, Allocator>>
    : MapForms<std::set<K, Less, Allocator>, K, NoValue, Less> {};
template <class K, class V, class Hash, class Equal, class Allocator>
struct Forms<std::unordered_map<K, V, Hash, Equal, Allocator>>
    : MapForms<std::unordered_map<K, V, Hash, Equal, Allocator>, K, V, Equal, Hash> {};
template <class K, class Hash, class Equal, class Allocator>
struct Forms<std::unordered_set<K, Hash, Equal, Allocator>>
    : MapForms<std::unordered_set<K, Hash, Equal, Allocator>, K, NoValue, Equal, Hash> {};

template <class Host>
struct RepeatsKeys : SameBytes<Host> {
    static_assert(
        sizeof(Host) == 0,
        "cunest: a device has no multimap or multiset; use a map of vectors or of counts");
    static constexpr bool is_valid() { return false; }
};

template <class... Ts>
struct Forms<std::multimap<Ts...>> : RepeatsKeys<std::multimap<Ts...>> {};
template <class... Ts>
struct Forms<std::multiset<Ts...>> : RepeatsKeys<std::multiset<Ts...>> {};
template <class... Ts>
struct Forms<std::unordered_multimap<Ts...>> : RepeatsKeys<std::unordered_multimap<Ts...>> {};
template <class... Ts>
struct Forms<std::unordered_multiset<Ts...>> : RepeatsKeys<std::unordered_multiset<Ts...>> {};

template <class K, class V>
struct HostForm<map<K, V>> {
    using Is = std::map<KeyOnHost<K>, OnHost<V>, OrderOf<KeyOnHost<K>>>;
};
template <class K>
struct HostForm<set<K>> {
    using Is = std::set<KeyOnHost<K>, OrderOf<KeyOnHost<K>>>;
};

}  // namespace cunest::program
