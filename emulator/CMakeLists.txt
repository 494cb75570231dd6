# Plain shared libraries with a C interface: compiled kernels link against them.
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# A fortified longjmp refuses to leave a fiber, and a shadow stack refuses to switch to one.
add_compile_options(-U_FORTIFY_SOURCE -fno-omit-frame-pointer)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  add_compile_options(-fcf-protection=none)
endif()

include_directories(include ../include)

set(EXECUTOR executor/fiber.cpp executor/intrinsics.cpp executor/pool.cpp executor/signals.cpp
             executor/warps.cpp executor/worker.cpp checks/traces.cpp checks/variables.cpp)

# Python loads this one, for modules.
add_library(cunest_cpu SHARED ${EXECUTOR} executor/modules.cpp checks/nests.cpp)
target_link_libraries(cunest_cpu PRIVATE Threads::Threads)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64" AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # Before 2.39, glibc's usual thread-local look-up turns slow once another library is loaded.
  target_compile_options(cunest_cpu PRIVATE -mtls-dialect=gnu2)
endif()

# The CUDA runtime of the programs that `cunest check` builds. They load it at their start, which
# allows the faster thread-local model. It runs inside them, so it is never sanitized.
add_library(cunest_check SHARED ${EXECUTOR} runtime/access.cpp runtime/allocation.cpp
            runtime/copies.cpp runtime/crossing.cpp runtime/device.cpp runtime/findings.cpp
            runtime/host_memory.cpp runtime/image.cpp runtime/input.cpp
            runtime/launches.cpp runtime/library.cpp runtime/memory.cpp
            runtime/output.cpp runtime/process.cpp runtime/ring.cpp runtime/streams.cpp)
target_compile_options(cunest_check PRIVATE -ftls-model=initial-exec -fno-sanitize=all)
target_link_options(cunest_check PRIVATE -fno-sanitize=all)
target_link_libraries(cunest_check PRIVATE Threads::Threads)

install(TARGETS cunest_cpu cunest_check LIBRARY DESTINATION cunest/lib)
install(DIRECTORY include DESTINATION cunest)
