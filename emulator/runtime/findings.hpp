// The facts of each fault, as lines of JSON. cunest/check/ turns them into a report.
#pragma once

#include <string>

#include "../checks/traces.hpp"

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
    Finding& site(const char* name, const Site* site);
    Finding& block(const Block& block);
    // `space` is what the memory is, such as "shared" or "host". A variable of the program gets its
    // offset too, which leads to its name.
    Finding& object(const char* space, Extent extent);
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

// Once a kernel has died the device refuses all work, and what follows would only be its echo.
void mute_findings(bool muted);

// The program cannot be checked any further.
[[noreturn]] void give_up(const char* reason, const Site* site = nullptr);

}  // namespace cunest::cpu::program
