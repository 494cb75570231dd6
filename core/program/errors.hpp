#pragma once

#include <cunest/host/errors.hpp>

#include "core/error.hpp"

namespace cunest::core {

// Gives `call()`, and throws the core's errors as those that a program knows.
template <class Call>
auto translating_errors(Call call) {
    try {
        return call();
    } catch (const Error& failure) {
        const char* text = failure.what();
        if (failure.kind == Error::kMemory) throw out_of_memory(text);
        if (failure.kind == Error::kPointer) throw pointer_error(text);
        if (failure.kind == Error::kData) throw data_error(text);
        if (failure.kind == Error::kArgument) throw argument_error(text);
        if (failure.kind == Error::kKernel) throw kernel_error(text);
        if (failure.kind == Error::kClosed) throw closed_error(text);
        throw error(text);
    }
}

}  // namespace cunest::core
