#pragma once

#include "../half.hpp"

typedef __half half;
