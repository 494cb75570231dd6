#pragma once

#include <cublas_v2.h>
#include <cusparse.h>
#include <cunest_library.h>

cunest_library_marker(cusolver)
