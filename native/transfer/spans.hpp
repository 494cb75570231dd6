// Gives new blocks their final addresses, and host memory in which to write them.
#pragma once

#include <deque>

#include "python.hpp"

namespace cunest::transfer {

// A packed span that is being written. `host` has the same layout as the span.
struct Window {
    nb::object token;
    u64 address = 0;
    char* host = nullptr;
    u64 size = 0, used = 0;
    u64 blocks = 0;
    u64 unfinished = 0;
};

// Part of a block. One in a large span has no `host` and no `window`, and is sent piece by piece.
struct Spot {
    u64 address = 0;
    char* host = nullptr;
    Window* window = nullptr;

    Spot after(u64 bytes) const { return {address + bytes, host ? host + bytes : nullptr, window}; }
};

// `spans` is a `SpanWriter` of transfer/spans.py. A window goes to it once it is full and each of
// its blocks is finished, so copies overlap the packing.
class Placer {
public:
    explicit Placer(nb::handle spans) : spans_(spans) {}

    // Each call needs a `finish`.
    Spot take(u64 bytes, u64 align) {
        using heap::kGranule;
        if (bytes > heap::kLargestPacked) return take_large(bytes);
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
        if (window && --window->unfinished == 0 && window != open_) flush(*window);
    }

    void write(const Spot& spot, const char* data, u64 bytes) {
        if (spot.host) {
            std::memcpy(spot.host, data, bytes);
        } else if (bytes) {
            spans_.attr("send")(spot.address, window_on(data, bytes));
        }
    }

    // Hands over every window that is left.
    void close();

private:
    Spot take_large(u64 bytes);
    void make_room(u64 room, u64 align);
    void flush(Window& window);

    nb::handle spans_;
    std::deque<Window> windows_;
    Window none_;
    Window* open_ = &none_;
};

// Writes the table entries of a packed or large span that starts at slab `first`.
void write_entries(u64 host, u32 first, u64 slabs, u32 kind, u32 count, u64 bytes, u64 owner);

}  // namespace cunest::transfer
