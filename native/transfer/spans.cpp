#include "spans.hpp"

#include <nanobind/stl/tuple.h>

#include <algorithm>

namespace cunest::transfer {

using heap::kGranule;

Spot Placer::take_large(u64 bytes) { return {nb::cast<u64>(spans_.attr("take_large")(bytes))}; }

void Placer::make_room(u64 room, u64 align) {
    align = std::max<u64>(align, kGranule);
    if (round_up(open_->used, align) + room > open_->size) {
        Window* full = std::exchange(open_, &none_);
        if (full != &none_ && full->unfinished == 0) flush(*full);
        const auto [token, address, host, slabs, used] =
            nb::cast<std::tuple<nb::object, u64, u64, u64, u64>>(
                spans_.attr("open_window")(room + align - kGranule));
        open_ = &windows_.emplace_back(
            Window{token, address, reinterpret_cast<char*>(host), slabs * heap::kSlabBytes, used});
        std::memset(open_->host, 0, heap::marks_bytes(slabs));
    }
    if (open_->used % align) {
        open_->host[open_->used / kGranule] = char(heap::kMarkStart | heap::kMarkFreed);
        open_->used = round_up(open_->used, align);
    }
}

void Placer::flush(Window& window) {
    const nb::object token = std::move(window.token);
    spans_.attr("close_window")(token, window.used, window.blocks);
}

void Placer::close() {
    open_ = &none_;
    for (Window& window : windows_) {
        if (window.token) flush(window);
    }
}

void write_entries(u64 host, u32 first, u64 slabs, u32 kind, u32 count, u64 bytes, u64 owner) {
    heap::Slab entry{};
    entry.owner = owner;
    entry.state = heap::make_state(kind, count);
    entry.bytes = bytes;
    entry.length = slabs;
    char* at = reinterpret_cast<char*>(host);
    store(at, entry);
    entry.state = heap::make_state(heap::kTail, 0);
    entry.link = first;
    entry.bytes = entry.length = 0;
    for (u64 i = 1; i < slabs; ++i) std::memcpy(at + i * sizeof entry, &entry, sizeof entry);
}

}  // namespace cunest::transfer
