// Asking the host for slabs while the kernel runs.
//
// One thread of a nest asks at a time, under `Nest::lock`. Nobody blocks on that lock, and `free`
// never needs it, so other threads go on freeing and reusing memory during the wait.
#pragma once

#include "spares.cuh"

namespace cunest::heap {

// Until it has grown past this, a nest may waste what it has.
constexpr u32 kSmallNestSlabs = (8 << 20) / kSlabBytes;

// With it, the host grants less ahead of demand. That costs some speed, so only containers tell it,
// and only in a launch of more threads than a GPU runs at a time.
// Called before a slow path's loop: working it out within the loop would take registers.
CUNEST_HOT void note_progress(Nest* nest, bool compact) {
    const bool tells = compact && grid_threads() >= 1 << 19;
    store(&nest->progress, tells ? u64(block_rank()) << 32 | grid_blocks() : 0);
}

// Whether asking for `slabs` again is pointless.
CUNEST_HOT bool was_refused(Nest* nest, u32 slabs) {
    const u64 refusal = load(&nest->refusal);
    return u32(refusal) && slabs >= u32(refusal) &&
           refusal >> 32 == load_host(&cunest_context.mailroom->generation);
}

// Sends the request, unless one that timed out is still open. True once the answer is in.
CUNEST_HOT bool await_answer(Nest* nest, u32 slabs) {
    Mailbox* box = mailbox_of(nest);
    u32 asked = load_host(&box->asked);
    if (asked == load_host(&box->installed)) {
        store_host(&box->wanted, slabs);
        store_host(&box->progress, load(&nest->progress));
        __threadfence_system();  // the host reads those once it sees `asked`
        store_host(&box->asked, ++asked);
        __threadfence_system();  // and reads `asked` once it hears the bell
        const u32 bell = (slab_of(nest) - kFirstControlSlab) / kMailboxesPerBell;
        store_host(&cunest_context.mailroom->bells[bell], u8(1));
    }
    const u64 deadline =
        nanoseconds() + load_host(&cunest_context.mailroom->patience) * 1'000'000ull;
    while (load_host(&box->answered) != asked) {
        if (nanoseconds() > deadline) {
            store_host(&box->timed_out, 1u);
            return false;
        }
        pause();
    }
    __threadfence_system();  // the grant was written before `answered`
    store_host(&box->installed, asked);
    return true;
}

CUNEST_HOT void install_pages(Nest* nest, const Grant* grant, Run run) {
    bool use_home_page = load_host(&grant->use_home_page);
    u32 next_page = load_host(&grant->first_page);
    const u32 last = (run.first + run.length - 1) >> kZoneShift;
    for (u32 zone = run.first >> kZoneShift; zone <= last; ++zone) {
        if (load(&nest->pages[zone])) continue;
        const u32 slab = use_home_page ? slab_of(nest) : next_page++;
        use_home_page = false;
        u64* words = at_offset<u64>(slab_offset(slab));
        CUNEST_ROLLED
        for (u32 i = 0; i < sizeof(Page) / sizeof(u64); ++i) words[i] = 0;
        fence();  // whoever finds the page must find it empty
        store(&nest->pages[zone], slab);
    }
    if (last / 64 >= load(&nest->zone_words)) store(&nest->zone_words, last / 64 + 1);
    fence();  // whoever finds one of the new slabs must find its page
}

// Asks for `slabs` adjacent slabs, unless the lock has moved since it was `turn`: then another
// thread has just asked, and the caller should look again. What the host grants becomes spare,
// but for the first `keep` slabs. Gives the first of those, or kNone.
CUNEST_HOT u32 grow(Nest* nest, u32 turn, u32 slabs, u32 keep) {
    if (turn & 1 || compare_swap(&nest->lock, turn, turn + 1) != turn) return kNone;
    const u64 generation = u64(load_host(&cunest_context.mailroom->generation)) << 32;
    const Mailbox* box = mailbox_of(nest);
    u32 kept = kNone;
    if (!await_answer(nest, slabs)) {
        store(&nest->no_optional_growth, 1u);
        // Reread: launches that were queued during the wait must not each start another.
        store(&nest->refusal, u64(load_host(&cunest_context.mailroom->generation)) << 32 | 1);
    } else if (const u32 count = load_host(&box->grant.count)) {
        const u32 first = load_host(&box->grant.first);
        install_pages(nest, &box->grant, {first, count});
        store(&nest->growing_launch, launch_number());
        const u32 held = load(&nest->held) + count;
        store(&nest->held, held);
        if (held > kSmallNestSlabs) store(&nest->saves_spares, 1u);
        if (keep > count) keep = 0;
        if (keep) kept = first;
        add_spares(nest, first + keep, count - keep);
    } else if (const u32 wanted = load_host(&box->wanted)) {
        store(&nest->refusal, generation | wanted);
    } else {
        store(&nest->no_optional_growth, 1u);
    }
    __threadfence_system();  // the next holder must see the new slabs, and the mailbox as it is now
    fetch_add(&nest->lock, 1u);
    return kept;
}

}  // namespace cunest::heap
