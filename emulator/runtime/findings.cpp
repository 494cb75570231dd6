#include "findings.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <map>
#include <mutex>
#include <set>
#include <utility>

#include "hosted.hpp"
#include "image.hpp"
#include "memory.hpp"
#include "progress.hpp"
#include "state.hpp"

namespace cunest::cpu::program {
namespace {

// Faults are ordered by launch and then by block, so the first is the same on any number of cores.
using Order = std::pair<Word, Word>;

struct Repeats {
    Word id;  // unique among the processes that a program forks
    Order first;
    Word count = 0, written = 1;
};

struct Log {
    std::mutex lock;
    std::map<std::tuple<const Site*, std::string_view, std::string_view>, Repeats> seen;
    Word process = getpid(), step = 0;
    const char* kernel = "";
    const Site* launched_at = nullptr;
    bool muted = false;
};

Log& log() { return forever<Log>(); }

const int at_fork = pthread_atfork(nullptr, nullptr, [] {
    log().process = getpid();
    log().seen.clear();
});

// Opened each time, since the program may close any descriptor.
void write_line(const std::string& line) {
    const int file = open(run_file("findings").c_str(), O_WRONLY | O_APPEND | O_CREAT, 0600);
    if (file < 0 || write(file, line.data(), line.size()) < 0) _exit(125);
    close(file);
}

template <class Numbers>
std::string json_list(const Numbers& numbers) {
    std::string json;
    for (Word number : numbers) json += "," + std::to_string(number);
    return "[" + json.erase(0, 1) + "]";
}

std::string json_site(const Site& site) { return json_list(site.trace.addresses()); }

std::string json_index(Index index) { return json_list(std::vector{index.x, index.y, index.z}); }

}  // namespace

Finding::Finding(const char* kind, const char* cause, const Site* place) {
    if (!is_checking()) return;
    if (!place) place = here();
    const Worker* worker = Worker::running();
    std::lock_guard guard(log().lock);
    if (log().muted) return;
    Order order{worker ? log().step : ++log().step, 0};
    if (worker) {
        const Index block = *worker->builtins().block, grid = worker->launch().grid;
        order.second = (Word(block.z) * grid.y + block.y) * grid.x + block.x;
    }
    const auto [entry, fresh] = log().seen.try_emplace(
        {place, kind, cause}, Repeats{log().process << 32 | log().seen.size(), order});
    Repeats& repeats = entry->second;
    ++repeats.count;
    if (!fresh && order >= repeats.first) return;
    repeats.first = order;

    text_ = "{\"id\":" + std::to_string(repeats.id);
    text("kind", kind).text("cause", cause).site("at", place);
    raw("order", json_list(std::vector{order.first, order.second}));
    if (worker) in_kernel(*worker->builtins().thread, *worker->builtins().block);
}

Finding& Finding::in_kernel(Index thread, Index block) {
    text("kernel", log().kernel).site("launched", log().launched_at);
    return index("thread", thread).index("block", block);
}

Finding::~Finding() {
    if (*this) write_line(text_ + "}\n");
}

Finding& Finding::raw(const char* name, const std::string& json) {
    if (*this) text_ += std::string(",\"") + name + "\":" + json;
    return *this;
}

Finding& Finding::number(const char* name, long long value) {
    return *this ? raw(name, std::to_string(value)) : *this;
}

// Values are identifiers and sentences of our own, with nothing to escape.
Finding& Finding::text(const char* name, const char* value) {
    return *this && value ? raw(name, std::string("\"") + value + "\"") : *this;
}

Finding& Finding::index(const char* name, Index value) { return raw(name, json_index(value)); }

Finding& Finding::site(const char* name, const Site* site) {
    return *this && site ? raw(name, json_site(*site)) : *this;
}

Finding& Finding::access(const Access& access) {
    number("address", access.p).number("bytes", access.bytes);
    return number("write", access.use == Use::kWrite).text("call", access.call);
}

Finding& Finding::object(const std::optional<Object>& object) {
    constexpr const char* kSpaces[] = {"device",  "heap",     "managed", "pinned", "shared",
                                       "dynamic", "variable", "local",   "host",   "stack"};
    if (!object || object->space == Space::kNone) return *this;
    text("space", kSpaces[int(object->space)]).text("symbol", object->symbol);
    return number("start", object->start).number("size", object->size);
}

Finding& Finding::block_at(Address p) {
    const std::optional<Block> found = *this ? block_near(p) : std::nullopt;
    return found ? block(*found) : *this;
}

Finding& Finding::block(const Block& block) {
    object(block).text("allocator", block.allocator).site("allocated", block.allocated);
    text("releaser", block.releaser).site("freed", block.freed_at);
    if (block.filled) number("filled_bytes", block.filled_bytes).site("filled", block.filled);
    return site("holder_freed", block.holder_freed);
}

Finding& Finding::live_sites() {
    if (!*this) return *this;
    std::set<const Site*> sites;
    for (const Block& block : live_blocks()) {
        if (block.space != Space::kHeap && sites.size() < 64) sites.insert(block.allocated);
    }
    std::string json;
    for (const Site* site : sites) json += "," + json_site(*site);
    return raw("live", "[" + json.erase(0, 1) + "]");
}

Finding& Finding::heap_failures() {
    if (!*this) return *this;
    std::string json;
    for (const Failure& failure : failures(Space::kHeap)) {
        json += ",{\"at\":" + json_site(*failure.site) + ",\"allocator\":\"" + failure.allocator;
        json += "\",\"size\":" + std::to_string(failure.bytes);
        json += ",\"in_use\":" + std::to_string(failure.in_use) + "}";
    }
    return raw("failures", "[" + json.erase(0, 1) + "]");
}

void begin_kernel(const char* name, const Site* launched_at) {
    count_launch();
    std::lock_guard guard(log().lock);
    ++log().step;
    log().kernel = name;
    log().launched_at = launched_at;
}

void write_counts() {
    std::lock_guard guard(log().lock);
    std::string lines;
    for (auto& [key, repeats] : log().seen) {
        if (std::exchange(repeats.written, repeats.count) == repeats.count) continue;
        lines += "{\"id\":" + std::to_string(repeats.id);
        lines += ",\"count\":" + std::to_string(repeats.count) + "}\n";
    }
    if (!lines.empty()) write_line(lines);
}

void mute_findings(bool muted) {
    std::lock_guard guard(log().lock);
    log().muted = muted;
}

void give_up(const char* reason, const Site* site) {
    if (!is_checking()) std::fprintf(stderr, "cunest: %s\n", reason);
    mute_findings(false);
    Finding("stopped", "given-up", site).text("reason", reason);
    write_counts();
    print_kernel_output();
    std::fflush(nullptr);
    _exit(125);
}

}  // namespace cunest::cpu::program
