// The operations in which the lanes of a warp meet.
#include <algorithm>

#include "../checks/traces.hpp"
#include "worker.hpp"

namespace cunest::cpu {
namespace {

template <class Visit>
void for_each_bit(unsigned bits, Visit visit) {
    for (; bits; bits &= bits - 1) visit(unsigned(__builtin_ctz(bits)));
}

Word combine(WarpOp op, Word a, Word b) {
    switch (op) {
        case WarpOp::kAdd:
            return a + b;
        case WarpOp::kMin:
            return std::min<long long>(a, b);
        case WarpOp::kMax:
            return std::max<long long>(a, b);
        case WarpOp::kAnd:
            return a & b;
        case WarpOp::kXor:
            return a ^ b;
        default:
            return a | b;
    }
}

// Gives each lane of `group` the set of those that brought the same value.
void match(Fiber* const* lanes, unsigned group) {
    while (group) {
        const Word value = lanes[__builtin_ctz(group)]->value;
        unsigned same = 0;
        for_each_bit(group, [&](unsigned i) { same |= unsigned(lanes[i]->value == value) << i; });
        for_each_bit(same, [&](unsigned i) { lanes[i]->result = same; });
        group &= ~same;
    }
}

}  // namespace

Word Worker::warp(WarpOp op, unsigned mask, Word value, unsigned source) {
    Fiber& self = *fiber_;
    const unsigned number = self.thread / kWarpSize, bit = 1u << self.thread % kWarpSize;
    if (op == WarpOp::kBallot) value = value ? bit : 0;
    if (!(mask & bit) && launch_->observer) launch_->observer->mask_lacks_caller(mask);
    mask |= bit;
    if (watcher && mask != bit) watcher->stop();
    if ((mask & warps_[number].live) == bit) {
        if (watcher && mask != bit && !in_heap()) watcher->sync_warp(number, mask);
        return op == WarpOp::kMatch ? bit : value;
    }

    self.op = op;
    self.mask = mask;
    self.value = value;
    self.source = source;
    parked_[self.thread] = &self;
    warps_[number].waiting |= bit;
    complete_warp_op(number, mask);
    park();
    return self.result;
}

// Results are worked out here for all lanes, since one may go on to its next operation before
// another has woken.
void Worker::complete_warp_op(unsigned number, unsigned mask) {
    Warp& warp = warps_[number];
    const unsigned group = mask & warp.live;
    if (group & ~warp.waiting) return;
    Fiber* const* lanes = parked_ + number * kWarpSize;
    bool agree = true;
    for_each_bit(group, [&](unsigned i) { agree &= (lanes[i]->mask & warp.live) == group; });
    if (!agree) return;

    const Fiber& first = *lanes[__builtin_ctz(group)];
    if (first.op == WarpOp::kShuffle) {
        for_each_bit(group, [&](unsigned i) {
            lanes[i]->result = lanes[group >> lanes[i]->source & 1 ? lanes[i]->source : i]->value;
        });
    } else if (first.op == WarpOp::kMatch) {
        match(lanes, group);
    } else {
        Word total = first.value;
        for_each_bit(group & (group - 1),
                     [&](unsigned i) { total = combine(first.op, total, lanes[i]->value); });
        for_each_bit(group, [&](unsigned i) { lanes[i]->result = total; });
    }
    if (watcher && !in_heap()) watcher->sync_warp(number, first.mask);
    warp.waiting &= ~group;
    for_each_bit(group, [&](unsigned i) { ready_.push(lanes[i]); });
}

// A mask of one lane is always a legal answer. Gathering waits until the whole warp has stopped
// somewhere, and groups the lanes that stopped at the same call.
unsigned Worker::active_mask(Word site) {
    if (!launch_->gather) return 1u << fiber_->thread % kWarpSize;
    // Checked code has frame pointers, which tell apart the callers of one function.
    if (launch_->observer) walk_frames([&](Address at) { return (site = site * 31 + at), true; });
    return gather(site);
}

unsigned Worker::gather(Word site) {
    Fiber& self = *fiber_;
    const unsigned number = self.thread / kWarpSize, bit = 1u << self.thread % kWarpSize;
    self.value = site;
    parked_[self.thread] = &self;
    warps_[number].gathering |= bit;
    gathering_ |= 1u << number;
    park();
    return unsigned(self.result);
}

void Worker::complete_gathers() {
    for_each_bit(gathering_, [&](unsigned number) {
        Fiber* const* lanes = parked_ + number * kWarpSize;
        match(lanes, warps_[number].gathering);
        for_each_bit(warps_[number].gathering, [&](unsigned i) { ready_.push(lanes[i]); });
        warps_[number].gathering = 0;
    });
    gathering_ = 0;
    // Lanes that keep gathering must not starve one that polls, nor outlive a fault.
    while (!yielded_.empty()) ready_.push(yielded_.pop());
    leave_if_stopped();
}

}  // namespace cunest::cpu
