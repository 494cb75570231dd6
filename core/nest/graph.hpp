// Launches that are recorded once and replayed in order.
//
// A node keeps its padded size of shared memory, and not the content of the slot which that names.
// So a replay is a user of those slots like any launch: it writes the ones that have changed since,
// and later writers wait for it. Where two of its own owners need one slot, it writes in between.
#pragma once

#include <set>

#include "module.hpp"

namespace cunest::core {

class Graph : public std::enable_shared_from_this<Graph> {
public:
    // In place of `Module::launch`. The launch's stream is ignored.
    void record(Function& function, Launch& launch);
    // Nothing is recorded after the first. For `once_held`, see `Launch`.
    void launch(Stream stream, const std::function<void()>& once_held = {});

private:
    // A slot's content when the replay starts, and when it has ended.
    struct Use {
        u32 first, last;
    };

    std::mutex mutex_;
    std::vector<Step> steps_;
    std::shared_ptr<Replay> replay_;
    std::vector<Nest*> nests_;
    std::set<const Nest*> owners_;  // they are among those
    std::map<std::shared_ptr<Module>, std::map<u32, Use>> slots_;
    std::vector<Keep> kept_;
};

}  // namespace cunest::core
