// Who last used each word of memory, and when: what races.hpp and runtime/order.cpp compare.
#pragma once

#include "shadow.hpp"

namespace cunest::cpu {

// One access to one 4-byte word. It is a single word itself, so workers that record at the same
// moment may lose a stamp, and so a fault, but never make a false one. 0 is no access.
//
// Time is counted in ticks. Each launch or copy starts later than all before it. A worker runs one
// block at a time, and ticks at each block, barrier, warp operation and fence.
struct Stamp {
    static constexpr Word kBytes = 15;       // a bit for each byte of the word
    static constexpr Word kAtomic = 1 << 4;  // or a read that polls
    // On a write: the thread's first since a fence, which may be a flag that others wait for.
    static constexpr Word kAfterFence = 1 << 5;
    // On the first of two reads: they are from different blocks, so no third adds anything.
    static constexpr Word kSpread = 1 << 5;
    // Both bits there: it is no read but a plain store, whose place an atomic has taken.
    static constexpr Word kWasWrite = kSpread | kAtomic;
    static constexpr unsigned kSiteShift = 6, kThreadShift = 19, kWorkerShift = 29, kTickShift = 37;
    static constexpr Word kTick = Word(1) << kTickShift, kLastTick = -kTick;
    static constexpr unsigned kSites = 1 << (kThreadShift - kSiteShift);

    Word bits;

    Word time() const { return bits & kLastTick; }
    unsigned worker() const { return bits >> kWorkerShift & 255; }
    unsigned thread() const { return bits >> kThreadShift & 1023; }
    unsigned site() const { return bits >> kSiteShift & (kSites - 1); }
    bool is_atomic() const { return bits & kAtomic; }
    bool overlaps(Stamp other) const { return bits & other.bits & kBytes; }
};

// The latest write to each word of an extent, and two reads. Each of the three has pages of its
// own, so data that is only written, or read once, costs twice its size.
struct Records : Extent {
    enum Plane { kWrite, kRead, kOtherRead };

    Word* stamps = nullptr;
    std::size_t words = 0;

    // Empty if there is no room.
    static Records reserve(Extent extent) {
        // The odd length puts a word's three stamps in different sets of the cache.
        const std::size_t words = (extent.size / 4 + 1024) / 512 * 512 + 8 * 21;
        Word* stamps = reinterpret_cast<Word*>(reserve_pages(3 * words * sizeof(Word)));
        return stamps ? Records{extent, stamps, words} : Records{};
    }
    void release() const {
        if (stamps) munmap(stamps, 3 * words * sizeof(Word));
    }
    void forget_all() const {
        if (stamps) madvise(stamps, 3 * words * sizeof(Word), MADV_DONTNEED);
    }

    // The other planes follow at steps of `words`.
    volatile Word* at(Address p) const { return stamps + (p / 4 - start / 4); }

    void forget(Extent range) const {
        for_each_word(range, [&](Address p, Word) {
            for (volatile Word* stamp : {at(p), at(p) + words, at(p) + 2 * words}) {
                if (*stamp) *stamp = 0;
            }
        });
    }

    // Gives back the pages that hold records of `range` and of nothing else.
    void drop_pages(Extent range) const {
        const Address page = getpagesize();
        for (const std::size_t plane : {kWrite, kRead, kOtherRead}) {
            const Address first = (Address(at(range.start + 3) + plane * words) + page - 1) & -page;
            const Address last = Address(at(range.end()) + plane * words) & -page;
            if (first < last) madvise(reinterpret_cast<void*>(first), last - first, MADV_DONTNEED);
        }
    }

    // Calls `visit(address, bits of its bytes)`.
    template <class Visit>
    static void for_each_word(Extent range, Visit visit) {
        for (Address p = range.start; p < range.end(); p = (p | 3) + 1) {
            const Word count = std::min<Word>(4 - p % 4, range.end() - p);
            visit(p, ((Word(1) << count) - 1) << p % 4);
        }
    }
};

// Numbers for the places in one binary's code. 0 is for those that found no room.
class SiteTable {
public:
    // `find` gives the site, and is called once for each key.
    template <class Find>
    Word number(Word key, Find find) {
        const unsigned first = key * 0x9e3779b97f4a7c15 >> 51;
        static_assert(Stamp::kSites == 1 << (64 - 51));
        return keys_[first] == key ? first : probe(key, first, find);
    }
    const Site* site(unsigned number) const { return sites_[number]; }

private:
    template <class Find>
    __attribute__((noinline)) unsigned probe(Word key, unsigned first, Find find) {
        for (unsigned step = 0; step < 64; ++step) {
            const unsigned at = (first + step) % Stamp::kSites;
            Word seen = keys_[at];
            if (at && !seen && keys_[at].compare_exchange_strong(seen, key)) {
                return sites_[at] = find(), at;
            }
            if (seen == key) return at;
        }
        return 0;
    }

    std::atomic<Word> keys_[Stamp::kSites]{};
    std::atomic<const Site*> sites_[Stamp::kSites]{};
};

}  // namespace cunest::cpu
