#include "variables.hpp"

namespace cunest::cpu {
namespace {

void make_unwritten(const Zone& zone, Extent range) {
    zone.set(range, kUnwritten);
    std::memset(reinterpret_cast<void*>(range.start), kPoison, range.size);
}

}  // namespace

const Extent* Extents::near(Address p, std::size_t reach) const {
    const Extent* after =
        std::upper_bound(begin(), end(), p, [](Address p, const Extent& e) { return p < e.start; });
    const Extent* best = after == end() ? nullptr : after;
    if (after != begin() && (!best || after[-1].distance(p) <= best->distance(p))) best = after - 1;
    return best && (best->holds(p) || best->distance(p) < reach) ? best : nullptr;
}

void SharedWatch::begin_launch(const Worker& worker, const SharedLayout& layout) {
    variables_ = layout.variables;
    base_ = Address(worker.builtins().thread) - layout.thread_index;
    opened_.clear();
    statics = {};
    if (variables_.count) {
        const Address first = base_ + variables_.begin()->start - kVariableGap;
        const std::size_t size = base_ + variables_.end()[-1].end() + kVariableGap - first;
        // What lies between the gaps is other thread-local data, such as threadIdx.
        static_states_.assign(size, kWritten);
        static_states_.resize(size + 16, kClosed);
        statics = {{first, size}, static_states_.data()};
        for (const Extent& variable : variables_) {
            const Extent range = place(variable);
            statics.set({range.start - kVariableGap, range.size + 2 * kVariableGap}, kClosed);
            std::memset(reinterpret_cast<void*>(range.start), kPoison, range.size);
        }
    }

    constexpr std::size_t kWatched = kSharedMargin + kMaxShared + kSharedMargin;
    if (dynamic.states) dynamic.set(asked_, kClosed);
    dynamic_states_.resize(kWatched + 16, kClosed);
    asked_ = {Address(worker.dynamic_shared()), worker.launch().shared};
    dynamic = {{asked_.start - kSharedMargin, kWatched}, dynamic_states_.data()};
}

void SharedWatch::begin_block() {
    for (const Extent& range : opened_) make_unwritten(statics, range);
    make_unwritten(dynamic, asked_);
}

SharedWatch::Verdict SharedWatch::check(Address p, std::size_t bytes, Use use) {
    const Zone& zone = dynamic.holds(p) ? dynamic : statics;
    Verdict verdict{Verdict::kFine, asked_};
    if (&zone == &statics) {
        verdict.variable = variables_.near(p - base_, kVariableGap + 1);
        if (!verdict.variable) return verdict;
        verdict.object = place(*verdict.variable);
        if (*zone.at(verdict.object.start) == kClosed) {
            zone.set(verdict.object, kUnwritten);
            opened_.push_back(verdict.object);
        }
    }
    if (!zone.open(p, bytes)) {
        verdict.fault = Verdict::kOutOfBounds;
    } else if (use == Use::kWrite) {
        zone.set({p, bytes}, kWritten);
    } else if (use == Use::kRead && zone.unwritten(p, bytes)) {
        verdict.fault = Verdict::kUnwritten;
    }
    return verdict;
}

}  // namespace cunest::cpu
