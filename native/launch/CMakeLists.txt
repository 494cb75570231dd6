nanobind_add_module(launch_native NOMINSIZE NB_SUPPRESS_WARNINGS launch.cpp)
set_target_properties(launch_native PROPERTIES OUTPUT_NAME _launch)
install(TARGETS launch_native LIBRARY DESTINATION cunest/backends/cuda)
