// The order of a nest's work, its owner, its growth and its release. Kernels here touch plain
// variables, so ThreadSanitizer reports any two that the core fails to order.
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>

#include "stand_in.hpp"

namespace cunest::test {
namespace {

template <class Work>
void on_threads(int count, Work work) {
    std::vector<std::thread> threads;
    for (int number = 0; number < count; ++number) threads.emplace_back(work, number);
    for (std::thread& thread : threads) thread.join();
}

// What `await_answer` of heap/growth.cuh does.
u32 ask_for_slabs(heap::Mailroom& room, u32 nest, u32 slabs) {
    heap::Mailbox& box = room.boxes[nest - heap::kFirstControlSlab];
    const u32 asked = box.installed + 1;
    box.wanted = slabs;
    __atomic_store_n(&box.asked, asked, __ATOMIC_RELEASE);
    const u32 bell = (nest - heap::kFirstControlSlab) / heap::kMailboxesPerBell;
    __atomic_store_n(&room.bells[bell], 1, __ATOMIC_SEQ_CST);
    CHECK(eventually([&] { return __atomic_load_n(&box.answered, __ATOMIC_ACQUIRE) == asked; }));
    box.installed = asked;
    return box.grant.count;
}

}  // namespace

TEST(work_on_shared_nests_is_ordered_across_streams_and_threads) {
    Bench bench;
    const std::shared_ptr<Nest> nests[] = {bench.context.open_nest({}), bench.context.open_nest({}),
                                           bench.context.open_nest({})};
    int counts[3] = {};
    on_threads(6, [&](int number) {
        const int a = number % 3, b = (number + 1 + number / 3) % 3;
        for (int turn = 0; turn < 200; ++turn) {
            const Stream streams[] = {kDefaultStream, kPerThreadStream, Stream(100 + number)};
            bench.run({nests[a].get(), nests[b].get()}, streams[turn % 3], [&, a, b](u32 owner) {
                CHECK(owner == nests[a]->heap.slab);
                ++counts[a], ++counts[b];
            });
            if (turn % 40) continue;
            const Hold hold = nests[a]->hold_idle();
            CHECK(counts[a] > turn);
        }
    });
    bench.context.synchronize();
    CHECK(counts[0] == 800 && counts[1] == 800 && counts[2] == 800);
}

TEST(separate_nests_do_not_wait_for_each_other) {
    Bench bench;
    const auto first = bench.context.open_nest({}), second = bench.context.open_nest({});
    int ran[2] = {};
    bench.device.pause(100);
    bench.run({first.get()}, 100, [&](u32) { ++ran[0]; });
    bench.run({second.get()}, 200, [&](u32) { ++ran[1]; });
    second->hold_idle();
    CHECK(!first->is_settled() && ran[0] == 0 && ran[1] == 1);
    bench.device.resume();
    first->hold_idle();
    CHECK(ran[0] == 1);
}

TEST(more_owners_than_slots_are_kept_apart) {
    Bench bench;
    std::vector<std::shared_ptr<Nest>> nests;
    for (int i = 0; i < 200; ++i) nests.push_back(bench.context.open_nest({}));
    std::atomic<int> right{0};
    on_threads(4, [&](int number) {
        std::minstd_rand random(number + 1);
        for (int turn = 0; turn < 500; ++turn) {
            Nest* nest = nests[random() % nests.size()].get();
            const u32 sizes[] = {0, 0, 1, 4096, 4100, 227 << 10};
            const auto body = [&, nest](u32 owner) { right += owner == nest->heap.slab; };
            bench.run({nest}, 100 + random() % 8, body, sizes[random() % 6]);
        }
    });
    bench.context.synchronize();
    CHECK(right == 2000);
}

TEST(a_launch_that_cunest_did_not_make_gets_the_default_heap) {
    Bench bench(true);
    const auto nest = bench.context.open_nest({});
    const u32 default_owner = bench.context.default_heap()->heap.slab;
    int right = 0;
    for (u32 shared = 0; shared < 300; ++shared) {
        bench.run({nest.get()}, 0, [&](u32 owner) { right += owner == nest->heap.slab; }, shared);
        for (u32 near = shared; near < shared + 130; near += 1 + near % 5) {
            bench.run({}, 0, [&](u32 owner) { CHECK(owner == default_owner); }, near);
        }
        bench.device.synchronize(0);
    }
    CHECK(right == 300);
}

TEST(a_captured_launch_keeps_its_owner_and_may_grow_with_no_word_from_the_host) {
    Bench bench;
    const auto captured = bench.context.open_nest({});
    bench.run({captured.get()}, kCaptured, [](u32) {});
    const u32 size = Bench::last_config.padding;
    bench.device.synchronize(kCaptured);
    for (int turn = 0; turn < 200; ++turn) {
        const auto other = bench.context.open_nest({});
        bench.run({other.get()}, turn % 7 ? 0 : kCaptured, [](u32) {});
        other->hold_idle();
        other->close();
    }
    bench.context.synchronize();
    // A replay is the same launch again, which the core never sees.
    bool has_run = false;
    const auto replay = [&](u32 owner) {
        std::this_thread::sleep_for(std::chrono::milliseconds(50));
        CHECK(owner == captured->heap.slab);
        has_run = ask_for_slabs(bench.context.arena.mailroom, owner, 5) >= 5;
    };
    bench.run({}, 100, replay, size);
    captured->hold_idle();
    CHECK(has_run);
}

TEST(too_many_captured_owners_are_refused_until_one_is_closed) {
    Bench bench;
    std::vector<std::shared_ptr<Nest>> nests;
    const auto capture = [&] { bench.run({nests.back().get()}, kCaptured, [](u32) {}); };
    for (int i = 0; i < 32; ++i) nests.push_back(bench.context.open_nest({})), capture();
    nests.push_back(bench.context.open_nest({}));
    CHECK(fails(Error::kArgument, "32 owners", capture));
    nests[0]->close();
    bench.context.synchronize();
    capture();
    bench.context.synchronize();
}

TEST(padding_costs_no_resident_block) {
    Bench bench;
    std::vector<std::shared_ptr<Nest>> nests;
    for (int i = 0; i < 70; ++i) nests.push_back(bench.context.open_nest({}));
    for (u32 shared : {0u, 56u << 10, (56u << 10) - 10, 113u << 10}) {
        const auto resident = [&](u32 bytes) {
            return bench.device.resident_blocks(bench.function.kernel, 1, bytes);
        };
        for (const auto& nest : nests) {
            bench.run(
                {nest.get()}, 0, [&](u32 owner) { CHECK(owner == nest->heap.slab); }, shared, 1000);
            nest->hold_idle();
            CHECK(resident(bench.kernels.last_shared) == resident(shared));
        }
    }
}

TEST(a_closed_nest_is_released_behind_its_work_with_all_that_it_kept) {
    Bench bench;
    const u64 start = bench.pool.held_bytes();
    auto nest = bench.context.open_nest({});
    Keep argument = std::make_shared<int>(), lender = std::make_shared<int>();
    const std::weak_ptr<const void> kept[] = {argument, lender, bench.module};
    nest->borrow({}, std::move(lender));
    bench.device.pause(100);
    bench.run({nest.get()}, 100, [](u32) {}, 0, 1, std::move(argument));
    nest->close();
    CHECK(fails(Error::kClosed, "closed", [&] { nest->hold_idle(); }));
    nest = nullptr, bench.module = bench.function.module = nullptr;
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    CHECK(bench.pool.held_bytes() > start && !kept[0].expired() && !kept[1].expired() &&
          !kept[2].expired());

    bench.device.resume();
    CHECK(eventually([&] { return kept[0].expired() && kept[1].expired() && kept[2].expired(); }));
    CHECK(bench.pool.held_bytes() == start && bench.kernels.unloaded == 0);
    CHECK(eventually([&] { return bench.context.trim(), bench.kernels.unloaded == 1; }));
}

TEST(kernels_are_granted_slabs_while_threads_open_pin_close_and_trim) {
    Bench bench;
    const u64 start = bench.pool.held_bytes();
    on_threads(4, [&](int number) {
        for (int turn = 0; turn < 60; ++turn) {
            const auto nest =
                bench.context.open_nest(turn % 5 ? std::nullopt : std::optional(1 << 20));
            bench.run({nest.get()}, 100 + number, [&, limited = turn % 5 == 0](u32 owner) {
                const u32 granted = ask_for_slabs(bench.context.arena.mailroom, owner, 20);
                CHECK(limited ? granted < 16 : granted >= 20);
            });
            const Keep pin = turn % 3 ? nullptr : (nest->hold_idle(), nest->pin());
            nest->close();
            if (turn % 16 == number) bench.context.trim();
            bench.context.memory_in_use();
        }
    });
    CHECK(eventually([&] { return bench.pool.held_bytes() == start; }));
}

TEST(a_fault_ends_the_device_and_nests_are_still_released) {
    Bench bench;
    const u64 start = bench.pool.held_bytes();
    const auto nest = bench.context.open_nest({});
    bench.device.pause(0);
    bench.run({nest.get()}, 0, [](u32) { throw KernelError("trap", "it trapped; "); });
    bench.device.resume();
    CHECK(fails(Error::kKernel, "it trapped", [&] { nest->hold_idle(); }));
    nest->close();
    CHECK(eventually([&] { return bench.pool.held_bytes() == start; }));
}

TEST(a_wait_can_be_interrupted_and_taken_up_again) {
    Bench bench;
    const auto nest = bench.context.open_nest({});
    bench.device.pause(100);
    bench.run({nest.get()}, 100, [](u32) {});
    bool interrupted = false;
    try {
        const Interruptible scope([] { throw Interrupted(); });
        nest->hold_idle();
    } catch (const Interrupted&) {
        interrupted = true;
    }
    bench.device.resume();
    std::thread([&] { nest->hold_idle(); }).join();
    CHECK(interrupted && nest->is_settled());
}

TEST(a_fork_finds_no_thread_of_the_core_and_the_child_starts_afresh) {
    Context& context = Process::get().context(false, 0);
    const auto nest = context.open_nest({});
    context.growth.watch(*nest);
    std::vector<char> source(8 << 20, 1), target(source.size());
    context.staging.send(u64(target.data()), source.data(), source.size(), 0);
    static const auto threads = [] {
        using Tasks = std::filesystem::directory_iterator;
        return std::distance(Tasks("/proc/self/task"), Tasks());
    };
    const auto before = threads();
    if (fork() == 0) {
        CHECK(fails(Error::kClosed, "fork", [&] { nest->hold_idle(); }));
        Context& own = Process::get().context(false, 0);
        _exit(&own == &context || own.memory_in_use());
    }
    int status;
    wait(&status);
    CHECK(status == 0 && !nest->closed());
    CHECK(eventually([&] { return threads() < before; }));
}

}  // namespace cunest::test
