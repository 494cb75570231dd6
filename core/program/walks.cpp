#include "walks.hpp"

#include <sys/uio.h>
#include <unistd.h>

#include "heaps.hpp"

namespace cunest::core {

void refuse(const Link& link, Error::Kind kind, const std::string& text) {
    std::string place =
        link.extent >= Link::kStorage ? "a container" : "an element that is a pointer";
    if (link.line) {
        place =
            std::string("the pointer visited at ") + link.file + ":" + std::to_string(link.line);
    } else if (link.file) {
        place = "the root";
    }
    throw Error(kind, place + ": " + text);
}

void refuse_field(const Link& link) {
    refuse(link, Error::kArgument,
           "it is no part of the value; give visit the member itself, not a copy of it");
}

std::string place_of(const Tag& tag) {
    if (!tag.line) return "an optional or a variant";
    return std::string("the optional or variant visited at ") + tag.file + ":" +
           std::to_string(tag.line);
}

static const u64 first_break = u64(sbrk(0));

HostMemory::HostMemory(const program::CpuRuntime* on_cpu)
    : on_cpu_(on_cpu),
      break_start_(first_break),
      break_bytes_(std::max(u64(sbrk(0)), first_break) - first_break) {}

// The system reads the byte, and fails where the program would crash.
void HostMemory::probe(const Link& link, const char* at) {
    char byte;
    const iovec to{&byte, 1}, from{const_cast<char*>(at), 1};
    const bool on_device =
        ProgramHeap::holding(u64(at)) || (on_cpu_ && on_cpu_->is_device_memory(at));
    if (!on_device) {
        // A sandbox may forbid the call, and the pointer is then trusted. gVisor gives 0 for
        // EFAULT.
        const ssize_t read = process_vm_readv(getpid(), &to, 1, &from, 1, 0);
        if (read == 1 || (read < 0 && errno != EFAULT)) return;
    }
    refuse(link, Error::kPointer,
           "the host cannot read " + in_hex(u64(at)) +
               "; the pointer is a device's or was never set, or its count is too large");
}

}  // namespace cunest::core

void cunest::program::refuse_tag(const Tag& tag, u64 members) {
    throw pointer_error(core::place_of(tag) + ": its tag is " + std::to_string(*tag.field) +
                        ", but must be below " + std::to_string(members) +
                        "; it was overwritten, or never set");
}

void cunest::program::require_distinct(const std::string* keys, u64 count) {
    std::vector<std::pair<size_t, std::string_view>> sorted(count);
    for (u64 i = 0; i < count; ++i) sorted[i] = {std::hash<std::string>()(keys[i]), keys[i]};
    std::sort(sorted.begin(), sorted.end());
    if (std::adjacent_find(sorted.begin(), sorted.end()) == sorted.end()) return;
    throw data_error(
        "a map or a set has two keys that are the same on a device, which compares their bytes; "
        "put what tells them apart into the key");
}

void cunest::program::refuse_equal_keys(bool is_exact) {
    if (is_exact) throw pointer_error("a map or a set has a key twice; one was overwritten");
    throw data_error(
        "a map or a set has two keys on the device that the host's comparator finds equal, so one "
        "would be lost; have the kernel insert one form of each key");
}
