#pragma once

#include <cstdlib>
#include <map>

#include "core/process.hpp"

namespace cunest::test {

using namespace core;

inline std::map<std::string, void (*)()> all_tests;

#define TEST(name)                                                       \
    void name();                                                         \
    const bool name##_is_listed = all_tests.emplace(#name, name).second; \
    void name()

#define CHECK(...) \
    ((__VA_ARGS__) \
         ? void()  \
         : (std::fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #__VA_ARGS__), std::abort()))

// Whether `call` throws an error of that kind which has those words.
template <class Call>
bool fails(Error::Kind kind, const char* words, Call call) {
    try {
        call();
    } catch (const Error& error) {
        std::fprintf(stderr, "caught: %s\n", error.what());
        return error.kind == kind && std::string(error.what()).find(words) != std::string::npos;
    }
    return false;
}

template <class Condition>
bool eventually(Condition holds) {
    for (int tries = 0; tries < 10'000 && !holds(); ++tries) {
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    return holds();
}

}  // namespace cunest::test
