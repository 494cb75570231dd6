// cunest calls the driver as its manual says. A stand-in driver records the calls.
#include <cstring>
#include <future>
#include <set>

#include "core/nest/module.hpp"
#include "testing.hpp"

namespace cunest::test {
namespace {

void *const kOurs = (void*)0x1000, *const kAnother = (void*)0x2000;
constexpr int kGlobal = 0, kRelaxed = 2;

struct Call {
    std::string name;
    void* context;
    int mode;
    std::vector<u64> arguments;
};

std::vector<void*> stack{kAnother};
int mode = kGlobal, handles = 0, refusable_calls = -1, capturing = 0;
u64 granularity = 2 << 20;
std::vector<Call> calls;
std::map<std::string, int> statuses;
std::set<u64> mapped, usable;
std::string params;

template <class... Arguments>
int called(const std::string& name, Arguments... arguments) {
    calls.push_back({name, stack.back(), mode, {(u64)arguments...}});
    static const std::set<std::string> refusable{"cuMemCreate", "cuMemGetInfo_v2", "cuMemMap",
                                                 "cuMemSetAccess"};
    return refusable.count(name) && refusable_calls-- == 0 ? 2 : statuses[name];
}

const Call* last(const std::string& name) {
    for (auto call = calls.rbegin(); call != calls.rend(); ++call) {
        if (call->name == name) return &*call;
    }
    return nullptr;
}

Driver stand_in() {
    Driver d;
#define CUNEST_RECORD(name, ...) \
    d.name = [](auto... arguments) { return called(#name, arguments...); };
    CUNEST_DRIVER_CALLS(CUNEST_RECORD)
    d.cuCtxGetCurrent = [](void** out) { return *out = stack.back(), 0; };
    d.cuCtxSetCurrent = [](void* context) { return stack.back() = context, 0; };
    d.cuCtxPushCurrent_v2 = [](void* context) { return stack.push_back(context), 0; };
    d.cuCtxPopCurrent_v2 = [](void** out) { return *out = stack.back(), stack.pop_back(), 0; };
    d.cuThreadExchangeStreamCaptureMode = [](int* other) { return std::swap(*other, mode), 0; };
    d.cuDeviceGetCount = [](int* count) { return *count = 1, 0; };
    d.cuDeviceGetAttribute = [](int* value, int, int) { return *value = 9, 0; };
    d.cuDevicePrimaryCtxRetain = [](void** out, int) { return *out = kOurs, 0; };
    d.cuStreamGetCtx = [](Stream s, void** out) {
        return *out = kOurs, called("cuStreamGetCtx", s);
    };
    d.cuStreamIsCapturing = [](Stream s, int* out) {
        return *out = capturing, called("cuStreamIsCapturing", s);
    };
    d.cuEventCreate = [](void** out, u32) { return *out = &mode, called("cuEventCreate"); };
    d.cuFuncGetAttribute = [](int* out, int, const void*) {
        return *out = 0, called("cuFuncGetAttribute");
    };
    d.cuMemGetAllocationGranularity = [](u64* out, const void*, int) {
        return *out = granularity, 0;
    };
    d.cuMemGetInfo_v2 = [](u64* free, u64*) {
        return *free = 1ull << 36, called("cuMemGetInfo_v2");
    };
    d.cuMemAddressReserve = [](u64* out, u64, u64, u64, u64) {
        return *out = 1ull << 40, called("cuMemAddressReserve");
    };
    d.cuMemHostAlloc = [](char** out, u64 bytes, u32) {
        return *out = new (std::align_val_t(128)) char[bytes], called("cuMemHostAlloc");
    };
    d.cuMemCreate = [](u64*, u64, const void*, u64) {
        const int status = called("cuMemCreate");
        return handles += !status, status;
    };
    d.cuMemRelease = [](u64) { return --handles, called("cuMemRelease"); };
    d.cuMemMap = [](u64 at, u64, u64, u64, u64) {
        return called("cuMemMap") ? 2 : (mapped.insert(at), 0);
    };
    d.cuMemSetAccess = [](u64 at, u64, const void*, u64) {
        return called("cuMemSetAccess") ? 2 : (usable.insert(at), 0);
    };
    d.cuMemUnmap = [](u64 at, u64) {
        CHECK(mapped.erase(at));
        return usable.erase(at), called("cuMemUnmap");
    };
    d.cuLaunchKernel = [](const void* f, u32 gx, u32 gy, u32 gz, u32 bx, u32 by, u32 bz, u32 shared,
                          Stream stream, void** pointers, const void** extra) {
        CHECK(!pointers && (!extra || (extra[0] == (void*)1 && extra[2] == (void*)2 && !extra[4])));
        params = extra ? std::string((const char*)extra[1], *(const u64*)extra[3]) : "none";
        return called("cuLaunchKernel", f, gx, gy, gz, bx, by, bz, shared, stream);
    };
    return d;
}

std::unique_ptr<Device> open() {
    auto gpu = open_gpu(stand_in(), 0);
    calls.clear();
    return gpu;
}

bool all_calls_were_safe() {
    const auto is_safe = [](const Call& c) { return c.context == kOurs && c.mode == kRelaxed; };
    return std::all_of(calls.begin(), calls.end(), is_safe) && mode == kGlobal && stack.size() == 1;
}

Kernel kernel{nullptr, (void*)7, "k", 1024, 0, 1 << 16, 1 << 16};

}  // namespace

TEST(calls_run_in_our_context_and_leave_the_callers) {
    const auto gpu = open();
    for (void* current : {kOurs, kAnother, (void*)nullptr}) {
        stack = {current};
        gpu->launch(kernel, {{1, 2, 3}, {4, 5, 6}, 15, 1, 9, "a\0b", 3});
        CHECK(last("cuLaunchKernel")->arguments == std::vector<u64>{7, 1, 2, 3, 4, 5, 6, 16, 9});
        CHECK(params == std::string("a\0b", 3));
        gpu->launch(kernel, {{1, 1, 1}, {1, 1, 1}});
        CHECK(params == "none");
        gpu->record(9);
        CHECK(last("cuEventRecord")->arguments[1] == 9);
        // As with CUDA's runtime, a thread that had no context keeps the primary one.
        CHECK(all_calls_were_safe() && stack[0] == (current ? current : kOurs));
    }
}

TEST(a_failure_restores_the_context) {
    const auto gpu = open();
    statuses["cuLaunchKernel"] = 700;
    CHECK(fails(Error::kKernel, "not device memory", [&] { gpu->launch(kernel, {}); }));
    CHECK(calls.size() == 1 && all_calls_were_safe() && stack[0] == kAnother);
}

TEST(every_call_uses_our_context_and_spoils_no_capture) {
    const auto gpu = open();
    Arena arena(*gpu);
    arena.pool.close(heap::nest_slab_of(arena.pool.open(1)));
    arena.pool.trim();
    for (Copy way : {Copy::kToDevice, Copy::kToHost, Copy::kOnDevice}) gpu->copy(way, 1, 2, 8, 0);
    gpu->zero(1, 8, 0), gpu->store(1, 8, 0), gpu->synchronize(0);
    gpu->order(5, gpu->record(0));
    CHECK(gpu->done(gpu->record(0)));
    gpu->kernel(gpu->load(""), "kernel"), gpu->unload(nullptr);
    std::set<std::string> names;
    for (const Call& call : calls) names.insert(call.name);
    CHECK(names.size() == 22 && all_calls_were_safe() && stack[0] == kAnother);
}

TEST(a_failed_mapping_call_leaves_nothing_and_the_pool_works) {
    const auto gpu = open();
    int refusals = 0;
    for (int turn = 0;; ++turn) {
        Arena arena(*gpu);
        const auto take_40_mib = [&] {
            const u32 nest = heap::nest_slab_of(arena.pool.open(heap::kSlabs));
            const bool taken = nest && arena.pool.take(nest, 640);
            CHECK(mapped == usable);
            if (nest) arena.pool.close(nest);
            return taken;
        };
        refusable_calls = turn;
        refusals += !take_40_mib();
        if (refusable_calls >= 0) break;
        CHECK(take_40_mib());
        arena.pool.trim();
        CHECK(handles == 0 && mapped.empty() && stack == std::vector{kAnother});
        CHECK(arena.pool.held_bytes() == 0 && arena.pool.committed_bytes() == 0);
    }
    // Three calls for each of five mappings: the nest's state, the table and three of data.
    CHECK(refusals >= 15);
}

TEST(a_gpu_that_maps_memory_too_coarsely_is_refused) {
    granularity = 4 << 20;
    CHECK(fails(Error::kOther, "4,194,304 bytes at a time", open));
}

TEST(a_kernel_with_a_time_limit_waits_for_growth_less_long) {
    Driver driver = stand_in();
    CHECK(Arena(*open_gpu(driver, 0)).mailroom.patience == 1000);
    driver.cuDeviceGetAttribute = [](int* value, int which, int) {
        return *value = which == 17 ? 0 : 9, 0;
    };
    CHECK(Arena(*open_gpu(driver, 0)).mailroom.patience == 5000);
}

TEST(a_status_becomes_an_error_that_says_what_to_do) {
    const auto gpu = open();
    const std::tuple<int, Error::Kind, const char*> cases[] = {
        {3, Error::kClosed, "spawn"},          {209, Error::kOther, "-arch"},
        {226, Error::kKernel, "only close"},   {721, Error::kKernel, "tensor memory"},
        {709, Error::kKernel, "destroyed"},    {810, Error::kKernel, "MPS"},
        {911, Error::kKernel, "outside CUDA"}, {998, Error::kOther, "unknown error (998)"}};
    for (const auto& [status, kind, words] : cases) {
        statuses["cuEventRecord"] = status;
        CHECK(fails(kind, words, [&] { gpu->record(0); }));
    }
}

TEST(a_handle_that_is_no_address_never_reaches_the_driver) {
    const auto gpu = open();
    for (Stream stream : {1024ull, 1ull << 21, (1ull << 62) + 8, u64(&granularity) + 1}) {
        CHECK(fails(Error::kArgument, "not a CUstream", [&] { gpu->check_stream(stream); }));
    }
    CHECK(calls.empty());
    gpu->check_stream(u64(&granularity));
    CHECK(last("cuStreamGetCtx"));
}

TEST(the_default_stream_is_refused_while_it_would_spoil_a_capture) {
    const auto gpu = open();
    statuses["cuStreamIsCapturing"] = 906;
    CHECK(fails(Error::kArgument, "non-blocking", [&] { gpu->check_stream(0); }));
    statuses.clear(), capturing = 1;
    CHECK(fails(Error::kArgument, "captured", [&] { gpu->check_stream(kPerThreadStream); }));
}

TEST(dropping_an_export_never_waits_for_the_device) {
    Context& context = Process::get().adopt(open());
    context.growth.stop();
    statuses["cuCtxRecordEvent"] = 801;  // as before CUDA 12.5
    const auto nest = context.open_nest({});
    Keep pin = nest->pin();
    nest->close();
    pin = nullptr;
    CHECK(last("cuCtxRecordEvent") && !last("cuCtxSynchronize") && context.arena.pool.held_bytes());

    statuses["cuCtxSynchronize"] = 900;  // a stream is being captured
    context.synchronize();
    CHECK(context.arena.pool.held_bytes());
    statuses["cuCtxSynchronize"] = 0;
    context.synchronize();
    CHECK(!context.arena.pool.held_bytes());
}

TEST(waiting_for_an_old_drivers_whole_device_does_not_stall_the_growth_thread) {
    static std::shared_ptr<Nest> nest;
    static bool polled = false;
    Driver driver = stand_in();
    driver.cuCtxRecordEvent = nullptr;  // as before CUDA 12.5
    // The kernel that this waits for may be waiting for the growth thread, which polls the nest.
    driver.cuCtxSynchronize = [] {
        auto poll = std::async(std::launch::async, [] { return nest->clean_up(false); });
        CHECK(poll.wait_for(std::chrono::seconds(20)) == std::future_status::ready && !poll.get());
        return polled = true, 0;
    };
    Context& context = Process::get().adopt(open_gpu(driver, 0));
    context.growth.stop();
    nest = context.open_nest({});
    nest->pin();
    nest->close();
    context.synchronize();
    CHECK(polled && !context.arena.pool.held_bytes());
}

TEST(an_exported_nest_is_released_when_its_context_is_gone) {
    Context& context = Process::get().adopt(open());
    const auto nest = context.open_nest({});
    nest->pin();
    statuses["cuCtxRecordEvent"] = 709;
    nest->close();
    CHECK(!context.arena.pool.held_bytes());
}

}  // namespace cunest::test
