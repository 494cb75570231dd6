// What only modules need: the call through which Python launches a kernel, and its printf.
#include <cstdio>
#include <cstring>

#include "../checks/nests.hpp"
#include "printing.hpp"

using namespace cunest::cpu;

CUNEST_EXPORT bool cunest_cpu_launch(const Request* request, Fault* fault) {
    // The driver allows this much, and kernels load vectors from it with aligned moves.
    alignas(256) char params[32768];
    std::memcpy(params, request->params, request->entry->param_bytes);
    Launch launch{*request};
    launch.params = params;
    launch.fault = fault;
    if (launch.checks) launch.observer = &nest_observer();
    const bool passed = run(launch);
    std::fflush(stdout);
    return passed;
}

int cunest_cpu_print(const char* format, va_list args) {
    const std::string text = formatted(format, args);
    return int(std::fwrite(text.data(), 1, text.size(), stdout));
}
