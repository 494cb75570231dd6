#include <stdio.h>

#include "squares.h"

int main(void) {
    long* squares = squares_make(4000000); /* 32 MB, where CUDA's own heap has 8 MiB */
    printf("the last square is %ld\n", squares_read(squares, 3999999));
    squares_drop(squares);
    return 0;
}
