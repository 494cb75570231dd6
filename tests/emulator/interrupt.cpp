// Launches one kernel of a module, interrupts it at the third poll, and prints what happened.
//     interrupt MODULE KERNEL BLOCKS THREADS
#include <sys/wait.h>
#include <unistd.h>
#include <emulator/module.hpp>

#include <fstream>
#include <iostream>
#include <thread>

using namespace cunest::cpu;

static const Module* module;
static const std::thread::id main_thread = std::this_thread::get_id();
static int polls = 0;
static volatile int words[2];  // a flag that ends the kernel, and its result

static std::string launch(const char* name, unsigned blocks, unsigned threads, volatile int* data,
                          bool (*interrupted)()) {
    const LaunchConfig config{{blocks, 1, 1}, {threads, 1, 1}, 0, 0, 3, false, interrupted};
    const auto fault = module->launch(*module->kernel(name), config, &data);
    return fault ? fault->kind : "ended";
}

// Like a Python signal handler, it launches a kernel of the same module.
static bool third_poll() {
    volatile int own[2] = {1, 0};
    if (std::this_thread::get_id() != main_thread) std::abort();
    if (launch("keep_state", 1, 8, own, third_poll) != "ended" || own[1] != 8) std::abort();
    return ++polls == 3;
}

static bool release_at_third_poll() {
    if (third_poll()) words[0] = 1;
    return false;
}

int main(int, char** argv) {
    std::ifstream file(argv[1]);
    module = new Module({std::istreambuf_iterator<char>(file), {}});
    const std::string name = argv[2];
    const auto report = [&] {
        polls = words[0] = words[1] = 0;
        const std::string result =
            launch(argv[2], std::stoi(argv[3]), std::stoi(argv[4]), words,
                   name == "keep_state" ? release_at_third_poll : third_poll);
        std::cout << result << " " << words[1] << std::endl;
    };
    report();
    // The workers and the timer must serve again, also in the child of a fork.
    report();
    if (fork() == 0) return report(), 0;
    wait(nullptr);
}
