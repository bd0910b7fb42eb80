/* The part of a matrix product that one call of a kernel computes: every row of a few columns. */
#ifndef NPUCC_RUNTIME_SIM_UNITS_KERNELS_PANEL_H
#define NPUCC_RUNTIME_SIM_UNITS_KERNELS_PANEL_H

#include "ir/target/target.h"

/* c = a * b, summed in the order of k. Each element is a word of 32 bits. */
typedef struct Panel {
    float *c;       /* NZ, with `c_rows` rows in each group of 16 columns */
    const float *a; /* for each 16 rows, `depth` / `c0` fractals of 16 x c0 */
    const float *b; /* for each 16 columns, `depth` rows of 16 */
    int rows, columns, k;
    int c_rows, depth, c0; /* c0 is 8, 16 or 32 */
    bool accumulates;      /* the sums start from c */
} Panel;

typedef void PanelKernel(const Panel *panel);

static inline float *panel_sums(const Panel *p, int row, int column) {
    return p->c + (column / FRACTAL_ROWS * p->c_rows + row) * FRACTAL_ROWS + column % FRACTAL_ROWS;
}

static inline const float *panel_row_of_a(const Panel *p, int row) {
    return p->a + row / FRACTAL_ROWS * FRACTAL_ROWS * p->depth + row % FRACTAL_ROWS * p->c0;
}

/* How far along such a row step k lies. */
static inline int panel_step_of_a(int k, int c0) {
    return (k & -c0) * FRACTAL_ROWS + (k & (c0 - 1));
}

static inline const float *panel_column_of_b(const Panel *p, int column) {
    return p->b + column / FRACTAL_ROWS * FRACTAL_ROWS * p->depth + column % FRACTAL_ROWS;
}

#endif
