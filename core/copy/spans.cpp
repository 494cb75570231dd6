#include "spans.hpp"

#include <algorithm>

namespace cunest::core {

using namespace heap;

u32 SpanWriter::take_run(u64 slabs) {
    const u32 first = nest.take(slabs);
    runs_[first] = u32(slabs);
    return first;
}

void SpanWriter::describe(char* entries, u32 first, u64 slabs, u32 kind, u32 count,
                          u64 bytes) const {
    Slab entry{make_state(kind, count), 0, nest.heap.owner, bytes, slabs, {}, {}};
    for (u64 i = 0; i < slabs; ++i) {
        std::memcpy(entries + i * sizeof entry, &entry, sizeof entry);
        entry = {make_state(kTail, 0), first, nest.heap.owner, 0, 0, {}, {}};
    }
}

Spot SpanWriter::take_large(u64 bytes) {
    if (bytes > kArenaBytes) {
        throw Error(Error::kMemory,
                    "a block of " + with_commas(bytes) + " bytes is more than a device can hold");
    }
    const u64 slabs = slabs_for(bytes);
    u32 first;
    blocking_([&] {
        first = take_run(slabs);
        const std::unique_ptr<char[]> entries(new char[slabs * sizeof(Slab)]);
        describe(entries.get(), first, slabs, kLarge, 0, bytes);
        nest.context.staging.send(nest.context.arena.entry_of(first), entries.get(),
                                  slabs * sizeof(Slab), stream);
    });
    return {nest.context.arena.address_of(first)};
}

void SpanWriter::make_room(u64 room, u64 align) {
    align = std::max<u64>(align, kGranule);
    if (round_up(open_->used, align) + room > open_->size) {
        Window* full = std::exchange(open_, &none_);
        if (full != &none_ && full->unfinished == 0) send(*full);
        Window& window = windows_.emplace_back();
        blocking_([&] {
            room += align - kGranule;
            if (windows_.size() > 1 || !continue_span(window, room)) begin_span(window, room);
            window.buffer.emplace(nest.device, nest.context.staging.windows);
        });
        nest.heap.open_span = window.first;
        window.address = nest.context.arena.address_of(window.first);
        window.host = window.buffer->data();
        std::memset(window.host, 0, marks_bytes(window.size >> kSlabShift));
        open_ = &window;
    }
    if (open_->used % align) {
        open_->host[open_->used / kGranule] = char(kMarkStart | kMarkFreed);
        open_->used = round_up(open_->used, align);
    }
}

// The rest of the nest's last span, unless kernels have emptied it and used its slabs.
bool SpanWriter::continue_span(Window& window, u64 room) {
    Arena& arena = nest.context.arena;
    const std::optional<u32> first = nest.heap.open_span;
    if (!first || arena.holder(arena.address_of(*first)) != nest.heap.owner) return false;
    Slab entry;
    nest.context.staging.receive(&entry, arena.entry_of(*first), sizeof entry, stream);
    if (kind_of(entry.state) != kPacked || entry.owner != nest.heap.owner) return false;
    if (entry.length > kMaxPackedSlabs || entry.bytes + room > entry.length * kSlabBytes) {
        return false;
    }
    if (!entry_before_ && first == span_before_) entry_before_ = std::make_unique<Slab>(entry);
    window.first = *first;
    window.size = entry.length * kSlabBytes;
    window.start = window.used = entry.bytes;
    window.blocks = count_of(entry.state);
    return true;
}

// Spans start small and grow. Near the limit, they leave room for large blocks.
void SpanWriter::begin_span(Window& window, u64 room) {
    constexpr u64 kRoomInSlab = kSlabBytes - marks_bytes(1);
    const u32 needed = u32((room + kRoomInSlab - 1) / kRoomInSlab);
    u32 slabs = std::max(needed, std::min(next_slabs_, nest.heap.room() / 8));
    next_slabs_ = std::min(kMaxPackedSlabs, 2 * slabs);
    try {
        window.first = take_run(slabs);
    } catch (const Error& error) {
        if (error.kind != Error::kMemory || slabs == needed) throw;
        window.first = take_run(slabs = needed);
    }
    window.size = slab_offset(slabs);
    window.used = marks_bytes(slabs);
}

void SpanWriter::send(Window& window) {
    u32 slabs = u32(window.size >> kSlabShift);
    if (const u32 used = u32(slabs_for(window.used)); used < slabs && !window.start) {
        // A shorter span has fewer marks, and the place of the others becomes a gap.
        window.host[marks_bytes(used) / kGranule] = char(kMarkStart | kMarkFreed);
        nest.heap.give_back(window.first + used, slabs - used);
        runs_[window.first] = slabs = used;
    }
    describe(window.host + kWindowBytes, window.first, slabs, kPacked, window.blocks, window.used);
    blocking_([&] {
        Buffer& buffer = *window.buffer;
        const auto part = [&](u64 from, u64 to) {
            buffer.send(window.address + from, from, to - from, stream);
        };
        if (window.start) part(window.start / kGranule, window.used / kGranule);
        part(window.start, window.used);
        buffer.send(nest.context.arena.entry_of(window.first), kWindowBytes, slabs * sizeof(Slab),
                    stream);
        buffer.fence();
        window.buffer.reset();
    });
}

void SpanWriter::flush() {
    open_ = &none_;
    for (Window& window : windows_) {
        if (window.buffer) send(window);
    }
    windows_.clear();
}

void SpanWriter::commit() {
    flush();
    runs_.clear();
    entry_before_ = nullptr;
    span_before_ = nest.heap.open_span;
    if (nest.is_captured()) nest.heap.prepare_now();
}

void SpanWriter::apply(const Change& change) {
    const Interruptible never(nullptr);
    std::vector<u64> freed;
    for (const Extent& block : change.freed) freed.push_back(block.address);
    flush();
    // A failure of the device from here on may leak blocks, but frees none that is in use.
    commit();
    holes_.commit();
    nest.device.at_once([&](Stream own) {
        nest.context.staging.send(change.address, change.data.data(), change.data.size(), own);
        for (const auto& [address, data] : change.others) {
            nest.context.staging.send(address, data.data(), data.size(), own);
        }
    });
    if (!change.followers.empty())
        nest.context.arena.shift_pointers(change.followers, change.shift);
    nest.heap.free(freed);
    if (!change.may_dangle) holes_.add(change.freed);
}

void SpanWriter::undo() noexcept {
    if (runs_.empty() && windows_.empty() && !entry_before_) return;
    blocking_([&] {
        nest.device.drain(stream);
        open_ = &none_;
        windows_.clear();
        try {
            // The marks and bytes past a span's end mean nothing, so its entry alone restores it.
            const u64 entry = nest.context.arena.entry_of(span_before_.value_or(0));
            if (entry_before_) nest.device.write(entry, *std::exchange(entry_before_, {}));
        } catch (const std::exception&) {
            // The device has failed, and the blocks stay until the nest is closed.
        }
    });
    for (const auto& [first, slabs] : std::exchange(runs_, {})) nest.heap.give_back(first, slabs);
    nest.heap.open_span = span_before_;
}

}  // namespace cunest::core
