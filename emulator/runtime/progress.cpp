#include "progress.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "hosted.hpp"
#include "image.hpp"
#include "state.hpp"

namespace cunest::cpu::program {
namespace {

// cunest/check/progress.py makes the file if it will read it. Null if there is none.
Word* map_counter() {
    const int file = is_checking() ? open(run_file("launches").c_str(), O_RDWR) : -1;
    if (file < 0) return nullptr;
    void* page = mmap(nullptr, sizeof(Word), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    return page == MAP_FAILED ? nullptr : static_cast<Word*>(page);
}

}  // namespace

void count_launch() {
    static Word* const counter = map_counter();
    // The processes that a program forks share it.
    if (counter) __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED);
}

}  // namespace cunest::cpu::program
