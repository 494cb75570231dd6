#include "crossing.hpp"

#include <set>

#include "findings.hpp"
#include "image.hpp"
#include "state.hpp"

namespace cunest::cpu::program {

Extent mirrors[2];

namespace {

struct Exposed {
    std::mutex lock;
    std::set<Address> variables;
};

template <class Visit>
void for_each_word(Extent bytes, Visit visit) {
    for (Address at = (bytes.start + 7) & ~Address(7); at + 8 <= bytes.end(); at += 8) {
        visit(*reinterpret_cast<Address*>(at));
    }
}

bool bring_home(Address& word, Side home) {
    if (!mirrors[int(home)].holds(word)) return false;
    word = original_of(word, home);
    return true;
}

void turn(Address& word, Side from) { word += mirrors[int(from)].start - image.zone.start; }

bool belongs_to_one_side(Address p, Side to) {
    // Kernels cannot use what is closed in any case.
    if (*image.zone.at(p) == kClosed || image.code.holds(p)) return false;
    if (image.managed_variables.near(p, 0)) return false;
    const Extent* variable = image.device_variables.near(p, 0);
    if (variable && to == Side::kHost) expose(p);
    return !variable || !is_exposed(*variable);
}

}  // namespace

Address original_of(Address p, Side from) {
    return image.zone.start + (p - mirrors[int(from)].start);
}

void make_mirrors() {
    for (Extent& mirror : mirrors) {
        mirror = {Address(reserve_pages(image.zone.size)), image.zone.size};
        if (!mirror.start) give_up("the checker ran out of memory");
        for (const Extent& range : image.constants) {
            std::memcpy(reinterpret_cast<void*>(mirror.start + (range.start - image.zone.start)),
                        reinterpret_cast<void*>(range.start), range.size);
        }
    }
}

void carry_over(Extent bytes, Side to) {
    for_each_word(bytes, [&](Address& word) {
        if (bring_home(word, to) || !image.zone.holds(word)) return;
        if (belongs_to_one_side(word, to)) turn(word, Side(!int(to)));
    });
}

void share_from_host(Extent bytes) {
    if (!image.virtual_tables.count) return;
    for_each_word(bytes, [](Address& word) {
        if (bring_home(word, Side::kDevice) || !image.zone.holds(word)) return;
        if (image.virtual_tables.near(word, 0)) turn(word, Side::kHost);
    });
}

void share_from_device(Extent bytes) {
    for_each_word(bytes, [](Address& word) { bring_home(word, Side::kHost); });
}

void expose(Address p) {
    if (const Extent* variable = image.device_variables.near(p, 0)) {
        std::lock_guard guard(forever<Exposed>().lock);
        forever<Exposed>().variables.insert(variable->start);
    }
}

bool is_exposed(const Extent& variable) {
    std::lock_guard guard(forever<Exposed>().lock);
    return forever<Exposed>().variables.count(variable.start);
}

}  // namespace cunest::cpu::program
