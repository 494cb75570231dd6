# Defines cunest::cunest, which gives a program's kernels the heap. `cunest config` prints the same
# options for plain nvcc.
function(cunest_define_target library include_dir)
  add_library(cunest::cunest INTERFACE IMPORTED GLOBAL)
  file(STRINGS "${include_dir}/cunest/program/wrapped.txt" wrapped)
  list(TRANSFORM wrapped PREPEND "LINKER:--wrap=")
  list(TRANSFORM wrapped REPLACE ".+" "$<HOST_LINK:\\0>")
  set_target_properties(cunest::cunest PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "${include_dir}"
    INTERFACE_COMPILE_FEATURES cuda_std_17
    INTERFACE_COMPILE_OPTIONS "$<$<COMPILE_LANGUAGE:CUDA>:--pre-include=cunest/program.cuh>"
    INTERFACE_LINK_OPTIONS "${wrapped}"
    INTERFACE_LINK_LIBRARIES "$<LINK_ONLY:${library}>")
endfunction()
