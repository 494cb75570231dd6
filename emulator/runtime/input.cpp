// The library's functions that store what they read, which must not be given device memory.
#include <cstdarg>
#include <cstdio>
#include <istream>

#include "access.hpp"
#include "memory.hpp"

namespace cunest::cpu::program {
namespace {

// Only CUDA's memory is watched, so the size matters only if it is there.
void stores(void* p, std::size_t bytes, const char* call) {
    if (cuda_memory.holds(Address(p))) check_access({Address(p), bytes, Use::kWrite, call});
}

void check_targets(const char* format, va_list given, const char* call) {
    if (std::strchr(format, '$')) return;
    va_list args;
    va_copy(args, given);
    for (const char* at = format; at && (at = std::strchr(at, '%')) && *++at;) {
        if (*at != '%' && *at != '*') stores(va_arg(args, void*), 1, call);
        at += std::strspn(at, "*0123456789hlLqjztm");
        if (*at == '[') {
            at += at[1] == '^' ? 2 : 1;
            at = *at ? std::strchr(at + 1, ']') : at;
        } else if (*at) {
            ++at;
        }
    }
    va_end(args);
}

template <class Scan>
int scan(const char* format, va_list args, const char* call, Scan with) {
    check_targets(format, args, call);
    const int result = with();
    va_end(args);
    return result;
}

}  // namespace

// std::istream::read
CUNEST_EXPORT std::istream& __wrap__ZNSi4readEPcl(std::istream& stream, char* to, long bytes) {
    stores(to, bytes > 0, "read");
    stream.read(to, bytes);
    if (!device_only(Address(to))) stores(to, stream.gcount(), "read");
    return stream;
}

CUNEST_EXPORT char* __wrap_fgets(char* to, int room, std::FILE* file) {
    stores(to, room > 0, "fgets");
    return std::fgets(to, room, file);
}

// glibc's headers rename these by the version of C.
// clang-format off
#define CUNEST_SCANS(prefix)                                                                      \
    CUNEST_EXPORT int __wrap_##prefix##scanf(const char* format, ...) {                           \
        va_list args;                                                                             \
        va_start(args, format);                                                                   \
        return scan(format, args, "scanf", [&] { return std::vscanf(format, args); });            \
    }                                                                                             \
    CUNEST_EXPORT int __wrap_##prefix##fscanf(std::FILE* file, const char* format, ...) {         \
        va_list args;                                                                             \
        va_start(args, format);                                                                   \
        return scan(format, args, "fscanf", [&] { return std::vfscanf(file, format, args); });    \
    }                                                                                             \
    CUNEST_EXPORT int __wrap_##prefix##sscanf(const char* text, const char* format, ...) {        \
        va_list args;                                                                             \
        va_start(args, format);                                                                   \
        return scan(format, args, "sscanf", [&] { return std::vsscanf(text, format, args); });    \
    }
CUNEST_SCANS(__isoc99_)
CUNEST_SCANS(__isoc23_)

// std::istream::operator>>(T&), by the letter of T in a mangled name.
#define CUNEST_EXTRACT(letter, T)                                                                 \
    CUNEST_EXPORT std::istream& __wrap__ZNSirsER##letter(std::istream& stream, T& value) {        \
        stores(&value, sizeof(T), "operator>>");                                                  \
        return stream >> value;                                                                   \
    }
CUNEST_EXTRACT(s, short) CUNEST_EXTRACT(t, unsigned short) CUNEST_EXTRACT(i, int)
CUNEST_EXTRACT(j, unsigned) CUNEST_EXTRACT(l, long) CUNEST_EXTRACT(m, unsigned long)
CUNEST_EXTRACT(x, long long) CUNEST_EXTRACT(y, unsigned long long) CUNEST_EXTRACT(f, float)
CUNEST_EXTRACT(d, double)
// clang-format on

}  // namespace cunest::cpu::program
