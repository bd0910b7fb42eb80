/* FixPipe's scaling: one scale for a whole tile, or one for each column. */
#ifndef NPUCC_RUNTIME_SIM_UNITS_CUBE_SCALES_H
#define NPUCC_RUNTIME_SIM_UNITS_CUBE_SCALES_H

#include "runtime/sim/check/access.h"

enum { MAX_FIXPIPE_COLUMNS = 4096 };

typedef struct ColumnScale {
    float factor;
    int16_t offset;
    uint8_t shift;
    bool is_poison;
} ColumnScale;

typedef struct ColumnScales {
    size_t count;
    bool is_clean;
    ColumnScale columns[MAX_FIXPIPE_COLUMNS];
} ColumnScales;

/* Faults unless the target has this scaling, or this lack of it, between the instruction's types.
 */
void check_scaling(SimCore *core, const Fields *f);
void read_scales(SimCore *core, const Fields *f, ColumnScales *scales);
/* Turns a row of sums into results, in place. `poison`, if there is any, stays 4 bytes to a lane.
 */
void scale_row(const Kernels *kernels, const ColumnScales *scales, uint8_t *values, uint8_t *poison,
               Elem to, Elem from);

#endif
