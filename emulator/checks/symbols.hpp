// The symbol table of a module or of a program.
#pragma once

#include <string_view>
#include <vector>

#include "shadow.hpp"

namespace cunest::cpu {

// `start` counts from where the file is loaded, or from the start of its thread-local block.
struct Symbol : Extent {
    std::string_view name;
    int type;  // STT_OBJECT, STT_FUNC, STT_TLS, ...
};

// Those that the ELF `file` defines, in rising order. Throws std::runtime_error if it is cut short.
std::vector<Symbol> read_symbols(std::string_view file);

inline bool starts_with(std::string_view text, std::string_view prefix) {
    return text.substr(0, prefix.size()) == prefix;
}

}  // namespace cunest::cpu
