#pragma once

#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <string>

#include "cunest/cpu/abi.hpp"

namespace cunest::cpu {

// A kernel's printf formats first, so that a bad `%s` faults while no stream is locked.
inline std::string formatted(const char* format, va_list args) {
    probe_stack();
    va_list again;
    va_copy(again, args);
    std::string text(std::max(std::vsnprintf(nullptr, 0, format, again), 0), '\0');
    va_end(again);
    std::vsnprintf(text.data(), text.size() + 1, format, args);
    return text;
}

}  // namespace cunest::cpu
