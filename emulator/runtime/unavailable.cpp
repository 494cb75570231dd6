// The end of a run that reaches a call of one of NVIDIA's libraries.
#include "findings.hpp"
#include "state.hpp"

CUNEST_EXPORT void cunest_check_unavailable(const char* function) {
    const std::string reason = std::string(function) + " is not supported on the CPU";
    cunest::cpu::program::give_up(reason.c_str());
}
