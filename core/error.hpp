// What the core throws, and how a host breaks off a wait.
#pragma once

#include <cxxabi.h>

#include <cstdio>
#include <cstdlib>
#include <cunest/heap/lookup.hpp>
#include <cunest/map_layout.hpp>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

#include "emulator/module.hpp"

namespace cunest::core {

using detail::i64;
using detail::u16;
using detail::u32;
using detail::u64;
using detail::u8;

struct Error : std::runtime_error {
    // The name of its class in the manual.
    using Kind = std::string_view;
    static constexpr Kind kOther = "Error", kArgument = "ArgumentError", kClosed = "ClosedError",
                          kCompile = "CompileError", kData = "DataError", kKernel = "KernelError",
                          kMemory = "OutOfMemory", kPointer = "PointerError",
                          kSchema = "SchemaError";

    Error(Kind kind, const std::string& message) : runtime_error(message), kind(kind) {}

    Kind kind;
};

// The device could not meet a request that the nest's limit allows. Other nests may make room.
struct DeviceFull : Error {
    explicit DeviceFull(const std::string& message) : Error(kMemory, message) {}
};

struct KernelError : Error {
    KernelError(std::string fault, const std::string& message)
        : Error(kKernel, message), fault(std::move(fault)) {}

    std::string fault;  // such as "double-free"
    std::string file;   // with `line`, if the kernel itself has said where
    u32 line = 0;
    // What the CPU knows beyond the message. Finding the source lines is left to the host.
    std::string kernel;
    std::optional<cpu::KernelFault> on_cpu;
};

struct Interrupted : std::exception {};

// While one lives, its thread's long waits and walks call `check` now and then, which may throw
// `Interrupted`. With a null `check` they run to their end.
class Interruptible {
public:
    explicit Interruptible(void (*check)()) : outer_(std::exchange(current(), check)) {}
    Interruptible(const Interruptible&) = delete;
    ~Interruptible() { current() = outer_; }

    static bool is_on() { return current(); }
    static void check() {
        if (current()) current()();
    }

private:
    using Check = void (*)();
    static Check& current();

    const Check outer_;
};

inline std::string with_commas(u64 number) {
    std::string text = std::to_string(number);
    for (int at = int(text.size()) - 3; at > 0; at -= 3) text.insert(at, ",");
    return text;
}

inline std::string demangled(const std::string& symbol) {
    if (symbol.rfind("_Z", 0) != 0) return symbol;  // the name `f` would become `float`
    const std::unique_ptr<char, void (*)(void*)> name(
        abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr), std::free);
    return name ? name.get() : symbol;
}

// Such as a thread's index: "(1, 0, 0)".
inline std::string triple(const u32 (&n)[3]) {
    using std::to_string;
    return "(" + to_string(n[0]) + ", " + to_string(n[1]) + ", " + to_string(n[2]) + ")";
}

inline std::string in_hex(u64 number) {
    char text[20];
    std::snprintf(text, sizeof text, "0x%llx", number);
    return text;
}

}  // namespace cunest::core
