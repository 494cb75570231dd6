#pragma once

#include <cunest_library.h>

cunest_library_marker(cutensor)
