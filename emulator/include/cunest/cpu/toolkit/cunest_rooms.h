/* In `cunest check`, each copy is told how many bytes follow its pointers, where the compiler knows.
 * Nothing else knows the size of an array on the host's stack. */
#pragma once

#pragma GCC visibility push(default)
void cunest_check_room(size_t to, size_t from);

#define CUNEST_WITH_ROOM(name, parameters, arguments)                                        \
    cudaError_t cunest_check_##name parameters __asm__(#name);                               \
    extern inline __attribute__((always_inline, gnu_inline)) cudaError_t name parameters {   \
        cunest_check_room(__builtin_object_size(to, 0), __builtin_object_size(from, 0));     \
        return cunest_check_##name arguments;                                                \
    }
#define CUNEST_COPIES_WITH_ROOM(name, To, shape, ...)                                        \
    CUNEST_WITH_ROOM(name, (To to, shape, cudaMemcpyKind kind), (to, __VA_ARGS__, kind))     \
    CUNEST_WITH_ROOM(name##Async, (To to, shape, cudaMemcpyKind kind, cudaStream_t stream),  \
                     (to, __VA_ARGS__, kind, stream))
#define CUNEST_LINE const void *from, size_t bytes
#define CUNEST_PART const void *from, size_t bytes, size_t offset
#define CUNEST_ROWS size_t to_pitch, const void *from, size_t pitch, size_t width, size_t height

CUNEST_COPIES_WITH_ROOM(cudaMemcpy, void*, CUNEST_LINE, from, bytes)
CUNEST_COPIES_WITH_ROOM(cudaMemcpy2D, void*, CUNEST_ROWS, to_pitch, from, pitch, width, height)
CUNEST_COPIES_WITH_ROOM(cudaMemcpyToSymbol, const void*, CUNEST_PART, from, bytes, offset)
CUNEST_COPIES_WITH_ROOM(cudaMemcpyFromSymbol, void*, CUNEST_PART, from, bytes, offset)
#pragma GCC visibility pop
