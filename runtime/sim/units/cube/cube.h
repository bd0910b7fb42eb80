/* What the parts of the simulated Cube share. */
#ifndef NPUCC_RUNTIME_SIM_UNITS_CUBE_CUBE_H
#define NPUCC_RUNTIME_SIM_UNITS_CUBE_CUBE_H

#include "runtime/sim/check/access.h"

enum {
    TILE_COLUMNS = 16,
    TILE_ROW_BYTES = TILE_COLUMNS * 4, /* a row of an L0C fractal */
};

/* A transposing load turns squares that are this many fractals high and wide. */
static inline int square_height(int size) {
    return size == 1 ? 2 : 1;
}

static inline int square_width(int size) {
    return size == 4 ? 2 : 1;
}

static inline void copy_fractal(const Kernels *kernels, uint8_t *dst, const uint8_t *src) {
    for (int at = 0; at < FRACTAL_BYTES; at += VECTOR_BYTES) {
        kernels->copy_vector(dst + at, src + at);
    }
}

/* fractals.c */
void run_load_l0(SimCore *core, const Fields *f);
/* Transposes a square of one or two fractals; `dst` may be `src`. */
void turn_square(const Kernels *kernels, const Place dst[2], const Place src[2], int size,
                 bool clean);

void run_load3d(SimCore *core, const Fields *f);  /* load3d.c */
void run_mmad(SimCore *core, const Fields *f);    /* mmad.c */
void run_fixpipe(SimCore *core, const Fields *f); /* fixpipe.c */

#endif
