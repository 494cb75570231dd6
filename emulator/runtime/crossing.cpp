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
    std::set<Address> variables, functions;
};

template <class Visit>
void for_each_word(Extent bytes, Visit visit) {
    for (Address at = (bytes.start + 7) & ~Address(7); at + 8 <= bytes.end(); at += 8) {
        visit(*reinterpret_cast<Address*>(at));
    }
}

bool unmirror(Address& word, Side origin) {
    if (!mirrors[int(origin)].holds(word)) return false;
    word = original_of(word, origin);
    return true;
}

void mirror(Address& word, Side from) { word += mirrors[int(from)].start - image.extent.start; }

bool belongs_to_one_side(Address p, Side to) {
    // One copy of a function serves both sides. Its address is the device's if it came from there.
    if (image.code.holds(p)) {
        std::lock_guard guard(forever<Exposed>().lock);
        if (to == Side::kHost) forever<Exposed>().functions.insert(p);
        return !forever<Exposed>().functions.count(p);
    }
    // Kernels cannot use what is closed in any case.
    if (*image.shadow.at(p) == kClosed) return false;
    if (image.managed.find(p)) return false;
    const Object* variable = image.device.find(p);
    if (variable && to == Side::kHost) expose(p);
    return !variable || !is_exposed(*variable);
}

}  // namespace

Address original_of(Address p, Side from) {
    return image.extent.start + (p - mirrors[int(from)].start);
}

void make_mirrors() {
    for (Extent& copy : mirrors) {
        copy = {Address(reserve_pages(image.extent.size)), image.extent.size};
        if (!copy.start) give_up("the checker ran out of memory");
        for (const Extent& range : image.constants) {
            std::memcpy(reinterpret_cast<void*>(copy.start + (range.start - image.extent.start)),
                        reinterpret_cast<void*>(range.start), range.size);
        }
    }
}

void carry_over(Extent bytes, Side to) {
    for_each_word(bytes, [&](Address& word) {
        if (unmirror(word, to) || !image.extent.holds(word)) return;
        if (belongs_to_one_side(word, to)) mirror(word, Side(!int(to)));
    });
}

void share_from_host(Extent bytes) {
    if (image.virtual_tables.empty()) return;
    for_each_word(bytes, [](Address& word) {
        if (unmirror(word, Side::kDevice) || !image.extent.holds(word)) return;
        if (image.virtual_tables.find(word)) mirror(word, Side::kHost);
    });
}

void share_from_device(Extent bytes) {
    for_each_word(bytes, [](Address& word) { unmirror(word, Side::kHost); });
}

void expose(Address p) {
    if (const Object* variable = image.device.find(p)) {
        std::lock_guard guard(forever<Exposed>().lock);
        forever<Exposed>().variables.insert(variable->start);
    }
}

bool is_exposed(const Extent& variable) {
    std::lock_guard guard(forever<Exposed>().lock);
    return forever<Exposed>().variables.count(variable.start);
}

}  // namespace cunest::cpu::program
