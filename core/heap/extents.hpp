// A set of slabs, kept as runs.
#pragma once

#include <iterator>
#include <map>

#include "core/error.hpp"

namespace cunest::core {

class Extents {
public:
    using Runs = std::map<u32, u32>;  // from a run's first slab to its end; no two runs touch

    const Runs& runs() const { return runs_; }

    // None of these slabs may be in the set.
    void add(u32 first, u32 count) {
        if (!count) return;
        auto next = runs_.lower_bound(first);
        u32 end = first + count;
        if (next != runs_.end() && next->first == end) {
            end = next->second;
            next = runs_.erase(next);
        }
        if (next != runs_.begin() && std::prev(next)->second == first) {
            std::prev(next)->second = end;
        } else {
            runs_.emplace_hint(next, first, end);
        }
    }

    // All of these slabs must be in the set.
    void remove(u32 first, u32 count) {
        if (!count) return;
        const auto run = std::prev(runs_.upper_bound(first));
        if (first + count < run->second) runs_.emplace(first + count, run->second);
        if (run->first < first) {
            run->second = first;
        } else {
            runs_.erase(run);
        }
    }

    // How many slabs of the set follow each other from `first` on.
    u32 length_from(u32 first) const {
        const auto next = runs_.upper_bound(first);
        if (next == runs_.begin() || std::prev(next)->second <= first) return 0;
        return std::prev(next)->second - first;
    }

    std::optional<u32> first_fit(u32 count) const {
        for (const auto& [first, end] : runs_) {
            if (end - first >= count) return first;
        }
        return std::nullopt;
    }

private:
    Runs runs_;
};

}  // namespace cunest::core
