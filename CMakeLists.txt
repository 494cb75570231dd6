# Alone, or through add_subdirectory, this builds the C++ library, `cunest::cunest`. The wheel's
# build adds the Python extension.
cmake_minimum_required(VERSION 3.21)
project(cunest LANGUAGES CXX)

if(SKBUILD)
  set(CMAKE_CXX_STANDARD 17)
  set(CMAKE_CXX_STANDARD_REQUIRED ON)
  add_compile_options(-Wall -Wextra)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(nanobind CONFIG REQUIRED)
  # The build's site-packages are on the prefix path.
  list(TRANSFORM CMAKE_PREFIX_PATH APPEND /nvidia/cu13 OUTPUT_VARIABLE CUNEST_NVTX_HINTS)
endif()

add_subdirectory(core)
if(SKBUILD)
  add_subdirectory(bindings)
endif()
