// A loaded module or program, and its variables.
#pragma once

#include <mutex>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "shadow.hpp"

namespace cunest::cpu {

// GAP_BYTES of compile/cpu/variables.py: the unused bytes on each side of a variable.
constexpr std::size_t kVariableGap = 1024;

struct Symbol : Extent {
    std::string_view name;  // in the file, where a NUL follows it
    int type;               // STT_OBJECT, STT_FUNC, STT_TLS, ...

    bool starts_with(std::string_view prefix) const { return name.rfind(prefix, 0) == 0; }
};

// Those that the ELF `file` defines, in rising order. Throws std::runtime_error if it is cut short.
std::vector<Symbol> read_symbols(const std::string& file);

// In rising order.
struct Objects : std::vector<Object> {
    // The one that holds `p`, or else the closest within `reach`, or null.
    const Object* find(Address p, std::size_t reach = 0) const;
};

struct BinaryRecords;

// Thread-local symbols, such as shared variables, have their offset in the thread's block for an
// address.
struct Binary {
    Binary(std::vector<Symbol> in_file, Address base);

    // 0 if there is no such symbol.
    Address address_of(std::string_view name) const;
    // Of a module: the first word of its context.
    Address arena_base() const { return *reinterpret_cast<Address*>(address_of("cunest_context")); }
    const Object* device_or_managed(Address p, std::size_t reach = 0) const {
        return device.find(p, reach) ?: managed.find(p, reach);
    }

    Extent extent;
    std::vector<Symbol> symbols;
    Objects device, managed, shared;
    const std::string* file = nullptr;               // for each `Site` in it
    mutable std::shared_ptr<BinaryRecords> records;  // see races.hpp
    mutable std::once_flag is_watched;

private:
    std::unordered_map<std::string_view, Address> addresses_;
};

}  // namespace cunest::cpu
