// Copies a nest to the host as a C++ value.
#pragma once

#include "core/nvtx.hpp"
#include "span_reader.hpp"
#include "walks.hpp"

namespace cunest::core {

// The caller holds the nest idle until it has moved all that it wants to. Pointers may also lead
// into `process_heap`.
class Download final : public program::Copy, program::Walk {
public:
    Download(Nest& nest, Nest& process_heap, const program::Items& root, program::Use use);

    // As memcpy, for bytes that a pointer in the copy leads to.
    void read(void* target, const void* source, u64 bytes);
    void move(const void* items, u64 count, const Type& type, void* target) override;
    void finish() override;
    void fill(const void* items, u64 count, const Type& type) override;
    program::Addresses entries_of(const void* table, const Type& entry) override;
    ParallelCopy& host_copy() const { return context_.staging.host_copy(); }
    u64 pointers() const { return pointers_; }  // that are not null

private:
    struct Move {
        const char* from;
        u64 bytes;
        char* to;
    };

    // A map's part of `entries_`.
    struct Entries {
        u64 first, count;
        const Type* type;
    };

    void follow(const Link& link) override;
    void follow_entries(const Link& link, u64 table);
    char* fetch(const Link& link, u64 address, u64& count);

    const NvtxRange range_{"download"};
    Context& context_;
    const program::Use use_;
    Chunks chunks_;
    // What only the walk needs.
    struct Walking {
        Walking(Nest& nest, Nest& process_heap, Chunks& chunks)
            : own(nest, chunks), process(process_heap, chunks) {}

        SpanReader& reader_of(u64 address) {
            return own.holds(address) || !process.holds(address) ? own : process;
        }

        SpanReader own, process;
        AddressBits followed;
        std::unordered_map<const char*, u64> emptied;  // what fields with a count of 0 held
        Seen seen;
        std::vector<program::Items> pending;
        const char* object = nullptr;
        u64 object_bytes = 0;
    };
    std::unique_ptr<Walking> walking_;
    std::map<const void*, u64> unfetched_;  // large arrays, which go straight to their targets
    std::vector<char*> fields_;             // with kMoveSome
    std::vector<Move> moves_;
    std::unordered_map<u64, Entries> maps_;  // by the address of the table
    std::vector<const void*> entries_;
    u64 pointers_ = 0;
};

// Writes the nest's root into `host`, which has its shape, or throws and changes nothing.
void copy_to_value(Download& copy, const program::Items& host, const program::CpuRuntime* on_cpu);

}  // namespace cunest::core
