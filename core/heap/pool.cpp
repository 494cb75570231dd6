#include "pool.hpp"

#include <algorithm>

#include "core/nvtx.hpp"

namespace cunest::core {
namespace {

using namespace heap;
using Lock = std::lock_guard<std::mutex>;

constexpr u32 kMiB = 1 << 20;
constexpr u32 kSlabsPerMiB = kMiB / kSlabBytes;

// A nest grows merely for speed while it has less than one such part of the device.
constexpr u32 kComfortShare = 128;

// Each request costs a kernel a round trip to the host, so a nest grows by a share of its size:
// to four slabs first, then fourfold, but by no more than a half and 8 MiB, and by a quarter from
// 1 GiB on. That leaves room for some waste within twice the live bytes and 32 MiB.
u32 growth_step(u32 held) {
    if (held < 4) return 4 - held;
    if (held >= 1024 * kSlabsPerMiB) return held / 4;
    return std::min(3 * held, held / 2 + 8 * kSlabsPerMiB);
}

// Past 64 MiB, what is left of the last such step is worth saving. So a large block comes alone,
// and a launch that tells its progress gets most of what its other blocks will need at that pace.
u32 slabs_ahead(u32 held, u32 wanted, Progress progress) {
    const u32 step = growth_step(held);
    if (held < 64 * kSlabsPerMiB) return step;
    if (wanted > held / 16) return 0;
    if (progress.block() >= progress.blocks()) return step;
    const u64 used = wanted ? held : held - held / 8;  // see `grow_ahead`
    const u64 in_the_end = used * progress.blocks() / (progress.block() + 1);
    return std::clamp<u64>((std::max<u64>(in_the_end, held) - held) * 3 / 4, held / 32, step);
}

// A nest that fills the device leaves a little, without which no module could be loaded.
u64 headroom_for(u32 held) { return std::min<u64>(256 * kMiB, slab_offset(held) / 16); }

}  // namespace

Pool::Pool(Device& device, u64 base, Mailroom& mailroom)
    : device_(device),
      mailroom_(mailroom),
      data_(device, base, 0, kFirstControlSlab, kSlabBytes, 16 * kMiB),
      control_(device, base + slab_offset(kFirstControlSlab), kFirstControlSlab, kSlabs, kSlabBytes,
               kSmallestMapping),
      table_(device, base + kArenaBytes, 0, kFirstControlSlab, sizeof(Slab), kSmallestMapping),
      capacity_(device_.available()) {
    unused_data_.add(0, kFirstControlSlab);
    unused_control_.add(kFirstControlSlab, kControlSlabs);
}

void Pool::count(long change) {
    held_ += change;
    under_pressure_ = slab_offset(held_) > capacity_ / 8;
    if (change < 0) forget_refusals();
}

// Commits slabs that the caller has taken out of the unused ones. With `insist`, the rest of the
// pool is given back to make room.
bool Pool::back(Units& units, u32 first, u32 count, u64 headroom, bool insist) {
    const u64 missing = units.missing(first, count);
    if (!missing) return true;
    u64 available = device_.available();
    const u64 committed = data_.bytes() + control_.bytes() + table_.bytes();
    capacity_ = committed + available;
    if (insist && missing + headroom > available && missing <= capacity_ - slab_offset(held_)) {
        trim_locked();
        available = device_.available();
    }
    return missing + headroom <= available && units.commit(first, count);
}

std::optional<u32> Pool::take_control(u32 count) {
    const auto first = unused_control_.first_fit(count);
    if (!first) return first;
    unused_control_.remove(*first, count);
    if (back(control_, *first, count, 0, true)) return first;
    unused_control_.add(*first, count);
    return std::nullopt;
}

// Just `count` slabs and their pages, or none.
Grant Pool::grant(NestSlabs& slabs, u32 count, u64 headroom, bool insist) {
    // A nest's runs join up where they can, so that a large block can later span them. But a nest
    // that frees behind itself must not walk on through new memory while the old lies unused.
    auto first = unused_data_.first_fit(count);
    if (slabs.frontier && unused_data_.length_from(slabs.frontier) >= count &&
        data_.missing(slabs.frontier, count) <= data_.missing(*first, count)) {
        first = slabs.frontier;
    }
    if (!first) return {};
    std::vector<u32> zones;
    for (u32 zone = *first >> kZoneShift; zone <= (*first + count - 1) >> kZoneShift; ++zone) {
        if (!slabs.pages.count(zone)) zones.push_back(zone);
    }
    const u32 use_home_page = slabs.pages.empty();
    const u32 pages = u32(zones.size()) - use_home_page;
    if (count + pages > slabs.limit - slabs.held) return {};

    if (holders_.size() < *first + count) holders_.resize(*first + count);
    unused_data_.remove(*first, count);
    std::optional<u32> first_page;
    if (back(data_, *first, count, headroom, insist) && back(table_, *first, count, 0, insist)) {
        first_page = pages ? take_control(pages) : 0;
    }
    if (!first_page) {
        unused_data_.add(*first, count);
        return {};
    }
    u32 next_page = *first_page;
    for (u32 zone : zones) {
        const u32 page = slabs.pages.empty() ? nest_slab_of(slabs.owner) : next_page++;
        slabs.pages[zone] = page;
    }
    std::fill_n(holders_.begin() + *first, count, nest_slab_of(slabs.owner));
    slabs.data.add(*first, count);
    slabs.frontier = *first + count;
    slabs.held += count + pages;
    this->count(count + pages);
    return {*first, count, *first_page, use_home_page};
}

// At least `wanted` slabs, and more ahead of demand. Failing that, all that the limit leaves, since
// that may join spare slabs which the nest has.
Grant Pool::grow(NestSlabs& slabs, u32 wanted, Progress progress) {
    if (!wanted && slab_offset(slabs.held) >= capacity_ / kComfortShare) return {};
    const u32 room = slabs.limit - slabs.held;
    const u32 usable = room - std::min(room, room >> kZoneShift);  // the rest goes on pages
    const u64 headroom = headroom_for(slabs.held);
    const u32 most = std::min(slabs_ahead(slabs.held, wanted, progress), usable);
    for (u32 ahead = most; ahead > wanted; ahead /= 2) {
        // Memory that nobody has asked for yet takes at most half of what the device has left.
        const Grant granted = grant(slabs, ahead, std::max(headroom, slab_offset(ahead)), false);
        if (granted.count) return granted;
    }
    if (!wanted) return {};
    Grant granted = grant(slabs, wanted, headroom, true);
    if (!granted.count && wanted > usable && wanted < slabs.limit && usable > 2) {
        granted = grant(slabs, usable - 1, headroom, true);
    }
    return granted;
}

void Pool::release(NestSlabs& slabs, u32 first, u32 count) {
    slabs.data.remove(first, count);
    unused_data_.add(first, count);
    std::fill_n(holders_.begin() + first, count, 0);
    if (slabs.frontier == first + count) slabs.frontier = first;
    slabs.held -= count;
    this->count(-long(count));
}

u64 Pool::open(u32 limit) {
    const Lock lock(mutex_);
    const auto nest = take_control(1);
    if (!nest) return 0;
    NestSlabs& slabs = nests_[*nest];
    slabs.owner = tags_() >> 23 << kSlabBits | *nest;
    slabs.limit = limit;
    box(*nest) = {};
    bells_in_use_ =
        std::max<u32>(bells_in_use_, (*nest - kFirstControlSlab) / kMailboxesPerBell + 1);
    count(1);
    return slabs.owner;
}

void Pool::close(u32 nest) {
    const Lock lock(mutex_);
    NestSlabs& slabs = nests_.at(nest);
    while (!slabs.data.runs().empty()) {
        const auto [first, end] = *slabs.data.runs().begin();
        release(slabs, first, end - first);
    }
    for (const auto& [zone, page] : slabs.pages) {
        if (page != nest) unused_control_.add(page, 1);
    }
    unused_control_.add(nest, 1);
    count(-long(slabs.held));
    nests_.erase(nest);
}

std::optional<u32> Pool::take(u32 nest, u32 count) {
    const Lock lock(mutex_);
    revoke_locked(nest);
    NestSlabs& slabs = nests_.at(nest);
    const u32 before = slabs.held;
    const Grant granted = count ? grant(slabs, count, 0, true) : Grant{};
    if (!granted.count) return std::nullopt;
    for (u32 i = 0; i < slabs.held - before - count; ++i) {
        slabs.new_pages.push_back(granted.first_page + i);
    }
    return granted.first;
}

void Pool::give_back(u32 nest, u32 first, u32 count) {
    const Lock lock(mutex_);
    NestSlabs& slabs = nests_.at(nest);
    if (slabs.data.length_from(first) < count) throw std::out_of_range("slabs of another nest");
    if (count) release(slabs, first, count);
}

void Pool::revoke(u32 nest) {
    const Lock lock(mutex_);
    revoke_locked(nest);
}

void Pool::revoke_locked(u32 nest) {
    Mailbox& mail = box(nest);
    if (mail.installed == mail.asked) return;
    if (mail.answered == mail.asked && mail.grant.count) {
        NestSlabs& slabs = nests_.at(nest);
        release(slabs, mail.grant.first, mail.grant.count);
        // The pages stay, and the host clears them as if `take` had added them.
        const u32 last = (mail.grant.first + mail.grant.count - 1) >> kZoneShift;
        u32 next_page = mail.grant.first_page;
        for (u32 zone = mail.grant.first >> kZoneShift; zone <= last; ++zone) {
            if (slabs.pages.at(zone) == next_page) slabs.new_pages.push_back(next_page++);
        }
    }
    mail.installed = mail.answered = mail.asked;
}

void Pool::answer(u32 nest) {
    Mailbox& mail = box(nest);
    const u32 asked = __atomic_load_n(&mail.asked, __ATOMIC_ACQUIRE);
    if (asked == mail.answered) return;
    const NvtxRange range("grow", slab_offset(mail.wanted));
    const auto slabs = nests_.find(nest);
    const bool sound = slabs != nests_.end() && mail.wanted <= kSlabs;
    mail.grant = sound ? grow(slabs->second, mail.wanted, {mail.progress}) : Grant{};
    __atomic_store_n(&mail.answered, asked, __ATOMIC_RELEASE);
}

bool Pool::answer_requests() {
    bool rang = false;
    for (u32 bell = 0; bell < bells_in_use_; ++bell) {
        if (!__atomic_load_n(&mailroom_.bells[bell], __ATOMIC_RELAXED)) continue;
        // Cleared first: a request that comes during the round below rings again.
        __atomic_exchange_n(&mailroom_.bells[bell], 0, __ATOMIC_SEQ_CST);
        rang = true;
        const Lock lock(mutex_);
        for (u32 i = 0; i < kMailboxesPerBell; ++i) {
            answer(kFirstControlSlab + bell * kMailboxesPerBell + i);
        }
    }
    return rang;
}

u32 Pool::held(u64 owner, bool if_used) {
    const Lock lock(mutex_);
    const auto found = nests_.find(nest_slab_of(owner));
    if (found == nests_.end() || found->second.owner != owner) return 0;
    return if_used && found->second.data.runs().empty() ? 0 : found->second.held;
}

Pool::Pairs Pool::runs(u32 nest) {
    const Lock lock(mutex_);
    Pairs runs;
    for (const auto& [first, end] : nests_.at(nest).data.runs())
        runs.emplace_back(first, end - first);
    return runs;
}

Pool::Pairs Pool::pages(u32 nest) {
    const Lock lock(mutex_);
    const auto& pages = nests_.at(nest).pages;
    return {pages.begin(), pages.end()};
}

std::vector<u32> Pool::new_pages(u32 nest) {
    const Lock lock(mutex_);
    return std::exchange(nests_.at(nest).new_pages, {});
}

u64 Pool::holder(u32 slab) {
    const Lock lock(mutex_);
    return slab < holders_.size() && holders_[slab] ? nests_.at(holders_[slab]).owner : 0;
}

bool Pool::has_entry(u32 slab) {
    const Lock lock(mutex_);
    return slab < kFirstControlSlab && !table_.missing(slab, 1);
}

u64 Pool::held_bytes() {
    const Lock lock(mutex_);
    return slab_offset(held_);
}

u64 Pool::committed_bytes() {
    const Lock lock(mutex_);
    return data_.bytes() + control_.bytes() + table_.bytes();
}

void Pool::commit_ahead() {
    const Lock lock(mutex_);
    const u32 count =
        std::clamp<u64>(device_.available() / 4 >> kSlabShift, 1, 8192 * kSlabsPerMiB);
    data_.commit(0, count);
    table_.commit(0, count);
    control_.commit(kFirstControlSlab, 256);
}

void Pool::trim_locked() {
    data_.trim(unused_data_);
    table_.trim(unused_data_);
    control_.trim(unused_control_);
}

void Pool::trim() {
    const Lock lock(mutex_);
    trim_locked();
}

void Pool::unmap_all() {
    const Lock lock(mutex_);
    Extents all;
    all.add(0, kSlabs);
    for (Units* units : {&data_, &table_, &control_}) units->trim(all);
}

}  // namespace cunest::core
