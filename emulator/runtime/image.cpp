#include "image.hpp"

#include <link.h>

#include <cstdio>
#include <map>

#include "state.hpp"

namespace cunest::cpu::program {

Image image;

namespace {

struct Tables {
    // By the word that starts each line of the file.
    std::map<std::string, std::vector<Extent>> rows;
    std::vector<bool> thrust_code;
    std::mutex lock;
    int opened = 0;
};

Tables& tables() { return forever<Tables>(); }

Extents extents(const char* word) {
    const std::vector<Extent>& rows = tables().rows[word];
    return {rows.data(), rows.size()};
}

Extents guarded_pages, host_algorithms;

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

void read_rows(Address base) {
    std::FILE* file = std::fopen(run_file("layout").c_str(), "r");
    if (!file) return;
    char word[32];
    Extent row;
    while (std::fscanf(file, "%31s %zu %zu", word, &row.start, &row.size) == 3) {
        const bool thread_local_row = !std::strcmp(word, "shared") || !std::strcmp(word, "thread");
        row.start += thread_local_row ? 0 : base;
        tables().rows[word].push_back(row);
    }
    std::fclose(file);
}

void protect_variables(int access) {
    for (const Extent& pages : guarded_pages) {
        if (pages.size) mprotect(reinterpret_cast<void*>(pages.start), pages.size, access);
    }
}

}  // namespace

void load_image() {
    Zone& zone = image.zone;
    for_each_segment(false, [&](Extent segment, unsigned) {
        if (!zone.start) zone.start = segment.start;
        zone.size = std::max(zone.size, segment.end() - zone.start);
    });
    zone.states = static_cast<unsigned char*>(reserve_pages(zone.size + kVariableGap));
    read_rows(zone.start);
    image.device_variables = extents("device");
    image.managed_variables = extents("managed");
    image.host_variables = extents("host");
    image.shared = {extents("shared"),
                    extents("thread").count ? extents("thread").items->start : 0};
    image.virtual_tables = extents("table");
    guarded_pages = extents("pages");
    host_algorithms = extents("thrust-on-host");

    for_each_segment(false, [&](Extent segment, unsigned flags) {
        if (flags & PF_W) return;
        zone.set(segment, kWritten);
        if (flags & PF_X) {
            image.code = segment;
        } else {
            tables().rows["constant"].push_back(segment);
        }
    });
    image.constants = extents("constant");
    for (const Extent& variable : extents("either")) zone.set(variable, kWritten);
    for (const Extents& variables : {image.device_variables, image.managed_variables}) {
        for (const Extent& variable : variables) {
            zone.set({variable.start - kVariableGap, variable.size + 2 * kVariableGap}, kClosed);
            zone.set(variable, kWritten);
        }
    }
    for (const Extent& function : extents("thrust")) {
        std::vector<bool>& code = tables().thrust_code;
        code.resize(std::max(code.size(), function.end() - zone.start));
        std::fill_n(code.begin() + (function.start - zone.start), function.size, true);
    }
    protect_variables(PROT_NONE);
}

bool in_thrust() {
    const std::vector<bool>& code = tables().thrust_code;
    if (code.empty()) return false;
    // The outermost call is the program's own, and chooses the side.
    Address outermost = 0;
    walk_frames([&](Address at) {
        if (at - image.zone.start < code.size() && code[at - image.zone.start]) outermost = at;
        return !outermost || host_algorithms.count;
    });
    return outermost && !host_algorithms.near(outermost, 0);
}

bool is_library_constant(Address p) {
    bool found = false;
    for_each_segment(true, [&](Extent segment, unsigned flags) {
        found |= !(flags & PF_W) && segment.holds(p);
    });
    return found && !image.zone.holds(p);
}

VariablesOpen::VariablesOpen() {
    std::lock_guard guard(tables().lock);
    if (tables().opened++ == 0) protect_variables(PROT_READ | PROT_WRITE);
}

VariablesOpen::~VariablesOpen() {
    std::lock_guard guard(tables().lock);
    if (--tables().opened == 0) protect_variables(PROT_NONE);
}

bool admit_host(Address p) {
    if (!guarded_pages.near(p, 0)) return false;
    protect_variables(PROT_READ | PROT_WRITE);
    return true;
}

}  // namespace cunest::cpu::program
