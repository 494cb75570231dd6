// `program NAME` runs the case of that name, in a process of its own.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>

inline std::map<std::string, void (*)()>& cases() {
    static std::map<std::string, void (*)()> all;
    return all;
}

#define CASE(name)                                                \
    static void name();                                           \
    static const bool name##_is_listed = (cases()[#name] = name); \
    static void name()

#define CHECK(...) check((__VA_ARGS__), #__VA_ARGS__, __FILE__, __LINE__)

inline void check(bool holds, const char* text, const char* file, int line) {
    if (holds) return;
    std::fprintf(stderr, "%s:%d: failed: %s\n", file, line, text);
    std::_Exit(1);
}

// Whether `call` throws an `Error` that says `words`.
template <class Error, class Call>
bool throws(const char* words, Call call) {
    try {
        call();
    } catch (const Error& error) {
        if (std::strstr(error.what(), words)) return true;
        std::fprintf(stderr, "it said: %s\n", error.what());
    }
    return false;
}

// Makes this thread's `operator new` fail once, after so many calls for 1 KiB or more. A negative
// number ends that.
void fail_new_after(long calls);
// How many blocks from `operator new` the process has.
long live_host_blocks();
