# Plain shared libraries, which need no Python. Compiled kernels link against them.
find_package(Threads REQUIRED)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
# A fortified longjmp refuses to leave a fiber, and a shadow stack refuses to switch to one.
add_compile_options(-U_FORTIFY_SOURCE -fno-omit-frame-pointer)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  add_compile_options(-fcf-protection=none)
endif()

set(EXECUTOR executor/fiber.cpp executor/intrinsics.cpp executor/pool.cpp executor/signals.cpp
             executor/warps.cpp executor/worker.cpp checks/binary.cpp checks/races.cpp
             checks/rules.cpp checks/traces.cpp)

# Loads and runs modules: see module.hpp.
add_library(cunest_cpu SHARED ${EXECUTOR} module.cpp checks/nests.cpp)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64" AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # Before 2.39, glibc's usual thread-local look-up turns slow once another library is loaded.
  target_compile_options(cunest_cpu PRIVATE -mtls-dialect=gnu2)
endif()

# The CUDA runtime of whole programs on the CPU, checked or not. They load it at their start, which
# allows the faster thread-local model. It runs inside them, so it is never sanitized.
file(GLOB RUNTIME CONFIGURE_DEPENDS runtime/*.cpp)
add_library(cunest_check SHARED EXCLUDE_FROM_ALL ${EXECUTOR} ${RUNTIME})
target_compile_options(cunest_check PRIVATE -ftls-model=initial-exec -fno-sanitize=all)
target_link_options(cunest_check PRIVATE -fno-sanitize=all)

foreach(library cunest_cpu cunest_check)
  target_compile_features(${library} PUBLIC cxx_std_17)
  target_precompile_headers(${library} PRIVATE executor/worker.hpp)
  target_include_directories(${library} PUBLIC .. include ../include)
  target_link_libraries(${library} PRIVATE Threads::Threads rt ${CMAKE_DL_LIBS})
endforeach()

install(TARGETS cunest_cpu LIBRARY DESTINATION cunest/lib)
install(DIRECTORY include DESTINATION cunest)
# Only the commands of the wheel build programs for the CPU.
if(SKBUILD)
  set_target_properties(cunest_check PROPERTIES EXCLUDE_FROM_ALL OFF)
  install(TARGETS cunest_check LIBRARY DESTINATION cunest/lib)
endif()
