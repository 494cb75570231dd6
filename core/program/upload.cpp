// Most values are trees, which go up in one pass. One that turns out not to be is surveyed first.
#include "upload.hpp"

#include "core/copy/maps.hpp"

namespace cunest::core {
namespace {

// Large arrays are patched and sent in pieces of about this size.
constexpr u64 kPieceBytes = 256 << 10;

// A map's one segment and its table. The caller writes the entries, and finishes their spot.
struct NewMap {
    NewMap(SpanWriter& writer, const program::Items& host) {
        const detail::BagSegment header{nullptr, 0, host.count, host.count};
        const u64 align = std::max(host.type->align, u64(alignof(detail::BagSegment))),
                  prefix = round_up(sizeof header, align);
        const Spot segment = writer.take(prefix + host.count * host.type->size, align);
        writer.write(segment, reinterpret_cast<const char*>(&header), sizeof header);
        entries = segment.after(prefix);
        table = write_plain_table(writer, segment.address, host.count);
    }

    Spot entries;
    u64 table;
};

// Copies of small arrays into their windows, which are put off until several threads can share
// them.
class SharedCopies {
public:
    explicit SharedCopies(SpanWriter& writer) : writer_(writer) {}

    // It writes the block and finishes it, by the next `flush` at the latest.
    void add(const Spot& spot, const char* items, u64 bytes) {
        if (!spot.host || bytes < kFewestBytes) {
            writer_.write(spot, items, bytes);
            return writer_.finish(spot);
        }
        Copy& copy = copies_.emplace_back();
        copy.spot = spot, copy.items = items, copy.bytes = bytes;
        if ((bytes_ += bytes) >= kBatchBytes) flush();
    }

    void flush() {
        const size_t pieces = bytes_ / kBytesInPiece + 1, count = copies_.size();
        const auto copy_piece = [&](size_t piece) {
            for (size_t i = count * piece / pieces; i < count * (piece + 1) / pieces; ++i)
                std::memcpy(copies_[i].spot.host, copies_[i].items, copies_[i].bytes);
        };
        writer_.nest.context.staging.host_copy().share(pieces, std::ref(copy_piece));
        for (const Copy& each : copies_) writer_.finish(each.spot);
        copies_.clear(), bytes_ = 0;
    }

private:
    static constexpr u64 kFewestBytes = 32, kBytesInPiece = 64 << 10, kBatchBytes = 2 << 20;

    struct Copy {
        Spot spot;
        const char* items;
        u64 bytes;
    };

    SpanWriter& writer_;
    std::vector<Copy> copies_;
    u64 bytes_ = 0;
};

class TreeUpload final : program::Walk {
public:
    TreeUpload(SpanWriter& writer, HostMemory& host) : writer_(writer), host_(host) {}

    // Nothing if two pointers lead to the same bytes, or an object visits a field of another.
    std::optional<u64> run(const program::Items& root) {
        const u64 address = place(link_to(root));
        while (is_tree_ && !pending_.empty()) {
            const Pending next = pending_.back();
            pending_.pop_back();
            const size_t older = pending_.size();
            write(next);
            // First fields first, which is how programs build their trees and so how they lie.
            std::reverse(pending_.begin() + older, pending_.end());
        }
        if (!is_tree_) return std::nullopt;
        copies_.flush();
        return address;
    }

private:
    struct Pending {
        Pending(const char* items, u64 bytes, const Type* type, const Spot& spot)
            : items(items), bytes(bytes), type(type), spot(spot) {}

        const char* items;
        u64 bytes;
        const Type* type;
        Spot spot;
    };

    void follow(const Link& link) override {
        const u64 offset = static_cast<char*>(link.field) - object_;
        if (offset >= object_bytes_) is_tree_ = false;
        if (!is_tree_) return;
        store(copy_ + offset, link.extent == Link::kEntries ? place_map(link) : place(link));
    }

    // No other pointer leads to the entries of a `HostMap`.
    u64 place_map(const Link& link) {
        const program::Items host = host_map_of(link).entries();
        if (!host.count) return 0;
        const NewMap map(writer_, host);
        fill(map.entries, static_cast<const char*>(host.address), host.count * host.type->size,
             *host.type);
        return map.table;
    }

    [[gnu::always_inline]] u64 place(const Link& link) {
        const u64 bytes = host_.measure(link);
        if (!bytes) return 0;
        const char* items = target_of(link);
        if (covered_.mark(u64(items), bytes)) return is_tree_ = false;
        const Spot spot = writer_.take(bytes, link.item->align);
        fill(spot, items, bytes, *link.item);
        return spot.address;
    }

    [[gnu::always_inline]] void fill(const Spot& spot, const char* items, u64 bytes,
                                     const Type& type) {
        if (type.fields) {
            __builtin_prefetch(items);
            pending_.emplace_back(items, bytes, &type, spot);
        } else {
            copies_.add(spot, items, bytes);
        }
    }

    void write(const Pending& block) {
        if (block.spot.host) {
            patch(block.items, block.bytes, *block.type, block.spot.host);
            return writer_.finish(block.spot);
        }
        const u64 size = block.type->size, most = std::max<u64>(kPieceBytes / size, 1) * size;
        piece_.resize(most);
        for (u64 done = 0; done < block.bytes && is_tree_; done += most) {
            const u64 bytes = std::min(most, block.bytes - done);
            patch(block.items + done, bytes, *block.type, piece_.data());
            writer_.write(block.spot.after(done), piece_.data(), bytes);
        }
    }

    void patch(const char* items, u64 bytes, const Type& type, char* copy) {
        std::memcpy(copy, items, bytes);
        object_bytes_ = type.size;
        for (u64 at = 0; at < bytes && is_tree_; at += type.size) {
            object_ = const_cast<char*>(items) + at, copy_ = copy + at;
            type.fields(object_, *this);
        }
    }

    SpanWriter& writer_;
    HostMemory& host_;
    SharedCopies copies_{writer_};
    AddressBits covered_;
    std::vector<Pending> pending_;
    std::vector<char> piece_;
    bool is_tree_ = true;
    // The object whose fields are being visited, and where its bytes are being prepared.
    char *object_ = nullptr, *copy_ = nullptr;
    u64 object_bytes_ = 0;
};

// Ranges that overlap become one block, so a pointer into an array stays a pointer into it.
class GraphUpload final : program::Walk {
public:
    GraphUpload(SpanWriter& writer, HostMemory& host) : writer_(writer), host_(host) {}

    u64 run(const program::Items& root) {
        survey(root);
        place();
        patch_and_send();
        return pointers_[0].value;
    }

private:
    // For each pointer, in the order in which they were met. The root's is the first.
    struct Pointer {
        const char* file;
        int line;
        u64 value;
    };
    struct Range {
        u64 start, end, align, pointer;
    };
    struct Block {
        u64 start, end;
        Spot spot;
    };

    void follow(const Link& link) override {
        if (link.extent == Link::kEntries) return follow_map(link);
        // Another visit of the same pointer may have a greater count.
        const bool is_repeat = followed_.mark(u64(link.field));
        if (is_repeat && link.is_implied()) return;
        const u64 bytes = host_.measure(link), start = u64(target_of(link));
        if (is_repeat && !bytes) return;
        fields_.emplace_back(u64(link.field), pointers_.size());
        if (bytes) ranges_.push_back({start, start + bytes, link.item->align, pointers_.size()});
        pointers_.push_back({link.file, link.line, 0});
        if (bytes && link.item->fields && seen_.is_new((void*)start, link.count, *link.item)) {
            pending_.push_back({(void*)start, u64(link.count), link.item});
        }
    }

    void follow_map(const Link& link) {
        const program::Items host = host_map_of(link).entries();
        fields_.emplace_back(u64(link.field), pointers_.size());
        if (host.count) {
            const u64 start = u64(host.address), end = start + host.count * host.type->size;
            ranges_.push_back({start, end, host.type->align, pointers_.size()});
            maps_[pointers_.size()] = host;
            if (host.type->fields) pending_.push_back(host);
        }
        pointers_.push_back({link.file, link.line, 0});
    }

    void survey(const program::Items& root) {
        follow(link_to(root));
        fields_.clear();
        while (!pending_.empty()) {
            const auto [items, count, type] = pending_.back();
            pending_.pop_back();
            for (u64 i = 0; i < count; ++i) {
                type->fields(static_cast<char*>(items) + i * type->size, *this);
            }
        }
    }

    // A merge sort, since addresses come in long runs on which a quicksort does badly.
    void place() {
        std::stable_sort(ranges_.begin(), ranges_.end(),
                         [](const Range& a, const Range& b) { return a.start < b.start; });
        for (auto first = ranges_.begin(), last = first; first != ranges_.end(); first = last) {
            if (const auto host = maps_.find(first->pointer); host != maps_.end()) {
                const NewMap map(writer_, host->second);
                blocks_.push_back({first->start, first->end, map.entries});
                pointers_[last++->pointer].value = map.table;
                continue;
            }
            u64 end = first->end;
            const Range* strictest = &*first;
            for (; last != ranges_.end() && last->start < end; ++last) {
                end = std::max(end, last->end);
                if (last->align > strictest->align) strictest = &*last;
            }
            const u64 align = strictest->align,
                      front = (first->start - strictest->start) & (align - 1);
            const Spot spot = writer_.take(front + end - first->start, align).after(front);
            blocks_.push_back({first->start, end, spot});
            for (auto range = first; range != last; ++range) {
                pointers_[range->pointer].value = spot.address + (range->start - first->start);
            }
        }
    }

    void patch_and_send() {
        std::stable_sort(fields_.begin(), fields_.end());
        auto field = fields_.begin();
        std::vector<char> piece;
        for (const auto& [start, end, spot] : blocks_) {
            if (field != fields_.end() && field->first < start) break;
            for (u64 done = start; done < end;) {
                // Up to the next field, or else a piece that ends between two.
                const u64 next = field == fields_.end() ? end : std::min(end, field->first);
                u64 stop = spot.host                   ? end
                           : next - done > kPieceBytes ? next
                                                       : std::min(end, next + kPieceBytes);
                const auto first = field;
                for (; field != fields_.end() && field->first < stop; ++field) {
                    if (field->first + 8 > end) refuse_field(link_of(field->second));
                    stop = std::max(stop, field->first + 8);
                }
                const char* bytes = reinterpret_cast<const char*>(done);
                if (first != field && !spot.host) piece.resize(stop - done);
                if (first == field) {
                    writer_.write(spot.after(done - start), bytes, stop - done);
                } else {
                    char* copy = spot.host ? spot.host : piece.data();
                    std::memcpy(copy, bytes, stop - done);
                    for (auto each = first; each != field; ++each) {
                        store(copy + (each->first - done), pointers_[each->second].value);
                    }
                    if (!spot.host) writer_.write(spot.after(done - start), copy, stop - done);
                }
                done = stop;
            }
            writer_.finish(spot);
        }
        if (field != fields_.end()) refuse_field(link_of(field->second));
    }

    Link link_of(u64 pointer) const {
        return {nullptr,
                nullptr,
                0,
                Link::kCount,
                false,
                pointers_[pointer].file,
                pointers_[pointer].line};
    }

    SpanWriter& writer_;
    HostMemory& host_;
    AddressBits followed_;
    Seen seen_;
    std::vector<program::Items> pending_;
    std::vector<Pointer> pointers_;
    std::vector<std::pair<u64, u64>> fields_;  // the address of each, and its number
    std::vector<Range> ranges_;
    std::unordered_map<u64, program::Items> maps_;  // by their pointers' numbers. None overlaps.
    std::vector<Block> blocks_;
};

template <class Write>
std::optional<u64> written(Nest& nest, Write write) {
    SpanWriter writer(nest, nest.device.own_stream);
    const std::optional<u64> root = write(writer);
    if (!root) return root;
    writer.commit();
    nest.device.synchronize(writer.stream);
    return root;
}

}  // namespace

u64 upload(Nest& nest, const program::Items& root, const program::CpuRuntime* on_cpu) {
    HostMemory host(on_cpu);
    const auto as_tree = [&](SpanWriter& writer) { return TreeUpload(writer, host).run(root); };
    const auto as_graph = [&](SpanWriter& writer) { return GraphUpload(writer, host).run(root); };
    const std::optional<u64> address = written(nest, as_tree);
    return address ? *address : *written(nest, as_graph);
}

u64 upload_zeros(Nest& nest, const program::Items& root) {
    u64 bytes;
    if (__builtin_mul_overflow(root.count, root.type->size, &bytes)) bytes = -1;
    return *written(nest, [&](SpanWriter& writer) -> u64 {
        if (!bytes) return 0;
        const Spot spot = writer.take(bytes, root.type->align);
        spot.host ? (void)std::memset(spot.host, 0, bytes)
                  : nest.device.zero(spot.address, bytes, writer.stream);
        writer.finish(spot);
        return spot.address;
    });
}

}  // namespace cunest::core
