#include "span_reader.hpp"

namespace cunest::core {

using namespace heap;

char* Chunks::allocate(Context& context, u64 address, u64 bytes) {
    char* chunk;
    // Some buffers are left for the copies into ordinary memory.
    if (pinned_ && bytes <= kWindowBytes &&
        buffers_.size() < context.staging.windows.most * 7 / 8) {
        chunk = buffers_.emplace_back(context.device, context.staging.windows).data();
    } else {
        auto& owned = ordinary_.emplace_back();
        owned.reset(chunk = static_cast<char*>(std::aligned_alloc(4096, bytes)));
        if (!chunk) throw std::bad_alloc();
    }
    sources_[chunk] = {address, bytes};
    return chunk;
}

void Chunks::receive(Context& context, char* chunk, u64 address, u64 bytes) {
    const Stream stream = context.device.own_stream;
    if (buffers_.empty() || buffers_.back().data() != chunk) {
        return context.staging.receive(chunk, address, bytes, stream);
    }
    buffers_.back().fetch(0, address, bytes, stream);
    buffers_.back().wait();
}

bool Chunks::holds(const void* at) const {
    auto after = sources_.upper_bound(static_cast<const char*>(at));
    if (after == sources_.begin()) return false;
    --after;
    return u64(at) - u64(after->first) + 8 <= after->second.size;
}

u64 Chunks::address_of(const char* at) const {
    const auto& [chunk, source] = *std::prev(sources_.upper_bound(at));
    return source.address + (at - chunk);
}

const heap::Slab& SpanReader::entry_of(u32 slab) {
    constexpr u32 kBatch = 512;
    const u32 first = slab / kBatch * kBatch;
    auto found = entries_.find(first);
    if (found == entries_.end()) {
        std::vector<heap::Slab> batch(kBatch);
        nest.context.staging.receive(batch.data(), nest.context.arena.entry_of(first),
                                     kBatch * sizeof(heap::Slab), nest.device.own_stream);
        found = entries_.emplace(first, std::move(batch)).first;
    }
    return found->second[slab - first];
}

// The first slab and the end of its span, or of the slabs of small blocks beside it. A kernel may
// have written anything in the table.
std::pair<u32, u32> SpanReader::run_around(u32 slab) {
    const auto kind_at = [&](u32 at) -> u32 {
        if (!nest_holds(at) || has(at) || entry_of(at).owner != owner) return kSpare;
        return kind_of(entry_of(at).state);
    };
    const u32 kind = kind_at(slab);
    u32 first = kind == kTail ? entry_of(slab).link : slab, end = slab + 1;
    if (is_classed(kind)) {
        while (first % kMaxPackedSlabs && is_classed(kind_at(first - 1))) --first;
        while (end % kMaxPackedSlabs && is_classed(kind_at(end))) ++end;
        return {first, end};
    }
    if (first <= slab && (kind_at(first) == kPacked || kind_at(first) == kLarge)) {
        const heap::Slab& head = entry_of(first);
        for (end = first + 1; end - first < head.length && nest_holds(end) && !has(end);) ++end;
        if (end > slab && end - first == head.length && head.bytes <= slab_offset(end - first)) {
            return {first, end};
        }
    }
    return {slab, slab};
}

void SpanReader::fetch(u32 slab) {
    static const heap::Slab kSpareEntry{};
    if (slab >= kFirstControlSlab) return Reader::fetch(slab);
    const auto [first, end] = run_around(slab);
    if (first == end) {
        // It has no block. An entry that makes no sense must not lead into other slabs.
        const bool is_spare = kind_of(entry_of(slab).state) == kSpare;
        return put(slab, nullptr,
                   reinterpret_cast<const char*>(is_spare ? &entry_of(slab) : &kSpareEntry));
    }
    const u64 address = nest.context.arena.address_of(first), bytes = slab_offset(end - first);
    char* const chunk = chunks_.allocate(nest.context, address, bytes);
    const u32 kind = kind_of(entry_of(first).state);
    const u64 used = is_classed(kind) ? bytes : entry_of(first).bytes;
    Large* large = nullptr;
    if (kind == kLarge) {
        large = &large_.emplace_back(Large{chunk, address, used, false});
    } else {
        chunks_.receive(nest.context, chunk, address, used);
    }
    for (u32 each = first; each < end; ++each) {
        slabs_[each] = {chunk + slab_offset(each - first), large};
        put(each, slabs_[each].data, reinterpret_cast<const char*>(&entry_of(each)), !large);
    }
}

void SpanReader::fill(Large& large) {
    chunks_.receive(nest.context, large.data, large.address, large.bytes);
    large.is_filled = true;
}

}  // namespace cunest::core
