execute_process(
    COMMAND "${Python_EXECUTABLE}" -c "import numpy; print(numpy.get_include())"
    OUTPUT_VARIABLE NUMPY_INCLUDE OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)

nanobind_add_module(transfer_native NOMINSIZE LTO NB_SUPPRESS_WARNINGS
    copy.cpp module.cpp pack.cpp pack_blocks.cpp plan.cpp reader.cpp spans.cpp survey.cpp trace.cpp unpack.cpp)
set_target_properties(transfer_native PROPERTIES OUTPUT_NAME _native)
target_include_directories(transfer_native SYSTEM PRIVATE "${NUMPY_INCLUDE}")
target_link_libraries(transfer_native PRIVATE Threads::Threads)
install(TARGETS transfer_native LIBRARY DESTINATION cunest/transfer)
