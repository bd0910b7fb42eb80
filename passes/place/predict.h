/* Where `place` will put each tile, for a pass that runs before it. */
#ifndef NPUCC_PASSES_PLACE_PREDICT_H
#define NPUCC_PASSES_PLACE_PREDICT_H

#include "passes/analysis/ranges.h"
#include "passes/pass.h"

typedef struct TileHome {
    Memory memory;   /* MEMORY_L1 or MEMORY_L0C for the Cube's; MEMORY_NONE for the Vector unit's */
    bool in_ub_too;  /* the Vector unit reads it as well as the Cube */
    bool joins_sum;  /* a product that is added to an accumulator where that lies */
    bool is_stored;  /* a sum that FixPipe writes to a tensor */
    bool is_relayed; /* a sum that FixPipe writes to L1, for the next product */
    bool updates;    /* it ends in a tile that its loop carries, and in no product */
    bool is_sent;    /* from the Vector unit to L1 */
    bool is_widened; /* a load that `widen-once` will take from a copy in f16 */
    int products;    /* that read it in L1 */
    /* Of a load in a short loop that `merge-windows` will unroll: that loop's trips, and whether
     * the load is one of the windows that are fetched together. */
    int taps;
    bool slides;
} TileHome;

/* By value id, for tile IR whose sizes may still be open. */
TileHome *place_predict(Pass *pass, Ranges *ranges);

#endif
