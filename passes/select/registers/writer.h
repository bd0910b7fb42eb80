/* The state in which one vector function is written, and its single accesses and operations. */
#ifndef NPUCC_PASSES_SELECT_REGISTERS_WRITER_H
#define NPUCC_PASSES_SELECT_REGISTERS_WRITER_H

#include "passes/select/registers/code.h"
#include "passes/select/registers/graph.h"

/* How freely registers are spent. */
typedef struct Tactic {
    bool keeps_rows; /* a short row has no loop, and its values outlive a sweep */
    bool hoists_loads, hoists_constants;
    int unroll; /* at most: of chunks, or of rows that have no loop of their own */
} Tactic;

typedef struct HardwareLoop {
    int axis;
    int64_t step; /* in elements */
} HardwareLoop;

/* One register's worth of a row. */
typedef struct Chunk {
    Value *start;     /* along the row, before the loops' steps */
    Value *remaining; /* from there to the row's end; NULL if that is a whole register or more */
    Reg mask;
    Reg *values; /* by node index */
} Chunk;

/* Every element has a lane as wide as the function's widest type, and lies at its low end. */
typedef struct Writer {
    const Graph *graph;
    const Arch *arch;
    Builder *b; /* for scalar code, ahead of the function */
    Tactic tactic;
    Code code;
    int lane_bytes;
    HardwareLoop loops[HARDWARE_LOOPS];
    int depth;
    const Op *illegal;
} Writer;

static inline int64_t writer_lanes(const Writer *w) {
    return VECTOR_BYTES / w->lane_bytes;
}

/* access.c */
int graph_lane_bytes(const Graph *graph);
void write_loop(Writer *w, int axis, Value *trips, int64_t step);
void write_loop_end(Writer *w);
/* The first `count` lanes, less those that the loops along the row have passed. */
Reg write_mask(Writer *w, Value *count);
/* Each lane's place in the row, plus `start`. */
Reg write_ramp(Writer *w, Value *start);
Reg write_constant(Writer *w, Elem elem, Value *scalar);
/* A NULL chunk stands for the one element that the row has of a node that is not wide. */
Reg write_load(Writer *w, const Node *input, const Chunk *chunk);
void write_store(Writer *w, const Node *output, const Chunk *chunk, Reg value);

/* arithmetic.c. `operands` has NO_REG for each scalar. */
Reg write_operation(Writer *w, const Node *node, const Reg *operands, const Chunk *chunk);
/* A new register that holds the reduction's value over nothing. */
Reg write_identity(Writer *w, const Node *reduction);
/* Lane by lane, into `dst` if it is given. Lanes outside the mask keep `total`. */
Reg write_combine(Writer *w, const Node *reduction, Reg dst, Reg total, Reg value, Reg mask);
/* Across the lanes, into the first. */
Reg write_fold(Writer *w, const Node *reduction, Reg total, Reg mask);

#endif
