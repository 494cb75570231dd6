// The state of one worker's shared memory.
#pragma once

#include <optional>

#include "../executor/worker.hpp"
#include "binary.hpp"

namespace cunest::cpu {

class SharedMemory {
public:
    void begin_launch(const Worker& worker) {
        const Binary& binary = *worker.launch().binary;
        const Address base = Address(worker.builtins().thread) - binary.address_of("threadIdx");
        variables_ = binary.shared;
        for (Object& variable : variables_) variable.start += base, variable.shadow = &statics;
        opened_.clear();
        statics = {};
        if (!variables_.empty()) {
            const Address first = variables_.front().start - kVariableGap;
            const std::size_t size = variables_.back().end() + kVariableGap - first;
            static_states_.assign(size, kWritten);
            static_states_.resize(size + 16, kClosed);
            statics = {{first, size}, static_states_.data()};
        }
        for (const Object& variable : variables_) {
            statics.poison(variable);
            statics.set({variable.start - kVariableGap, variable.size + 2 * kVariableGap}, kClosed);
        }

        constexpr std::size_t kBytes = kSharedMargin + kMaxShared + kSharedMargin;
        if (dynamic.states) dynamic.set(launch_bytes_, kClosed);
        dynamic_states_.resize(kBytes + 16, kClosed);
        launch_bytes_ = {Address(worker.dynamic_shared()), worker.launch().shared};
        dynamic = {{launch_bytes_.start - kSharedMargin, kBytes}, dynamic_states_.data()};
    }

    void begin_block() {
        for (const Extent& variable : opened_) statics.poison(variable);
        dynamic.poison(launch_bytes_);
    }

    bool holds(Address p) const { return statics.holds(p) || dynamic.holds(p); }
    // None for the other thread-local data that lies between the variables, such as threadIdx.
    std::optional<Object> find(Address p) {
        if (dynamic.holds(p))
            return Object{launch_bytes_, Space::kDynamicShared, nullptr, &dynamic};
        const Object* variable = variables_.find(p, kVariableGap + 1);
        if (!variable) return std::nullopt;
        if (*statics.at(variable->start) == kClosed) {
            statics.set(opened_.emplace_back(*variable), kUnwritten);
        }
        return *variable;
    }

    // A variable is closed until the launch first touches it, so that each block has to reset only
    // the variables of its own kernel.
    Shadow statics, dynamic;

private:
    Objects variables_;
    Extent launch_bytes_;  // the part of `dynamic` that the launch asked for
    std::vector<Extent> opened_;
    std::vector<unsigned char> static_states_, dynamic_states_;
};

}  // namespace cunest::cpu
