# One allocation across a .c file and three .cu files. None of them mentions cunest.
#
#     cmake -B build -Dcunest_DIR="$(cunest config --cmake-dir)" && cmake --build build
cmake_minimum_required(VERSION 3.21)
project(across_files LANGUAGES C CXX CUDA)

find_package(cunest REQUIRED)
add_executable(across_files main.c make.cu read.cu drop.cu)
target_link_libraries(across_files PRIVATE cunest::cunest)
