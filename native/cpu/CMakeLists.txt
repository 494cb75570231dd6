# Plain shared libraries with a C interface: compiled kernels link against them.
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# A fortified longjmp refuses to leave a fiber, and a shadow stack refuses to switch to one.
add_compile_options(-U_FORTIFY_SOURCE -fno-omit-frame-pointer)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  add_compile_options(-fcf-protection=none)
endif()

set(EXECUTOR fiber.cpp intrinsics.cpp pool.cpp signals.cpp warps.cpp worker.cpp
             checks/traces.cpp checks/variables.cpp)

# Python loads this one, for modules.
add_library(cunest_cpu SHARED ${EXECUTOR} modules.cpp checks/nests.cpp)
target_link_libraries(cunest_cpu PRIVATE Threads::Threads)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64" AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # Before 2.39, glibc's usual thread-local look-up turns slow once another library is loaded.
  target_compile_options(cunest_cpu PRIVATE -mtls-dialect=gnu2)
endif()

# The CUDA runtime of the programs that `cunest check` builds. They load it at their start, which
# allows the faster thread-local model. It runs inside them, so it is never sanitized.
add_library(cunest_check SHARED ${EXECUTOR} program/access.cpp program/allocation.cpp
            program/copies.cpp program/crossing.cpp program/device.cpp program/findings.cpp
            program/host_memory.cpp program/image.cpp program/input.cpp
            program/launches.cpp program/library.cpp program/memory.cpp
            program/output.cpp program/process.cpp program/ring.cpp program/streams.cpp)
target_compile_options(cunest_check PRIVATE -ftls-model=initial-exec -fno-sanitize=all)
target_link_options(cunest_check PRIVATE -fno-sanitize=all)
target_link_libraries(cunest_check PRIVATE Threads::Threads)

install(TARGETS cunest_cpu cunest_check LIBRARY DESTINATION cunest/backends/cpu)
