// The C library's functions that read strings for output. A kernel's printf is held back until the
// host next waits for the device, as in CUDA, so that a program's lines come in the same order.
#include <cstdarg>
#include <cstdio>
#include <ostream>

#include "../executor/printing.hpp"
#include "access.hpp"
#include "hosted.hpp"
#include "memory.hpp"
#include "state.hpp"

extern "C" [[noreturn]] void __assert_fail(const char*, const char*, unsigned,
                                           const char*) noexcept;

namespace cunest::cpu::program {
namespace {

constexpr std::size_t kMostHeld = 1 << 20;

struct Held {
    std::mutex lock;
    std::string text;
};

// The parent prints what was held when it forked.
const int at_fork = pthread_atfork(nullptr, nullptr, [] { forever<Held>().text.clear(); });

// With a precision, the text needs no terminator.
void reads_string(const char* text, const char* call, bool terminated = true) {
    if (!text) return;
    const bool whole = terminated && cuda_memory.open(Address(text), 1);
    check_access({Address(text), whole ? std::strlen(text) + 1 : 1, Use::kCopyFrom, call});
}

// The pointers that a format's `%s` conversions read.
void check_strings(const char* format, va_list given, const char* call) {
    if (!is_checking()) return;
    va_list args;
    va_copy(args, given);
    for (const char* at = format; (at = std::strchr(at, '%')); ++at) {
        const char* end = at + 1 + std::strspn(at + 1, "-+ #0123456789.*hlLqjzt'");
        for (const char* flag = at; flag < end; ++flag) {
            if (*flag == '*') va_arg(args, int);
        }
        if (*end == 's') {
            reads_string(va_arg(args, const char*), call, std::find(at, end, '.') == end);
        } else if (*end && std::strchr("aAeEfFgG", *end) && end[-1] != 'L') {
            va_arg(args, double);
        } else if (*end && std::strchr("cdiouxXp", *end)) {
            va_arg(args, long);
        } else if (*end != '%') {
            break;
        }
        at = end;
    }
    va_end(args);
}

int hold(const std::string& text) {
    std::unique_lock guard(forever<Held>().lock);
    const bool full = (forever<Held>().text += text).size() > kMostHeld;
    guard.unlock();
    if (full) print_kernel_output();
    return int(text.size());
}

}  // namespace

void print_kernel_output() {
    std::lock_guard guard(forever<Held>().lock);
    std::string& text = forever<Held>().text;
    if (!text.empty()) std::fwrite(text.data(), 1, text.size(), stdout);
    text.clear();
}

CUNEST_EXPORT int __wrap_printf(const char* format, ...) {
    va_list args;
    va_start(args, format);
    check_strings(format, args, "printf");
    const int result = on_device() ? hold(formatted(format, args)) : std::vprintf(format, args);
    va_end(args);
    return result;
}

CUNEST_EXPORT int __wrap_fprintf(std::FILE* file, const char* format, ...) {
    va_list args;
    va_start(args, format);
    check_strings(format, args, "fprintf");
    const int result = std::vfprintf(file, format, args);
    va_end(args);
    return result;
}

CUNEST_EXPORT int __wrap_puts(const char* text) {
    reads_string(text, "puts");
    return std::puts(text);
}

CUNEST_EXPORT int __wrap_fputs(const char* text, std::FILE* file) {
    reads_string(text, "fputs");
    return std::fputs(text, file);
}

// std::ostream::write
CUNEST_EXPORT std::ostream& __wrap__ZNSo5writeEPKcl(std::ostream& stream, const char* from,
                                                    long bytes) {
    if (bytes > 0) check_access({Address(from), std::size_t(bytes), Use::kCopyFrom, "write"});
    return stream.write(from, bytes);
}

// operator<<(std::ostream&, const char*)
CUNEST_EXPORT std::ostream& __wrap__ZStlsISt11char_traitsIcEERSt13basic_ostreamIcT_ES5_PKc(
    std::ostream& stream, const char* text) {
    reads_string(text, "operator<<");
    return stream << text;
}

CUNEST_EXPORT void __wrap___assert_fail(const char* condition, const char* file, unsigned line,
                                        const char* function) {
    if (!on_device()) __assert_fail(condition, file, line, function);
    const Builtins& builtins = Worker::running()->builtins();
    const Index block = *builtins.block, thread = *builtins.thread;
    std::fprintf(stderr, "%s:%u: block: [%u,%u,%u], thread: [%u,%u,%u] Assertion `%s` failed.\n",
                 file, line, block.x, block.y, block.z, thread.x, thread.y, thread.z, condition);
    kill_kernel(cudaErrorAssert);
}

}  // namespace cunest::cpu::program
