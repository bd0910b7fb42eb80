/* What FixPipe can do to a sum as it takes it out of L0C: a ReLU, a scale and a conversion. */
#ifndef NPUCC_PASSES_PLACE_DRAINS_H
#define NPUCC_PASSES_PLACE_DRAINS_H

#include "ir/target/isa.h"
#include "passes/pass.h"

enum { MAX_DRAIN_STEPS = 12 };

typedef struct SumDrain {
    const Value *sum; /* that the steps start from; NULL if FixPipe has no such steps */
    bool relu;
    float scale; /* 0 if there is none */
    /* A step whose factor FixPipe cannot hold exactly. With one, the drain must not be used. */
    const Op *inexact;
} SumDrain;

/* The tile that a step of a drain works on, or NULL if the op is no such step. */
const Value *place_drain_source(const Op *op);
/* Follows `result` back through its element-wise steps, and says how one `opcode` would give the
 * same bits. The caller checks that `sum` is in L0C. */
SumDrain place_drain(const Arch *arch, Opcode opcode, const Value *result);
/* Whether the drain gives the right bits. If its factor is in the way, a remark says so. */
bool place_drain_is_exact(Pass *pass, const SumDrain *drain);
/* Puts the ReLU and the scale on the op that empties L0C. */
void place_mark_drain(Pass *pass, Op *op, const SumDrain *drain);

#endif
