execute_process(
    COMMAND "${Python_EXECUTABLE}" -c "import numpy; print(numpy.get_include())"
    OUTPUT_VARIABLE NUMPY_INCLUDE OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)

file(GLOB SOURCES CONFIGURE_DEPENDS *.cpp)
nanobind_add_module(_native NOMINSIZE LTO NB_SUPPRESS_WARNINGS ${SOURCES})
target_include_directories(_native SYSTEM PRIVATE "${NUMPY_INCLUDE}")
target_precompile_headers(_native PRIVATE python.hpp)
# It defines a macro before that header, to own NumPy's table of functions.
set_source_files_properties(module.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
target_link_libraries(_native PRIVATE cunest)
set_target_properties(_native PROPERTIES INSTALL_RPATH "$ORIGIN/lib")
install(TARGETS _native LIBRARY DESTINATION cunest)
