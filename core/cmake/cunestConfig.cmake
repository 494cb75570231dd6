# find_package(cunest), in the folder that `cunest config --cmake-dir` prints.
if(TARGET cunest::cunest)
  return()
endif()
get_filename_component(cunest_root "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
add_library(cunest::core SHARED IMPORTED GLOBAL)
set_target_properties(cunest::core PROPERTIES IMPORTED_LOCATION "${cunest_root}/lib/libcunest.so"
                                              IMPORTED_SONAME libcunest.so)
include("${CMAKE_CURRENT_LIST_DIR}/cunestProgram.cmake")
cunest_define_target(cunest::core "${cunest_root}/include")
