#include "hosted.hpp"

#include "../checks/races.hpp"
#include "findings.hpp"
#include "image.hpp"
#include "state.hpp"

namespace cunest::cpu::program {
namespace {

Extent arena_extent() {
    const Address base = hosted() ? hosted()->state().arena : 0;
    return {base, base ? Arena::kBytes : 0};
}

Block with_history(const Arena& arena, Object object) {
    const History history = arena.valid_history(object.start);
    Block block{object, 0, history.allocated ? "malloc or new" : "a nest", history.allocated};
    if (object.freed) block.releaser = "free", block.freed_at = history.freed;
    return block;
}

}  // namespace

Arena arena() { return Arena::at_base(is_checking() ? arena_extent().start : 0); }
bool in_arena(Address p) { return arena_extent().holds(p); }

std::optional<Block> arena_block(Address p) {
    if (!in_arena(p)) return std::nullopt;
    if (!hosted()->has_entry(p)) return std::nullopt;
    const Object object = Arena{{arena_extent()}}.find(p);
    if (object.space == Space::kNone) return std::nullopt;
    return with_history(arena(), object);
}

std::vector<Block> live_arena_blocks() {
    static std::vector<Block>& blocks = *new std::vector<Block>;
    if (!hosted()) return {};
    hosted()->for_each_block([](Word address, Word size) {
        blocks.push_back(with_history(arena(), {{address, size}, Space::kHeap}));
    });
    return std::exchange(blocks, {});
}

CUNEST_EXPORT void cunest_cpu_allocated(const void* block, Word bytes) {
    arena_checks->allocated({Address(block), bytes}, here());
    if (races) races->forget({Address(block), bytes});
}

// The heap traps on a bad pointer just after this.
CUNEST_EXPORT void cunest_cpu_freed(const void* pointer) {
    if (races) races->settle();
    const Address p = Address(pointer);
    const std::optional<Block> block = arena_block(p);
    if (block && block->start == p && !block->freed) return arena_checks->freed(p, here());
    report_bad_free(p, "free or delete");
    kill_kernel(cudaErrorLaunchFailure);
}

}  // namespace cunest::cpu::program
