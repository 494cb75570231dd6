// The count of launches that `cunest check` shows on a terminal while the program runs.
#pragma once

namespace cunest::cpu::program {

void count_launch();

}  // namespace cunest::cpu::program
