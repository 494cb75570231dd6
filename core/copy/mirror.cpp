#include "mirror.hpp"

namespace cunest::core {
namespace {

using namespace heap;

constexpr u32 kGroup = kMaxPackedSlabs;
constexpr u32 kFetchesBeforeGuessing = 8;

}  // namespace

char Mirror::zeros_[kSlabBytes];

bool Mirror::nest_holds(u32 slab) {
    if (slab >= kFirstControlSlab) return slab == nest.heap.slab;
    return nest.context.arena.pool.holder(slab) == owner;
}

// Slabs come one at a time, so a short path through a large nest moves little. Where a walk keeps
// asking within a group of slabs, or has used the group before it, the group's rest comes too.
Mirror::Page& Mirror::fetch(u32 slab) {
    if (!nest_holds(slab)) return *(index_[slab] = &pages_.emplace_back(Page{zeros_, zeros_}));
    const u32 group = slab / kGroup;
    u32 count = 1;
    if (fetched_ >= kFetchesBeforeGuessing &&
        (fetched_in_[group] >= 2 || fetched_in_[group - 1] >= kGroup / 2)) {
        while ((slab + count) % kGroup && !index_[slab + count] && nest_holds(slab + count))
            ++count;
    }
    const u32 at = filled_ + count > kGroup ? 0 : filled_;
    const u64 data = slab_offset(at), entries = kWindowBytes + at * sizeof(Slab);
    blocking_([&] {
        Arena& arena = nest.context.arena;
        const Stream stream = nest.device.own_stream;
        if (!at) buffers_.emplace_back(nest.device, nest.context.staging.windows);
        Buffer& buffer = buffers_.back();
        buffer.fetch(data, arena.address_of(slab), slab_offset(count), stream);
        if (slab < kFirstControlSlab) {
            buffer.fetch(entries, arena.entry_of(slab), count * sizeof(Slab), stream);
        }
        buffer.wait();
    });
    filled_ = at + count;
    fetched_ += count;
    fetched_in_[group] += count;
    const char* host = buffers_.back().data();
    for (u32 i = 0; i < count; ++i) {
        index_[slab + i] = &pages_.emplace_back(
            Page{host + data + slab_offset(i), host + entries + i * sizeof(Slab)});
    }
    return *index_[slab];
}

}  // namespace cunest::core
