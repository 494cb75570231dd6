# The runtime as one shared library. It needs no Python and no CUDA toolkit:
#   cmake -S core -B build/core && cmake --build build/core && ctest --test-dir build/core
cmake_minimum_required(VERSION 3.21)
project(cunest_core LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
find_package(Threads REQUIRED)
if(NOT CMAKE_BUILD_TYPE AND NOT PROJECT_IS_TOP_LEVEL)
  add_compile_options(-O2)  # a project that adds this one gets a fast copier with no build type too
endif()
add_subdirectory(../emulator emulator)

file(GLOB_RECURSE SOURCES CONFIGURE_DEPENDS *.cpp)
add_library(cunest SHARED ${SOURCES})
target_include_directories(cunest PUBLIC .. ../include ../emulator/include)
target_compile_options(cunest PRIVATE -Wall -Wextra -Wno-psabi -fno-semantic-interposition)
target_precompile_headers(cunest PRIVATE nest/nest.hpp)
target_link_libraries(cunest PUBLIC cunest_cpu Threads::Threads PRIVATE ${CMAKE_DL_LIBS})
# The walks copy small structs that were just written member by member. A wide load of one stalls.
file(GLOB WALKS CONFIGURE_DEPENDS program/*.cpp)
set_source_files_properties(${WALKS} PROPERTIES COMPILE_OPTIONS -fno-tree-slp-vectorize)
# NVTX is only headers, from the nvidia-nvtx package or a CUDA toolkit.
find_path(CUNEST_NVTX_DIR nvtx3/nvToolsExt.h
          HINTS ${CUNEST_NVTX_HINTS} ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES} ENV CUDA_HOME
          PATHS /usr/local/cuda PATH_SUFFIXES include)
if(CUNEST_NVTX_DIR)
  set_source_files_properties(nvtx.cpp PROPERTIES COMPILE_DEFINITIONS CUNEST_HAS_NVTX
                                                  COMPILE_OPTIONS "-isystem;${CUNEST_NVTX_DIR}")
else()
  message(STATUS "cunest: nvtx3/nvToolsExt.h was not found, so profilers will show no ranges")
endif()
set_target_properties(cunest PROPERTIES INSTALL_RPATH "$ORIGIN")
install(TARGETS cunest LIBRARY DESTINATION cunest/lib)
install(FILES device/grid.cu heap/service.cu DESTINATION cunest/lib)
install(DIRECTORY ../include DESTINATION cunest)
install(DIRECTORY cmake/ DESTINATION cunest/lib/cmake/cunest)

include(cmake/cunestProgram.cmake)
get_filename_component(INCLUDE_DIR ../include ABSOLUTE)
cunest_define_target(cunest "${INCLUDE_DIR}")

if(PROJECT_IS_TOP_LEVEL)
  enable_testing()
  add_subdirectory(../tests/core tests)
endif()
