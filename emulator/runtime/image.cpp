#include "image.hpp"

#include <link.h>
#include <regex.h>

#include <fstream>
#include <mutex>

#include "hosted.hpp"

namespace cunest::cpu::program {
namespace {

std::mutex lock;
int times_opened = 0;

// Calls `visit(extent, flags)` for each segment of the executable, or of every binary.
template <class Visit>
void for_each_segment(bool libraries, Visit visit) {
    auto each = [&](const dl_phdr_info& info) {
        for (int i = 0; i < info.dlpi_phnum; ++i) {
            const ElfW(Phdr) & header = info.dlpi_phdr[i];
            if (header.p_type != PT_LOAD && header.p_type != PT_GNU_RELRO) continue;
            visit(Extent{info.dlpi_addr + header.p_vaddr, header.p_memsz}, header.p_flags);
        }
        return !libraries;
    };
    dl_iterate_phdr([](dl_phdr_info* info, std::size_t,
                       void* data) -> int { return (*static_cast<decltype(each)*>(data))(*info); },
                    &each);
}

std::vector<Symbol> own_symbols() {
    std::ifstream file("/proc/self/exe");
    return read_symbols(forever<std::string>().assign(std::istreambuf_iterator<char>(file), {}));
}

struct Pattern : regex_t {
    explicit Pattern(const char* text) { regcomp(this, text, REG_EXTENDED | REG_NOSUB); }
    ~Pattern() { regfree(this); }
    bool operator()(const Symbol& symbol) const {
        return !regexec(this, symbol.name.data(), 0, nullptr, 0);
    }
};

}  // namespace

Image::Image() : Binary(own_symbols(), _r_debug.r_map->l_addr) {
    shadow = {extent, reserve_pages(extent.size + kVariableGap)};
    for_each_segment(false, [&](Extent segment, unsigned flags) {
        if (flags & PF_W) return;
        shadow.set(segment, kWritten);
        (flags & PF_X ? code : constants.emplace_back()) = segment;
    });
    const Pattern of_thrust("^_ZZ?NK?[RO]?6thrust");
    // Given plain pointers and no policy, an algorithm runs on the host.
    const Pattern takes_pointer("^_ZN6thrust([0-9]+THRUST_\\w+_NS)?[0-9]+[a-z_]+IP");
    const Pattern names_device("device|pointer|iterator([^_]|_[^t]|_t[^r])");  // not _traits
    for (const Symbol& symbol : symbols) {
        const Object object{symbol, Space::kHost, symbol.name.data()};
        if (symbol.type == STT_FUNC && of_thrust(symbol)) {
            thrust_code.resize(std::max(thrust_code.size(), symbol.end() - extent.start));
            std::fill_n(thrust_code.begin() + (symbol.start - extent.start), symbol.size, true);
            if (takes_pointer(symbol) && !names_device(symbol)) thrust_on_host.push_back(object);
        } else if (symbol.starts_with("_ZTV") && symbol.name.find('@') == symbol.name.npos) {
            virtual_tables.push_back(object);
        } else if (symbol.type == STT_OBJECT && symbol.size && !device_or_managed(symbol.start)) {
            host.push_back(object);
            // A function's statics, and their guards, are on the side that runs the function.
            const bool in_function = symbol.starts_with("_ZZ") || symbol.starts_with("_ZGVZ");
            if (in_function && !symbol.starts_with("_ZZ4main")) shadow.set(symbol, kWritten);
        }
    }
    for (const Objects* variables : {&device, &managed}) {
        for (const Object& variable : *variables) {
            shadow.set({variable.start - kVariableGap, variable.size + 2 * kVariableGap}, kClosed);
            shadow.set(variable, kWritten);
        }
    }
    for (const std::string name : {"cunest_pages_data", "cunest_pages_bss"}) {
        device_pages.push_back({{address_of(name), address_of(name + "_end") - address_of(name)}});
    }
}

const Site* here() {
    static const Site nowhere{};
    return is_checking() ? site_here(image) : &nowhere;
}

bool in_thrust() {
    const std::vector<bool>& code = image.thrust_code;
    if (code.empty()) return false;
    // The outermost call is the program's own, and chooses the side.
    Address outermost = 0;
    walk_frames([&](Address at) {
        if (at - image.extent.start < code.size() && code[at - image.extent.start]) outermost = at;
        return !outermost || !image.thrust_on_host.empty();
    });
    return outermost && !image.thrust_on_host.find(outermost);
}

bool is_library_constant(Address p) {
    bool found = false;
    for_each_segment(true, [&](Extent segment, unsigned flags) {
        found |= !(flags & PF_W) && segment.holds(p);
    });
    return found && !image.extent.holds(p);
}

void protect_variables(int access) {
    if (!is_checking()) return;
    for (const Extent& pages : image.device_pages) {
        if (pages.size) mprotect(reinterpret_cast<void*>(pages.start), pages.size, access);
    }
}

VariablesOpen::VariablesOpen() {
    std::lock_guard guard(lock);
    if (times_opened++ == 0) protect_variables(PROT_READ | PROT_WRITE);
}

VariablesOpen::~VariablesOpen() {
    std::lock_guard guard(lock);
    if (--times_opened == 0) protect_variables(PROT_NONE);
}

}  // namespace cunest::cpu::program
