// The call through which Python launches a module's kernel.
#include <cstdio>
#include <cstring>

#include "checks/nests.hpp"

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
