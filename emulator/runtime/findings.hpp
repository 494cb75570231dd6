// The facts of each fault, as lines of JSON. cunest/check/ turns them into a report.
#pragma once

#include <string>

#include "../checks/rules.hpp"

namespace cunest::cpu::program {

struct Block;

// Written when it goes out of scope. A repeat from the same place is only counted, and is false.
class Finding {
public:
    Finding(const char* kind, const char* cause, const Site* site = nullptr);
    ~Finding();
    Finding(const Finding&) = delete;

    explicit operator bool() const { return !text_.empty(); }

    Finding& number(const char* name, long long value);
    Finding& text(const char* name, const char* value);
    Finding& index(const char* name, Index value);
    Finding& site(const char* name, const Site* site);
    // Needed only once the kernel has ended.
    Finding& in_kernel(Index thread, Index block);
    Finding& access(const Access& access);
    Finding& object(const std::optional<Object>& object);
    Finding& block(const Block& block);
    // The block that holds `p` or is nearest to it, if there is one.
    Finding& block_at(Address p);
    // Where the live device blocks came from: a null pointer may have been meant for one.
    Finding& live_sites();
    // The allocations that a null pointer in a kernel may have come from.
    Finding& heap_failures();

private:
    Finding& raw(const char* name, const std::string& json);

    std::string text_;
};

// The launch that findings from kernel code belong to.
void begin_kernel(const char* name, const Site* launched_at);
void write_counts();

// Once a kernel has died the device refuses all work, so later faults are only its consequences.
void mute_findings(bool muted);

// The program cannot be checked any further.
[[noreturn]] void give_up(const char* reason, const Site* site = nullptr);

}  // namespace cunest::cpu::program
