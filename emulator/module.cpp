#include "module.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <unistd.h>

#include <map>
#include <system_error>

#include "checks/arena.hpp"
#include "checks/races.hpp"
#include "checks/rules.hpp"
#include "checks/traces.hpp"
#include "executor/printing.hpp"

namespace cunest::cpu {
namespace {

// Each load has a file of its own, so the dynamic linker never takes it for an earlier one.
void* load(std::string_view image) {
    const char* folder = std::getenv("TMPDIR");
    if (!folder || access(folder, W_OK | X_OK)) folder = "/tmp";
    std::string path = std::string(folder) + "/cunest-XXXXXX.so";
    const int file = mkostemps(path.data(), 3, O_CLOEXEC);
    if (file < 0) throw std::system_error(errno, std::generic_category(), path);
    for (ssize_t n; !image.empty() && (n = write(file, image.data(), image.size())) > 0;) {
        image.remove_prefix(n);
    }
    const int error = errno;
    close(file);
    void* library = image.empty() ? dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL) : nullptr;
    unlink(path.c_str());
    if (!image.empty()) throw std::system_error(error, std::generic_category(), path);
    if (!library) throw std::runtime_error(dlerror());
    return library;
}

// A kernel's `Entry` is a static variable in its body, so its symbol is _ZZ<kernel>E12cunest_entry.
// This gives the symbol of the kernel, or "" for any other symbol.
std::string kernel_of(const Symbol& symbol) {
    const std::string_view name = symbol.name;
    constexpr std::string_view kPrefix = "_ZZ", kSuffix = "E12cunest_entry";
    const std::size_t end = name.rfind(kSuffix);
    if (!symbol.starts_with(kPrefix) || end == name.npos || name.substr(end) != kSuffix) return "";
    return "_Z" + std::string(name.substr(kPrefix.size(), end - kPrefix.size()));
}

// The symbol of an extern "C" kernel is the last name in `mangled`: "fill" for _Z4fill.
std::string last_name(const std::string& mangled) {
    std::string name;
    for (std::size_t at = 0; (at = mangled.find_first_of("123456789", at)) != mangled.npos;) {
        std::size_t digits;
        const std::size_t length = std::stoul(mangled.substr(at), &digits);
        name = mangled.substr(at + digits, length);
        at += digits + length;
    }
    return name;
}

CallStack call_stack(const Site* site) {
    if (!site) return {};
    // The file is never freed, so the pointer needs no owner.
    return {{std::shared_ptr<void>(), site->file}, site->trace.addresses()};
}

bool run_watched(Launch& launch) {
    const Address base = launch.binary->arena_base();
    static std::atomic<const Records*> arena;
    if (base) arena = &arena_records({base, Arena::kBytes});
    const Word start = timeline().begin([] { arena ? arena.load()->forget_all() : void(); });
    LaunchRaces shared(*launch.binary, start, start);
    if (base) shared.arena = *arena;
    launch.races = &shared;
    const bool passed = run(launch);
    timeline().end();
    return passed;
}

}  // namespace

struct Module::State {
    std::shared_ptr<const std::string> file;
    std::unique_ptr<void, int (*)(void*)> library{nullptr, dlclose};
    std::map<std::string, Entry> kernels;
    std::map<std::string_view, Variable> variables;
    std::optional<Binary> binary;
};

Module::Module(std::string image) : state_(new State) {
    State& state = *state_;
    state.file = std::make_shared<const std::string>(std::move(image));
    std::vector<Symbol> symbols = read_symbols(*state.file);
    state.library.reset(load(*state.file));
    link_map* loaded;
    dlinfo(state.library.get(), RTLD_DI_LINKMAP, &loaded);
    Binary& binary = state.binary.emplace(std::move(symbols), loaded->l_addr);
    if (binary.address_of("cunest_checked")) binary.file = keep_file(*state.file);
    for (const Objects* variables : {&binary.device, &binary.managed}) {
        for (const Object& one : *variables) state.variables[one.symbol] = {one.start, one.size};
    }
    for (const Symbol& symbol : binary.symbols) {
        if (std::string kernel = kernel_of(symbol); !kernel.empty()) {
            if (!binary.address_of(kernel)) kernel = last_name(kernel);
            Entry& entry = state.kernels[kernel] = *reinterpret_cast<Entry*>(symbol.start);
            entry.body = reinterpret_cast<void (*)()>(binary.address_of(kernel));
        } else if (symbol.starts_with("cunest_") ||
                   (symbol.type == STT_OBJECT && symbol.starts_with("_ZZ"))) {
            state.variables[symbol.name] = {symbol.start, symbol.size};
        }
    }
}

Module::~Module() = default;

const Entry* Module::kernel(const std::string& symbol) const {
    const auto found = state_->kernels.find(symbol);
    return found == state_->kernels.end() ? nullptr : &found->second;
}

std::optional<Module::Variable> Module::variable(const std::string& symbol) const {
    const auto found = state_->variables.find(symbol);
    return found == state_->variables.end() ? std::nullopt : std::optional(found->second);
}

std::optional<KernelFault> Module::launch(const Entry& kernel, const LaunchConfig& config,
                                          const void* params) const {
    // The driver allows this much, and kernels load vectors from it with aligned moves.
    alignas(256) char aligned[32768];
    if (kernel.param_bytes > sizeof(aligned)) throw std::length_error("too many parameter bytes");
    std::copy_n(static_cast<const char*>(params), kernel.param_bytes, aligned);
    const Binary& binary = *state_->binary;
    Launch launch{config, &kernel, aligned, &binary, binary.file ? &checker() : nullptr};
    const bool passed = binary.file ? run_watched(launch) : run(launch);
    std::fflush(stdout);
    if (passed) return std::nullopt;

    const Fault& fault = launch.fault;
    CallStack at = call_stack(fault.at ?: site_of(fault.trace, binary));
    at.image = state_->file;
    return KernelFault{fault.kind,
                       fault.text,
                       fault.thread,
                       fault.block,
                       std::move(at),
                       call_stack(fault.allocated),
                       call_stack(fault.freed),
                       call_stack(fault.other)};
}

CallStack allocation_site(std::uintptr_t address) { return call_stack(allocated_at(address)); }

}  // namespace cunest::cpu

int cunest_cpu_print(const char* format, va_list args) {
    const std::string text = cunest::cpu::formatted(format, args);
    return int(std::fwrite(text.data(), 1, text.size(), stdout));
}
