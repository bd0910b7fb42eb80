/* Calls a kernel that npucc_add_kernel has compiled for the host. */
#include "saxpy.h"

#include <stdio.h>

int main(void) {
    float x[] = {1, 2, 3};
    float y[] = {10, 20, 30};
    if (tile_saxpy(x, y, 2, 3) != 0) {
        return 1;
    }
    printf("y = %g %g %g\n", y[0], y[1], y[2]);
    return 0;
}
