nanobind_add_module(cunest_heap NB_DOMAIN cunest backing.cpp grower.cpp module.cpp pool.cpp)
set_target_properties(cunest_heap PROPERTIES OUTPUT_NAME _native)
target_link_libraries(cunest_heap PRIVATE Threads::Threads)
install(TARGETS cunest_heap LIBRARY DESTINATION cunest/heap)
