// Gives new blocks their final addresses, and host memory in which to write them. They go to the
// device as packed and large spans (see heap/format.hpp).
#pragma once

#include "core/nvtx.hpp"
#include "holes.hpp"

namespace cunest::core {

// A packed span that is being written. `host` has the same layout as the span.
struct Window {
    std::optional<Buffer> buffer;  // until it is sent
    u64 address = 0;
    char* host = nullptr;
    u64 size = 0, used = 0;
    u64 start = 0;  // of the new blocks, in a span that is continued
    u32 first = 0, blocks = 0, unfinished = 0;
};

// Part of a block. One in a large span or in a hole has no `host` and no `window`, and is sent
// piece by piece.
struct Spot {
    u64 address = 0;
    char* host = nullptr;
    Window* window = nullptr;

    Spot after(u64 bytes) const { return {address + bytes, host ? host + bytes : nullptr, window}; }
};

// What makes an edit visible, and what becomes of the blocks that it replaces.
struct Change {
    u64 address;
    std::string_view data;
    std::vector<Extent> freed{};
    // Pointers that lead into the first of those, and how far its contents have moved.
    std::vector<u64> followers{};
    u64 shift = 0;
    // Other pointers may be left dangling. They are refused only while the room is not used again.
    bool may_dangle = false;
    // Further addresses, and their bytes.
    std::vector<std::pair<u64, std::string>> others{};
};

// The caller holds the nest. A window is sent once it is full and each of its blocks is finished,
// so copies overlap the packing. Blocks that are not committed go back when the writer ends.
class SpanWriter {
public:
    SpanWriter(Nest& nest, Stream stream, Blocking blocking = just_wait)
        : nest(nest),
          stream(stream),
          blocking_(blocking),
          holes_(nest, blocking),
          span_before_(nest.heap.open_span) {
        nest.check_not_changing();
        nest.changing = true;
    }
    SpanWriter(const SpanWriter&) = delete;
    ~SpanWriter() { undo(), nest.changing = false; }

    // Each call needs a `finish`.
    [[gnu::always_inline]] Spot take(u64 bytes, u64 align) {
        using heap::kGranule;
        if (bytes > heap::kLargestPacked) return take_large(bytes);
        if (has_holes_ && align <= kGranule) {
            if (const u64 hole = holes_.take(bytes)) return {hole};
        }
        const u64 room = bytes ? round_up(bytes, kGranule) : kGranule;
        if (align > kGranule || open_->used + room > open_->size) make_room(room, align);
        Window& window = *open_;
        const u64 at = window.used;
        window.host[at / kGranule] = char(heap::kMarkStart | (room - bytes));
        std::memset(window.host + at + room - kGranule, 0, kGranule);
        __builtin_prefetch(window.host + at + 2048, 1);
        window.used += room;
        ++window.blocks;
        ++window.unfinished;
        return {window.address + at, window.host + at, &window};
    }

    void finish(const Spot& spot) {
        Window* window = spot.window;
        if (window && --window->unfinished == 0 && window != open_) send(*window);
    }

    void write(const Spot& spot, const char* data, u64 bytes) {
        if (spot.host) return (void)std::memcpy(spot.host, data, bytes);
        blocking_([&] { nest.context.staging.send(spot.address, data, bytes, stream); });
    }

    // Sends every window that is left. Later work in the stream may then write to the blocks.
    void flush();
    // For a writer that ends with `apply`.
    void use_holes() { has_holes_ = !nest.heap.holes.empty(); }
    void commit();
    // Commits, and makes the change. The nest is idle, and the stream is the device's own. No
    // interrupt comes between the steps.
    void apply(const Change& change);

    Nest& nest;
    const Stream stream;

private:
    void undo() noexcept;
    Spot take_large(u64 bytes);
    u32 take_run(u64 slabs);
    void make_room(u64 room, u64 align);
    bool continue_span(Window& window, u64 room);
    void begin_span(Window& window, u64 room);
    void send(Window& window);
    void describe(char* entries, u32 first, u64 slabs, u32 kind, u32 count, u64 bytes) const;

    const NvtxRange range_{"upload"};
    const Blocking blocking_;
    Holes holes_;
    bool has_holes_ = false;
    std::deque<Window> windows_;
    Window none_;
    Window* open_ = &none_;
    u32 next_slabs_ = 1;

    // What `undo` needs.
    std::map<u32, u32> runs_;
    std::optional<u32> span_before_;
    std::unique_ptr<heap::Slab> entry_before_;  // of that span, once it was continued
};

}  // namespace cunest::core
