#include "symbols.hpp"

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

std::vector<Symbol> read_symbols(std::string_view file) {
    std::vector<Symbol> symbols;
    const auto header = item<Elf64_Ehdr>(file, 0, 0);
    for (unsigned section = 0; section < header.e_shnum; ++section) {
        const auto table = item<Elf64_Shdr>(file, header.e_shoff, section);
        if (table.sh_type != SHT_SYMTAB) continue;
        const auto names = item<Elf64_Shdr>(file, header.e_shoff, table.sh_link);
        for (std::size_t i = 0; i < table.sh_size / sizeof(Elf64_Sym); ++i) {
            const auto symbol = item<Elf64_Sym>(file, table.sh_offset, i);
            if (symbol.st_shndx == SHN_UNDEF) continue;
            const std::string_view rest = from(file, names.sh_offset + symbol.st_name, 1);
            symbols.push_back({{symbol.st_value, symbol.st_size},
                               rest.substr(0, rest.find('\0')),
                               ELF64_ST_TYPE(symbol.st_info)});
        }
    }
    std::stable_sort(symbols.begin(), symbols.end(),
                     [](const Symbol& a, const Symbol& b) { return a.start < b.start; });
    return symbols;
}

}  // namespace cunest::cpu
