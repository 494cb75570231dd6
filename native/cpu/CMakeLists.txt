# Plain shared libraries with a C interface: compiled kernels link against them.
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# A fortified longjmp refuses to leave a fiber, and a shadow stack refuses to switch to one.
add_compile_options(-U_FORTIFY_SOURCE -fno-omit-frame-pointer)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  add_compile_options(-fcf-protection=none)
endif()

add_library(executor OBJECT fiber.cpp intrinsics.cpp pool.cpp signals.cpp warps.cpp worker.cpp)

add_library(cunest_cpu SHARED modules.cpp)
target_link_libraries(cunest_cpu PRIVATE executor Threads::Threads)
install(TARGETS cunest_cpu LIBRARY DESTINATION cunest/backends/cpu)
