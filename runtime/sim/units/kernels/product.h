/* A product of matrices that are laid out as the Cube has them. */
#ifndef NPUCC_RUNTIME_SIM_UNITS_KERNELS_PRODUCT_H
#define NPUCC_RUNTIME_SIM_UNITS_KERNELS_PRODUCT_H

#include "runtime/sim/units/kernels/kernels.h"

/* Line i (a row of A, a column of B) has its block j of k at
 * `i / 16 * band_pitch + j * step_pitch + i % 16 * 32`. One block past the last line may be read.
 */
typedef struct Factor {
    const uint8_t *bytes;
    Elem type;
    int64_t band_pitch, step_pitch;
} Factor;

/* Floats are summed in f32, in the order of k. Integers are summed in i32, 512 steps at a time. */
typedef struct Product {
    Factor a, b;
    float *c; /* NZ, with m and n rounded up to 16; what lies past them is left undefined */
    int m, k, n;
    bool accumulates;            /* the sums start from c */
    bool saturates;              /* or else integers wrap */
    PanelKernel *multiply_quads; /* for integers; if it is NULL, they go by way of f32 */
} Product;

/* The working memory that a product needs. */
size_t product_room(const Product *product);
void multiply_matrices(const Kernels *kernels, const Product *product, void *room);

/* vnni.c: a kernel whose words each hold four i8 along k, with 128 added to those of A, and whose
 * sums are i32 that start from 0. c0 is 8. NULL where the host lacks the instructions. */
PanelKernel *quad_kernel(void);

#endif
