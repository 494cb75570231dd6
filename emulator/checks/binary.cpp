#include "binary.hpp"

#include <elf.h>

#include <stdexcept>

namespace cunest::cpu {
namespace {

std::string_view from(std::string_view file, std::size_t offset, std::size_t at_least) {
    if (!Extent{0, file.size()}.holds(offset, at_least)) throw std::runtime_error("file too short");
    return file.substr(offset);
}

template <class T>
T item(std::string_view file, std::size_t table, std::size_t index) {
    T value;
    std::memcpy(&value, from(file, table + index * sizeof(T), sizeof(T)).data(), sizeof(T));
    return value;
}

}  // namespace

std::vector<Symbol> read_symbols(const std::string& file) {
    std::vector<Symbol> symbols;
    const auto header = item<Elf64_Ehdr>(file, 0, 0);
    for (unsigned section = 0; section < header.e_shnum; ++section) {
        const auto table = item<Elf64_Shdr>(file, header.e_shoff, section);
        if (table.sh_type != SHT_SYMTAB) continue;
        const auto names = item<Elf64_Shdr>(file, header.e_shoff, table.sh_link);
        for (std::size_t i = 0; i < table.sh_size / sizeof(Elf64_Sym); ++i) {
            const auto symbol = item<Elf64_Sym>(file, table.sh_offset, i);
            if (symbol.st_shndx == SHN_UNDEF) continue;
            const char* name = from(file, names.sh_offset + symbol.st_name, 1).data();
            symbols.push_back(
                {{symbol.st_value, symbol.st_size}, name, ELF64_ST_TYPE(symbol.st_info)});
        }
    }
    std::stable_sort(symbols.begin(), symbols.end(),
                     [](const Symbol& a, const Symbol& b) { return a.start < b.start; });
    return symbols;
}

const Object* Objects::find(Address p, std::size_t reach) const {
    const auto after =
        std::upper_bound(begin(), end(), p, [](Address p, const Object& o) { return p < o.start; });
    const Object* best = after == end() ? nullptr : &*after;
    if (after != begin() && (!best || after[-1].distance(p) <= best->distance(p)))
        best = &after[-1];
    return best && (best->holds(p) || best->distance(p) < reach) ? best : nullptr;
}

Binary::Binary(std::vector<Symbol> in_file, Address base)
    : extent{base, 0}, symbols(std::move(in_file)) {
    for (Symbol& symbol : symbols) {
        const bool is_shared = symbol.starts_with("cunest.shared.");
        if (symbol.type != STT_TLS && !is_shared) {
            extent.size = std::max(extent.size, symbol.end());
            symbol.start += base;
        }
        addresses_[symbol.name] = symbol.start;
        // compile/cpu/variables.py labels each variable as cunest.<space>.<its own symbol>.
        if (!symbol.starts_with("cunest.")) continue;
        (is_shared                               ? shared
         : symbol.starts_with("cunest.managed.") ? managed
                                                 : device)
            .push_back({symbol, is_shared ? Space::kShared : Space::kVariable,
                        &symbol.name[symbol.name.find('.', 7) + 1]});
    }
}

Address Binary::address_of(std::string_view name) const {
    const auto found = addresses_.find(name);
    return found == addresses_.end() ? 0 : found->second;
}

}  // namespace cunest::cpu
