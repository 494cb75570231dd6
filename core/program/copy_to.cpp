// Walks the host's value and a copy of the nest side by side, and writes only once all shapes
// agree.
#include "download.hpp"

namespace cunest::core {
namespace {

struct Links final : program::Walk, std::vector<Link> {
    // Member by member, as it was just written, since a wider load would stall.
    void follow(const Link& link) override {
        Link& copy = emplace_back();
        copy.field = link.field, copy.item = link.item, copy.count = link.count;
        copy.extent = link.extent, copy.to_const = link.to_const;
        copy.file = link.file, copy.line = link.line;
    }

    void followed_under(const Tag& tag) override { tags.push_back(tag); }

    void list(char* object, const Type& type) {
        clear(), tags.clear();
        type.fields(object, *this);
    }

    std::vector<Tag> tags;
};

class Comparison {
public:
    Comparison(Download& copy, const program::CpuRuntime* on_cpu) : copy_(copy), memory_(on_cpu) {}

    void run(const program::Items& host) {
        pair(link_to(host), link_to({copy_.root, host.count, host.type}),
             static_cast<char*>(copy_.root));
        pointers_.clear();
        pairs_.reserve(copy_.pointers() + 1), pointers_.reserve(copy_.pointers());
        while (!pending_.empty()) {
            const Pair next = pending_.back();
            pending_.pop_back();
            for (u64 at = 0; at < next.bytes; at += next.type->size) {
                pair_fields(next.host + at, next.copy + at, *next.type);
            }
        }
        if (overlaps_) check_sharing(&Pair::copy), check_sharing(&Pair::host);
        // The copy takes the host's pointers, so whole blocks can be written.
        for (const auto& [field, value] : pointers_) store(field, value);
        overlaps_ ? write_in_order() : write_at_once();
    }

private:
    struct Pair {
        char *host, *copy;
        u64 bytes;
        const Type* type;
        bool is_written;
    };

    // The pairs are in the host's order, so an array that many share is written once.
    void write_in_order() const {
        const char* written_end = nullptr;
        for (const Pair& each : pairs_) {
            if (!each.is_written || each.host + each.bytes <= written_end) continue;
            copy_.read(each.host, each.copy, each.bytes);
            written_end = each.host + each.bytes;
        }
    }

    void write_at_once() const {
        constexpr size_t kPairsInPiece = 512;
        const auto write_piece = [&](size_t piece) {
            const size_t end = std::min(pairs_.size(), (piece + 1) * kPairsInPiece);
            for (size_t i = piece * kPairsInPiece; i < end; ++i) {
                const Pair& each = pairs_[i];
                if (each.is_written && each.bytes <= heap::kLargestPacked) {
                    std::memcpy(each.host, each.copy, each.bytes);
                }
            }
        };
        for (const Pair& each : large_) copy_.read(each.host, each.copy, each.bytes);
        copy_.host_copy().share((pairs_.size() + kPairsInPiece - 1) / kPairsInPiece,
                                std::ref(write_piece));
    }

    [[noreturn]] static void differs(const Link& link, const std::string& how) {
        refuse(link, Error::kData, how + "; copy_to keeps the host's blocks, so use to_host()");
    }

    // A live member is part of the shape only if it has pointers. Others are bytes like any.
    void compare_tags(const char* host, const char* copy, const Type& type) const {
        const std::vector<Tag>&ours = ours_.tags, &theirs = theirs_.tags;
        // All that lie in other blocks count as one place, and their pointers tell them apart.
        const auto place = [&](const Tag& tag, const char* object) {
            return std::min(u64(tag.field) - u64(object), type.size);
        };
        const auto [our, their] =
            std::mismatch(ours.begin(), ours.end(), theirs.begin(), theirs.end(),
                          [&](const Tag& a, const Tag& b) {
                              return *a.field == *b.field && place(a, host) == place(b, copy);
                          });
        if (our == ours.end() && their == theirs.end()) return;
        const bool is_ours = their == theirs.end() ||
                             (our != ours.end() && place(*our, host) <= place(*their, copy));
        throw Error(Error::kData,
                    place_of(is_ours ? *our : *their) +
                        ": its live member differs on the device, and one of the two has pointers "
                        "or containers; copy_to keeps the host's blocks, so use to_host()");
    }

    void pair_fields(char* host, char* copy, const Type& type) {
        ours_.list(host, type), theirs_.list(copy, type);
        if (!ours_.tags.empty() || !theirs_.tags.empty()) compare_tags(host, copy, type);
        for (size_t i = 0; i < std::max(ours_.size(), theirs_.size()); ++i) {
            if (i >= ours_.size() || i >= theirs_.size() || ours_[i].item != theirs_[i].item ||
                ours_[i].extent != theirs_[i].extent) {
                differs(i < ours_.size() ? ours_[i] : theirs_[i], "only one side has this pointer");
            }
            char* const field = static_cast<char*>(ours_[i].field);
            char* const twin = static_cast<char*>(theirs_[i].field);
            if (u64(field - host) >= type.size && u64(twin - copy) >= type.size) {
                // They lie in other blocks, at what must be the same place.
                pairs_.push_back({field, twin, sizeof field, nullptr, false});
                overlaps_ = true;
            } else if (field - host != twin - copy) {
                differs(ours_[i], "the device's value visits another pointer in its place");
            }
            if (followed_.mark(u64(field)) && ours_[i].is_implied()) continue;
            ours_[i].extent == Link::kEntries ? pair_maps(ours_[i], theirs_[i])
                                              : pair(ours_[i], theirs_[i], target_of(theirs_[i]));
        }
    }

    // Keys are no part of the shape, but the values of those that stay are.
    void pair_maps(const Link& ours, const Link& theirs) {
        const auto& [host, device] = host_map_of(ours).match(target_of(theirs), copy_);
        pointers_.emplace_back(static_cast<char*>(theirs.field), target_of(ours));
        if (host.count) pair(link_to(host), link_to(device), static_cast<char*>(device.address));
    }

    void pair(const Link& ours, const Link& theirs, char* copy) {
        char* const host = target_of(ours);
        const u64 bytes = memory_.measure(ours);
        if (host != copy) pointers_.emplace_back(static_cast<char*>(theirs.field), host);
        const bool is_text = ours.extent == Link::kText;
        if (ours.extent == Link::kWholeBlock && copy) {
            differs(ours, "the length of a whole_block is not known on the host");
        }
        const u64 count = is_text || !bytes ? bytes : ours.count;
        const u64 their_count = !copy ? 0 : is_text ? std::strlen(copy) + 1 : theirs.count;
        // A count that has changed beside a null pointer would not suit the host's own pointer.
        if (count != their_count || (host && !copy && ours.count != theirs.count)) {
            differs(ours, "it leads to " + std::to_string(count) +
                              " elements on the host, and to " +
                              std::to_string(copy || count ? their_count : theirs.count) +
                              " on the device");
        }
        if (!bytes) return;
        // A char* may lead to a literal.
        const bool is_written = !ours.to_const && !(is_text && !std::memcmp(host, copy, bytes));
        Pair& added = pairs_.emplace_back();
        added.host = host, added.copy = copy, added.bytes = bytes;
        added.type = ours.item, added.is_written = is_written;
        if (is_written && bytes > heap::kLargestPacked) large_.push_back(added);
        overlaps_ = overlaps_ || on_host_.mark(u64(host), bytes) || in_copy_.mark(u64(copy), bytes);
        if (ours.item->fields && seen_.is_new(host, count, *ours.item))
            pending_.push_back(pairs_.back());
    }

    // Ranges that overlap on one side must overlap in the same way on the other.
    void check_sharing(char* Pair::* side) {
        std::stable_sort(pairs_.begin(), pairs_.end(),
                         [&](const Pair& a, const Pair& b) { return a.*side < b.*side; });
        u64 end = 0, shift = 0;
        for (const Pair& each : pairs_) {
            const u64 start = u64(each.*side), own_shift = u64(each.copy) - u64(each.host);
            if (start < end && own_shift != shift) {
                throw Error(Error::kData,
                            "pointers that share their target on one side do not on the other; "
                            "copy_to keeps the host's pointers, so use to_host()");
            }
            end = std::max(end, start + each.bytes), shift = own_shift;
        }
    }

    Download& copy_;
    HostMemory memory_;
    Links ours_, theirs_;
    AddressBits followed_, on_host_, in_copy_;
    Seen seen_;
    bool overlaps_ = false;
    std::vector<Pair> pairs_, large_, pending_;
    std::vector<std::pair<char*, char*>> pointers_;  // a field of the copy, and the host's value
};

}  // namespace

void copy_to_value(Download& copy, const program::Items& host, const program::CpuRuntime* on_cpu) {
    std::make_unique<Comparison>(copy, on_cpu)->run(host);
}

}  // namespace cunest::core
