#pragma once

#ifdef __cplusplus
extern "C" {
#endif

/* The address of `count` squares, in a block that a kernel has allocated. */
long* squares_make(int count);
long squares_read(const long* squares, int index);
void squares_drop(long* squares);

#ifdef __cplusplus
}
#endif
