// The start of every .cu file that `cunest check` builds.
//
// `kernel<<<shape>>>(args)` becomes `(configure(shape), kernel(args))`, and a kernel's body moves
// into a function that the kernel launches. So C++ itself resolves the call and copies each
// argument once, as with nvcc.
#pragma once

#include "cuda.hpp"

#pragma GCC visibility push(default)
extern "C" {
void cunest_check_configure(dim3 grid, dim3 block, size_t shared = 0,
                            cudaStream_t stream = nullptr);
void cunest_check_launch(const char* name, const cunest::cpu::Entry* entry,
                         const cunest::cpu::Argument* arguments, unsigned count);
bool cunest_check_on_device();
}
#pragma GCC visibility pop

namespace cunest::cpu {

template <class Signature>
struct Stub;

template <class... P>
struct Stub<void(P...)> {
    // Takes only the addresses of the arguments: cudaLaunchKernel calls a kernel without any.
    template <class... A>
    static void launch(const char* name, void (*body)(P...), Entry entry, A&... values) {
        entry.body = reinterpret_cast<void (*)()>(body);
        Argument arguments[] = {
            {(const void*)__builtin_addressof(values), sizeof(typename Parameter<P>::Stored), 0,
             std::is_reference_v<P>}...,
            {}};
        for (unsigned i = 0; i < sizeof...(P); ++i)
            arguments[i].offset = Caller<void(P...)>::offset(i);
        cunest_check_launch(name, &entry, arguments, sizeof...(P));
    }
};

}  // namespace cunest::cpu
