/* How far two correct implementations of a kernel may differ, found from what it computes. */
#ifndef NPUCC_RUNTIME_PRECISION_H
#define NPUCC_RUNTIME_PRECISION_H

#include "ir/ir.h"

/* From the finest to the coarsest. */
typedef enum { ROUNDOFF_NONE, ROUNDOFF_F32, ROUNDOFF_F16, ROUNDOFF_BF16 } Roundoff;

typedef struct Precision {
    Roundoff last;  /* of the final operation: an error relative to the result */
    Roundoff inner; /* of earlier ones: cancellation may make it large beside the result */
} Precision;

Roundoff roundoff_of(Elem elem);

/* One per parameter of the front end's IR. A tensor of moved, selected or converted elements is
 * exact, as is every integer tensor. */
Precision *precision_of_params(Arena *arena, const Function *function);

#endif
